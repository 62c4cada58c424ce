package accesslog

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/lru"
	"warmline/internal/session"
)

// A fileCache keeps open the logs whose paths come from variables. It is used off the loops.
type fileCache struct {
	limit, minUses  int
	inactive, valid time.Duration

	// mu is never held during a call to a disk, as the logs may be on several.
	mu    sync.Mutex
	paths lru.Map[string, cachedPath]
}

type cachedPath struct {
	log  *openLog // nil until the path has been used minUses times
	uses int
	used time.Time
}

// An openLog is closed when the cache and every writer have let go of it.
type openLog struct {
	file   *os.File
	disk   *loop.Disk
	opened time.Time
	users  atomic.Int32
}

func (m *module) setCache(s *settings, c *conf.Call) error {
	s.cache = nil
	if slices.Equal(c.Args, []string{"off"}) {
		return nil
	}
	cache := &fileCache{minUses: 1, inactive: 10 * time.Second, valid: time.Minute}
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

// write appends a line to a log, and waits for that. A nil cache opens the file each time.
func (c *fileCache) write(s *session.Session, template *session.Template, line []byte) {
	path := s.Expand(template)
	if countDotDots(path) > countDotDots(template.Source) {
		s.Logf(logging.Error, `unsafe log path "%s" was detected`, path)
		return
	}
	client := s.Task.Client
	s.Task.Client = nil // the line is wanted even if the client has left
	defer func() { s.Task.Client = client }()
	// As in nginx, no log is made for a site whose root does not exist, so clients cannot invent files.
	if site, ok := s.Owner.(interface{ DocumentRoot() string }); ok {
		if _, err := s.Task.Stat(site.DocumentRoot()); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	var err error
	_ = s.Task.OnDisk(path, func(disk *loop.Disk) { err = c.appendTo(disk, path, line) }) // never dropped without a client
	if err != nil {
		s.Logf(logging.Crit, `open() or write() "%s" failed (%s)`, path, conf.Cause(err))
	}
}

func countDotDots(path string) (n int) {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == ".." {
			n++
		}
	}
	return n
}

func (c *fileCache) appendTo(disk *loop.Disk, path string, line []byte) error {
	log := c.borrow(path)
	if log == nil {
		file, err := loop.OpenBlocking(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		log = &openLog{file: file, disk: disk, opened: time.Now()}
		log.users.Store(1)
		c.offer(path, log)
	}
	_, err := log.file.Write(line)
	if log.users.Add(-1) == 0 {
		return cmp.Or(err, log.file.Close())
	}
	return err
}

// borrow notes a use of a path, and returns its file if that is open and still valid.
func (c *fileCache) borrow(path string) *openLog {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, now := c.paths.Use(path), time.Now()
	if entry == nil {
		return nil
	}
	entry.uses++
	entry.used = now
	if entry.log != nil && now.Sub(entry.log.opened) > c.valid {
		entry.dropLog()
	}
	if entry.log != nil {
		entry.log.users.Add(1)
	}
	log := entry.log
	c.trim(now)
	return log
}

// offer keeps a file that has just been opened, if its path is used often enough.
func (c *fileCache) offer(path string, log *openLog) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.paths.Peek(path)
	if entry == nil {
		entry = c.paths.Add(strings.Clone(path), cachedPath{uses: 1, used: log.opened})
	}
	if entry.uses >= c.minUses && entry.log == nil {
		log.users.Add(1)
		entry.log = log
	}
	c.trim(log.opened)
}

func (c *fileCache) trim(now time.Time) {
	for path, entry := range c.paths.All {
		if c.paths.Len() <= c.limit && now.Sub(entry.used) <= c.inactive {
			return
		}
		entry.dropLog()
		c.paths.Remove(path)
	}
}

func (p *cachedPath) dropLog() {
	if log := p.log; log != nil && log.users.Add(-1) == 0 {
		log.disk.Go(func() { _ = log.file.Close() }) // every write was checked
	}
	p.log = nil
}

// close closes the files, and keeps none from now on. It does not wait for a disk.
func (c *fileCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	c.trim(time.Now())
}
