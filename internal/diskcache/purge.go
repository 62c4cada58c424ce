package diskcache

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
	"warmline/internal/lru"
)

// A Selection is the entries of one key, with all its variants, or those of every key that begins with Key.
type Selection struct {
	Key    string
	Prefix bool
}

func (s Selection) covers(key string) bool {
	return key == s.Key || s.Prefix && strings.HasPrefix(key, s.Key)
}

// Purge deletes entries, and returns how many. What was asked of a backend before it is not stored after it.
// It is done even if the client has left, as those who purge often do not wait.
func (z *Zone) Purge(t *loop.Task, s Selection) (removed int) {
	s.Key = strings.Clone(s.Key)
	z.keys.notePurge(s, loop.Clock())
	z.purging.RunAlways(t, func() { removed = z.purge(s) })
	return removed
}

func (z *Zone) purge(s Selection) (removed int) {
	own := IDOf(s.Key)
	z.mu.Lock()
	if s.Prefix {
		z.notes = lru.Map[ID, note]{} // they have no keys to go by
	} else if n := z.notes.Peek(own); n != nil {
		n.until = 0
	}
	z.mu.Unlock()
	remove := func(id ID) {
		if z.removeIfSelected(id, s) {
			removed++
		}
	}
	remove(own) // first, as listing may take long
	if empty := z.keys.open(); empty {
		z.listKeys()
	}
	for _, id := range z.keys.candidates(s) {
		remove(id)
	}
	return removed
}

// removeIfSelected goes by the key in the file, as IDs may collide and the list cuts long keys short.
func (z *Zone) removeIfSelected(id ID, s Selection) bool {
	z.changing.of(id).Lock()
	defer z.changing.of(id).Unlock()
	key, ok := readKey(z.Path(id))
	if !ok || !s.covers(key) || z.leadsOut(z.Path(id)) {
		return false
	}
	z.discard(id)
	return true
}

// discard deletes a file, whether or not it has a record. The caller holds its stripe of changing.
func (z *Zone) discard(id ID) {
	z.unlink(z.Path(id))
	z.mu.Lock()
	defer z.mu.Unlock()
	z.drop(z.record(id))
}

// trimKeys keeps the list of keys within twice the zone's size. It is never dropped in the middle of a purge.
func (z *Zone) trimKeys() {
	most := 2 * z.limits.Load().Entries
	if z.keys.overflows(most) {
		z.purging.Go(z.keys.drop)
	}
}

// leadsOut tells whether a folder between the zone's and a file is a symbolic link.
func (z *Zone) leadsOut(path string) bool {
	for range z.levels {
		path = filepath.Dir(path)
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			return true
		}
	}
	return false
}

// listKeys reads the key of every file in the folder.
func (z *Zone) listKeys() {
	// With the final slash, the folder itself may be a symbolic link. Those inside it are not followed.
	_ = filepath.WalkDir(z.dir+"/", func(path string, item fs.DirEntry, err error) error {
		if err != nil || !item.Type().IsRegular() {
			return nil // indexing has reported what cannot be read
		}
		if id, named := parseID(item.Name()); named && path == z.Path(id) {
			if key, ok := readKey(path); ok {
				z.keys.add(id, key)
			}
		}
		return nil
	})
}

// readKey fails for a file that is missing, or that would never be served.
func readKey(path string) (key string, ok bool) {
	f, err := loop.OpenBlocking(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return "", false
	}
	data := make([]byte, preludeSize)
	n, _ := f.ReadAt(data, 0) // what is cut short does not parse
	p, err := parsePrelude(data[:n], info.Size())
	if err != nil {
		return "", false
	}
	data = make([]byte, p.headSize)
	n, _ = f.ReadAt(data, preludeSize)
	head, err := parseHead(data[:n])
	return head.Key, err == nil
}
