// The cache: what is stored, locks, stale entries, slices and damaged files.
package cache_test

import (
	"crypto/md5"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// longAgo has a response stored already expired, so that no test waits for that.
const longAgo = "X-Accel-Expires: @1000"

// An origin counts the requests for each path.
type origin struct {
	*scenario.Backend
	mu     sync.Mutex
	counts map[string]int
}

// newOrigin runs a backend. Its handler is told which request for the path it has, from 1.
func newOrigin(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, n int)) *origin {
	o := &origin{counts: map[string]int{}}
	o.Backend = scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.counts[r.URL.Path]++
		n := o.counts[r.URL.Path]
		o.mu.Unlock()
		handle(w, r, n)
	})
	return o
}

func (o *origin) count(path string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.counts[path]
}

// numbered answers with the request's number, and with each "Reply-Name: value" of the request as "Name: value".
func numbered(w http.ResponseWriter, r *http.Request, n int) {
	for name, values := range r.Header {
		if name, ok := strings.CutPrefix(name, "Reply-"); ok {
			w.Header()[name] = values
		}
	}
	var status int
	if _, err := fmt.Sscan(r.Header.Get("Reply-Code"), &status); err == nil {
		w.WriteHeader(status)
	}
	_, _ = fmt.Fprint(w, n)
}

// cached returns an http block with one cached location.
func cached(zone, location string) string {
	return `proxy_cache_path ` + zone + ` keys_zone=c:1m;
		server {
			listen {{listen}} backlog=2048;
			add_header Outcome $upstream_cache_status always;
			location / { proxy_pass http://{{.Addr}}; proxy_cache c; proxy_cache_key $uri; ` + location + ` }
		}`
}

func start(t *testing.T, o *origin, location string) *scenario.Proxy {
	t.Helper()
	return scenario.Start(t, cached("cache", location), o)
}

func want(t *testing.T, r *scenario.Response, outcome, body string) {
	t.Helper()
	r.Want(200, body).WantHeader("Outcome", outcome)
}

// content returns a body that no other seed or size gives any part of.
func content(seed string, size int) string {
	var key [32]byte
	copy(key[:], fmt.Sprint(size, seed))
	body := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(body)
	return string(body)
}

// sized answers "/name/size" with that content.
func sized(w http.ResponseWriter, r *http.Request, _ int) {
	_, _ = w.Write([]byte(contentAt(r.URL.Path)))
}

func contentAt(path string) string {
	var size int
	_, _ = fmt.Sscan(filepath.Base(path), &size)
	return content(path, size)
}

func fileOf(key string) string { return fmt.Sprintf("cache/%x", md5.Sum([]byte(key))) }

func filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, item fs.DirEntry, err error) error {
		if err == nil && !item.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
