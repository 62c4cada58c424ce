package static

import (
	"strings"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// An openCache is one open_file_cache directive. Each loop has its own table.
type openCache struct {
	max      int
	inactive time.Duration
	tables   []openTable
}

type openTable struct {
	cache  *openCache
	byPath map[string]*cachedPath
	byUse  list.List[cachedPath]
	timer  loop.Timer
	// retired tells that a newer configuration has started, so nothing more is kept.
	retired bool
	_       [64]byte // keeps the loops' tables on separate cache lines
}

// A cachedPath is what was last learned about a path.
type cachedPath struct {
	path  string
	links linkRule
	info  loop.FileInfo
	err   error
	// opened tells that err is from Open, which a file that Stat can describe may still fail.
	opened        bool
	file          *sharedFile
	uses          int
	checked, used loop.Instant
	link          list.Link[cachedPath]
}

// A sharedFile is closed when the cache and all requests have let go of it.
type sharedFile struct {
	loop.File
	users int
}

func (f *sharedFile) release() {
	if f.users--; f.users == 0 {
		f.Close()
	}
}

func (t *openTable) find(path string, now loop.Instant) *cachedPath {
	c := t.byPath[path]
	if c != nil {
		t.byUse.Remove(&c.link)
		t.byUse.Push(&c.link)
		c.used, c.uses = now, c.uses+1
	}
	return c
}

// renew returns the path's place in the table, without what was known about it.
func (t *openTable) renew(l *loop.Loop, path string) *cachedPath {
	c := t.byPath[path]
	if c == nil {
		if t.byPath == nil {
			t.byPath = map[string]*cachedPath{}
			t.timer.Init(l, loop.HandlerFunc(func() { t.expire(l.Now()) }))
		}
		if len(t.byPath) >= t.cache.max {
			t.remove(t.byUse.Oldest())
		}
		c = &cachedPath{path: strings.Clone(path), uses: 1, used: l.Now()}
		c.link.Item, t.byPath[c.path] = c, c
		t.byUse.Push(&c.link)
		t.timer.Set(t.byUse.Oldest().used + t.cache.inactive)
	}
	c.checked = l.Now()
	c.dropFile()
	return c
}

func (c *cachedPath) dropFile() {
	if c.file != nil {
		c.file.release()
		c.file = nil
	}
}

func (t *openTable) remove(c *cachedPath) {
	c.dropFile()
	t.byUse.Remove(&c.link)
	delete(t.byPath, c.path)
}

func (t *openTable) expire(now loop.Instant) {
	for c := range t.byUse.All {
		if due := c.used + t.cache.inactive; due > now {
			t.timer.Set(max(due, now+time.Second))
			return
		}
		t.remove(c)
	}
}

func (t *openTable) retire() {
	for c := range t.byUse.All {
		t.remove(c)
	}
	t.timer.Cancel()
	t.retired = true
}
