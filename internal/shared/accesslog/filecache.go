package accesslog

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"warmline/internal/conf"
	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/session"
)

// A fileCache keeps open the logs whose paths come from variables. It is used off the loops.
type fileCache struct {
	limit, minUses  int
	inactive, valid time.Duration

	mu     sync.Mutex
	byPath map[string]*cachedFile
	byUse  list.List[cachedFile]
}

type cachedFile struct {
	link         list.Link[cachedFile]
	path         string
	file         *os.File // nil until it has been used minUses times
	uses         int
	opened, used time.Time
}

func (m *module) setCache(s *settings, c *conf.Call) error {
	s.cache = nil
	if slices.Equal(c.Args, []string{"off"}) {
		return nil
	}
	cache := &fileCache{minUses: 1, inactive: 10 * time.Second, valid: time.Minute, byPath: map[string]*cachedFile{}}
	err := c.Params(c.Args, conf.Params{
		"max=":      conf.Into(&cache.limit, conf.ParseNumber),
		"min_uses=": conf.Into(&cache.minUses, conf.ParseNumber),
		"inactive=": conf.Into(&cache.inactive, conf.ParseDuration),
		"valid=":    conf.Into(&cache.valid, conf.ParseDuration),
	})
	if err == nil && cache.limit == 0 {
		return c.Errorf(`"open_log_file_cache" must have "max" parameter`)
	}
	s.cache = cache
	m.b.OnReplace(cache.close)
	return err
}

// write appends a line to a log. A nil cache opens the file each time.
func (c *fileCache) write(s *session.Session, path string, line []byte) {
	if slices.Contains(strings.Split(path, "/"), "..") {
		s.Logf(logging.Error, `unsafe log path "%s" was detected`, path)
		return
	}
	root := "/"
	if site, ok := s.Owner.(interface{ DocumentRoot() string }); ok {
		root = site.DocumentRoot()
	}
	var err error
	s.Task.Offload(func() {
		// As in nginx, no log is made for a site whose root does not exist, so clients cannot invent files.
		if _, missing := os.Stat(root); missing == nil {
			err = c.appendTo(path, line)
		}
	})
	if err != nil {
		s.Logf(logging.Crit, `open() or write() "%s" failed (%s)`, path, conf.Cause(err))
	}
}

func (c *fileCache) appendTo(path string, line []byte) (err error) {
	entry, now := &cachedFile{path: strings.Clone(path)}, time.Now()
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		entry = cmp.Or(c.byPath[path], entry)
		if now.Sub(entry.opened) > c.valid {
			entry.close()
		}
	}
	if entry.file == nil {
		entry.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		entry.opened = now
	}
	_, err = entry.file.Write(line)
	if c == nil || !c.keep(entry, now) {
		entry.close()
	}
	return err
}

// keep notes a use of a file, and tells whether it stays open.
func (c *fileCache) keep(entry *cachedFile, now time.Time) bool {
	c.byUse.Remove(&entry.link)
	for old := c.byUse.Oldest(); old != nil && (c.byUse.Len() >= c.limit || now.Sub(old.used) > c.inactive); old = c.byUse.Oldest() {
		old.close()
		c.byUse.Remove(&old.link)
		delete(c.byPath, old.path)
	}
	entry.link.Item = entry
	c.byPath[entry.path] = entry
	c.byUse.Push(&entry.link)
	entry.uses = entry.uses + 1
	entry.used = now
	return entry.uses >= c.minUses && c.limit > 0
}

func (f *cachedFile) close() {
	if f.file != nil {
		_ = f.file.Close() // every write was checked
		f.file = nil
	}
}

// close closes the files, and keeps none from now on.
func (c *fileCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	for entry := range c.byUse.All {
		entry.close()
	}
}
