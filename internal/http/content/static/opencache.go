package static

import (
	"strings"
	"time"

	"warmline/internal/loop"
	"warmline/internal/lru"
)

// An openCache is one open_file_cache directive. Each loop has its own table.
type openCache struct {
	max      int
	inactive time.Duration
	tables   []openTable
}

type openTable struct {
	cache *openCache
	paths lru.Map[string, cachedPath]
	timer loop.Timer
	// retired tells that a newer configuration has started, so nothing more is kept.
	retired bool
	_       [64]byte // keeps the loops' tables on separate cache lines
}

// A cachedPath is what was last learned about a path.
type cachedPath struct {
	links linkRule
	info  loop.FileInfo
	err   error
	// opened tells that err is from Open, which a file that Stat can describe may still fail.
	opened        bool
	file          *sharedFile
	uses          int
	checked, used loop.Instant
}

// A sharedFile is closed when the cache and all requests have let go of it.
type sharedFile struct {
	loop.File
	users int
}

func (f *sharedFile) release() {
	f.users--
	if f.users == 0 {
		f.Close()
	}
}

func (t *openTable) init(cache *openCache, l *loop.Loop) {
	t.cache = cache
	t.timer.Init(l, loop.HandlerFunc(func() { t.expire(l.Now()) }))
}

func (t *openTable) find(path string, now loop.Instant) *cachedPath {
	c := t.paths.Use(path)
	if c != nil {
		c.used = now
		c.uses++
	}
	return c
}

// renew returns the path's place in the table, without what was known about it.
func (t *openTable) renew(path string, now loop.Instant) *cachedPath {
	c := t.paths.Peek(path)
	if c == nil {
		if t.paths.Len() >= t.cache.max {
			oldest, _ := t.paths.Oldest()
			t.remove(oldest)
		}
		c = t.paths.Add(strings.Clone(path), cachedPath{uses: 1, used: now})
		_, oldest := t.paths.Oldest()
		t.timer.Set(oldest.used + t.cache.inactive)
	}
	c.checked = now
	c.dropFile()
	return c
}

func (c *cachedPath) dropFile() {
	if c.file != nil {
		c.file.release()
		c.file = nil
	}
}

func (t *openTable) remove(path string) {
	if c := t.paths.Peek(path); c != nil {
		c.dropFile()
		t.paths.Remove(path)
	}
}

func (t *openTable) expire(now loop.Instant) {
	for path, c := range t.paths.All {
		if due := c.used + t.cache.inactive; due > now {
			t.timer.Set(max(due, now+time.Second))
			return
		}
		t.remove(path)
	}
}

func (t *openTable) retire() {
	for path := range t.paths.All {
		t.remove(path)
	}
	t.timer.Cancel()
	t.retired = true
}
