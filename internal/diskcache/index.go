package diskcache

import (
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"warmline/internal/loop"
)

const maxLevels = 3

// An indexer gives a record to each file that an earlier process left. It
// goes by names, and leaves alone whatever is not named as an entry is.
type indexer struct {
	*Zone
	pacer *pacer
}

func (z *Zone) index() {
	x := indexer{z, z.pacer(z.limits.Load().Loader)}
	if x.walk(z.dir, 0) {
		z.mu.Lock()
		defer z.mu.Unlock()
		z.indexed = true
	}
}

// walk returns false if the zone was closed meanwhile.
func (x *indexer) walk(dir string, depth int) bool {
	f, err := loop.OpenBlocking(dir, os.O_RDONLY, 0)
	if err == nil {
		defer f.Close()
	}
	for err == nil {
		var items []fs.DirEntry
		items, err = f.ReadDir(256)
		for _, item := range items {
			name, path := item.Name(), dir+"/"+item.Name()
			if item.IsDir() && depth < maxLevels && len(name) <= 2 && isHex(name) && !x.walk(path, depth+1) {
				return false
			}
			if item.Type().IsRegular() && x.visit(path, name) && !x.pacer.step() {
				return false
			}
		}
	}
	if err != io.EOF && !errors.Is(err, fs.ErrNotExist) {
		x.report(err)
	}
	return true
}

func isHex(name string) bool { return strings.Trim(name, "0123456789abcdef") == "" }

// visit tells whether the file is the cache's.
func (x *indexer) visit(path, name string) bool {
	var id ID
	stem, _, dotted := strings.Cut(name, ".")
	if len(stem) != 2*len(id) || !isHex(stem) || dotted && !strings.HasSuffix(name, tempSuffix) {
		return false
	}
	_, _ = hex.Decode(id[:], []byte(stem)) // checked above
	x.changing.of(id).Lock()
	defer x.changing.of(id).Unlock()
	switch info, err := os.Lstat(path); {
	case err != nil:
	case path == x.Path(id):
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.record(id) == nil {
			x.add(id, info.Size())
		}
	case !strings.Contains(name, x.tempMark):
		x.unlink(path) // left by a crash, or by other levels
	}
	return true
}
