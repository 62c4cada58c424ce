package ssl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/tls/pki"
)

// A fileCache is ssl_certificate_cache. A nil one remembers nothing.
type fileCache struct {
	files           *cache[string, cachedFile]
	inactive, valid time.Duration
}

type cachedFile struct {
	text []byte
	read time.Time
}

func parseFileCache(c *conf.Call) (*fileCache, error) {
	if slices.Equal(c.Args, []string{"off"}) {
		return nil, nil
	}
	fc, most := &fileCache{inactive: 10 * time.Second, valid: time.Minute}, 0
	err := c.Params(c.Args, conf.Params{
		"max=":      conf.Into(&most, conf.ParseNumber),
		"inactive=": conf.Into(&fc.inactive, conf.ParseDuration),
		"valid=":    conf.Into(&fc.valid, conf.ParseDuration),
	})
	if err == nil && most == 0 {
		return nil, c.Errorf(`"%s" must have the "max" parameter`, c.Name)
	}
	fc.files = newCache[string, cachedFile](most)
	return fc, err
}

// cached returns a file that need not be read.
func (c *fileCache) cached(path string) ([]byte, bool) {
	if text, inline := strings.CutPrefix(path, inlinePrefix); inline {
		return []byte(text), true
	}
	if c == nil {
		return nil, false
	}
	f, found := c.files.get(path)
	if !found || time.Since(f.read) > c.valid {
		return nil, false
	}
	c.files.put(path, f, 1, time.Now().Add(c.inactive))
	return f.text, true
}

func (c *fileCache) read(path string) ([]byte, error) {
	const longest = 1 << 20
	if text, found := c.cached(path); found {
		return text, nil
	}
	f, err := loop.OpenBlocking(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, longest))
	if now := time.Now(); c != nil && err == nil && !pki.IsEncrypted(text) {
		c.files.put(path, cachedFile{text, now}, 1, now.Add(c.inactive))
	}
	return text, err
}

// onDemand reads certificates whose paths hold variables, with the worker's rights.
type onDemand struct {
	*common
	dir string
	// parsed goes by content, as checking a key costs far more than reading it.
	parsed *cache[digest, *pki.Identity]
}

func (l *loader) onDemand(s *common) *onDemand {
	const parsedIdentities = 1024
	return &onDemand{common: s, dir: l.b.ConfPath(""), parsed: newCache[digest, *pki.Identity](parsedIdentities)}
}

// load returns the ith certificate for a request, or nil if its path is empty. It logs a failure.
func (d *onDemand) load(s *session.Session, i int) (id *pki.Identity, ok bool) {
	cert, key := s.Expand(d.certificates[i].Template), s.Expand(d.keys[i].Template)
	if cert == "" || s.Failed() {
		return nil, !s.Failed()
	}
	cert = d.locate(cert)
	key = d.locate(key)
	certText, certFound := d.cache.cached(cert)
	keyText, keyFound := d.cache.cached(key)
	if certFound && keyFound {
		id, ok = d.parsed.get(digestOfPair(certText, keyText))
		if ok {
			return id, true
		}
	}
	var err error
	dropped := certificateThreads.Run(s.Task, func() { id, err = d.readPair(cert, key) })
	if dropped != nil {
		err = loadError{"certificate", shownPath("", cert), dropped}
	}
	if err != nil && dropped != loop.ErrAbandoned {
		s.Logf(logging.Error, "%v", err)
	}
	return id, err == nil
}

// certificateThreads read and check the files.
var certificateThreads = loop.Threads{Limit: 16, NewestFirst: true}

func (d *onDemand) readPair(cert, key string) (*pki.Identity, error) {
	id, err := d.read(cert, key)
	if !errors.Is(err, pki.ErrMismatch) || d.cache == nil {
		return id, err
	}
	// One of the two was cached before both were renewed.
	d.cache.files.remove(cert)
	d.cache.files.remove(key)
	return d.read(cert, key)
}

func (d *onDemand) locate(path string) string {
	if !strings.HasPrefix(path, inlinePrefix) {
		path = resolvePath(d.dir, path)
	}
	return strings.Clone(path)
}

func digestOfPair(cert, key []byte) digest {
	certSum, keySum := sha256.Sum256(cert), sha256.Sum256(key)
	return sha256.Sum256(append(certSum[:], keySum[:]...))
}

func (d *onDemand) read(certPath, keyPath string) (*pki.Identity, error) {
	certText, err := d.cache.read(certPath)
	if err != nil {
		return nil, loadError{"certificate", shownPath("", certPath), err}
	}
	keyText, err := d.cache.read(keyPath)
	if err != nil {
		return nil, loadError{"certificate key", shownPath("", keyPath), err}
	}
	sum := digestOfPair(certText, keyText)
	if id, found := d.parsed.get(sum); found {
		return id, nil
	}
	chain, err := pki.ParseChain(certText)
	if err == nil && pki.HasWeakKey(chain[0], d.ciphers.Level) {
		err = errWeakKey
	}
	if err != nil {
		return nil, loadError{"certificate", shownPath("", certPath), err}
	}
	var id *pki.Identity
	key, err := pki.ParseKey(keyText, d.passwords)
	if err == nil {
		id, err = pki.NewIdentity(chain, key)
	}
	if err != nil {
		return nil, loadError{"certificate key", shownPath("", keyPath), err}
	}
	d.parsed.put(sum, id, 1, time.Now().Add(time.Hour))
	return id, nil
}

type loadError struct {
	what, path string
	cause      error
}

func (e loadError) Error() string {
	return fmt.Sprintf(`cannot load %s %q (%s)`, e.what, e.path, conf.Cause(e.cause))
}

func (e loadError) Unwrap() error { return e.cause }
