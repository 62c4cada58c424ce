package acme

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// formatVersion is in every file. A file with a higher one is neither used nor replaced.
const formatVersion = 1

// errDamaged marks a file that is of no use to any version.
var errDamaged = errors.New("cannot be read")

// A store is a folder of JSON files. Anyone may read; only the holder of the lock writes.
type store struct {
	// dir is "" if the files are in memory.
	dir string
	// turn lets only one goroutine of this process try for the lock.
	turn chan struct{}

	mu     sync.Mutex
	memory map[string][]byte
}

// An envelope is what every file has.
type envelope[T any] struct {
	Version int `json:"version"`
	Content T   `json:"content"`
}

func newStore(dir string) *store {
	return &store{dir: dir, turn: make(chan struct{}, 1), memory: map[string][]byte{}}
}

// fileName returns a name that begins with a label, and differs for all different parts.
func fileName(label string, parts ...string) string {
	const longestLabel = 100
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%s-%x.json", label[:min(len(label), longestLabel)], sum[:8])
}

// lock waits until no other goroutine or process has the store. The kernel unlocks for a process that dies.
func (s *store) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.dir == "" {
		return func() { <-s.turn }, nil
	}
	dir, err := lockFolder(ctx, s.dir)
	if err != nil {
		<-s.turn
		return nil, err
	}
	return func() {
		_ = dir.Close()
		<-s.turn
	}, nil
}

func lockFolder(ctx context.Context, path string) (*os.File, error) {
	const retry = 100 * time.Millisecond
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return dir, nil
		}
		if err == unix.EWOULDBLOCK {
			err = sleep(ctx, retry)
		}
		if err != nil {
			_ = dir.Close()
			return nil, &fs.PathError{Op: "flock", Path: path, Err: err}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// load returns the content of a file, or the zero T if there is none.
func load[T any](s *store, name string) (content T, err error) {
	text, err := s.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return content, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		return content, s.damaged(name, fs.ErrPermission) // it was written under another "user"
	}
	if err != nil {
		return content, err
	}
	var file envelope[json.RawMessage]
	if err := json.Unmarshal(text, &file); err != nil {
		return content, s.damaged(name, err)
	}
	if file.Version > formatVersion {
		return content, fmt.Errorf("%s has format %d, from a newer warmline; this one knows %d", s.path(name), file.Version, formatVersion)
	}
	var parsed T
	if err := json.Unmarshal(file.Content, &parsed); err != nil {
		return content, s.damaged(name, err)
	}
	return parsed, nil
}

func save[T any](s *store, name string, content T) error {
	text, err := json.MarshalIndent(envelope[T]{formatVersion, content}, "", "\t")
	if err != nil {
		return err
	}
	return s.write(name, append(text, '\n'))
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *store) damaged(name string, cause error) error {
	return fmt.Errorf("%s %w (%v)", s.path(name), errDamaged, cause)
}

// setAside makes room for a new file in place of a damaged one, whose key somebody may still want.
func (s *store) setAside(name string, damage error, log Log) error {
	log.Errorf("%v, and is renamed to *.damaged", damage)
	return os.Rename(s.path(name), s.path(name)+".damaged")
}

func (s *store) read(name string) ([]byte, error) {
	if s.dir != "" {
		return os.ReadFile(s.path(name))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if text, found := s.memory[name]; found {
		return text, nil
	}
	return nil, fs.ErrNotExist
}

// write leaves either the old file or the new one, whenever the process or the machine stops.
func (s *store) write(name string, text []byte) error {
	if s.dir == "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.memory[name] = text
		return nil
	}
	draft := s.path("draft.tmp")
	_ = os.Remove(draft) // a crash may have left it
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, s.path(name)); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// remove is for files that do no harm if they stay.
func (s *store) remove(name string) {
	if s.dir != "" {
		_ = os.Remove(s.path(name))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.memory, name)
}

// list returns the names of the files that begin with a prefix.
func (s *store) list(prefix string) []string {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.memory))
	s.mu.Unlock()
	entries, _ := os.ReadDir(s.dir) // whoever needs one of the files reports the failure
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, ".json")
	})
}
