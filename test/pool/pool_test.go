// Which backend connections are kept, reused and closed.
package pool_test

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func config(backend *scenario.Backend, upstream, location string) scenario.Config[*scenario.Backend] {
	return scenario.Config[*scenario.Backend]{Data: backend, Events: "worker_connections 8192;", HTTP: `
		upstream app { server {{.Addr}}; ` + upstream + ` }
		server { listen {{listen}} backlog=2048; keepalive_requests 1000000; location / { proxy_pass http://app; ` + location + ` } }`}
}

// pooled runs one backend behind an upstream block, with further directives for the block and the location.
func pooled(t *testing.T, backend *scenario.Backend, upstream, location string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return config(backend, upstream, location).Start(t)
}

func waitForOpen(t *testing.T, backend *scenario.Backend, n int) {
	t.Helper()
	scenario.Eventually(t, strconv.Itoa(n)+" open connections", func() bool { return backend.Open() == n })
}

func wantAtMost(t testing.TB, what string, got, most int) {
	t.Helper()
	t.Logf("%d %s", got, what)
	if got > most {
		t.Fatalf("want at most %d", most)
	}
}

// obliging has any number of workers. It answers "?sleep=D" after that long, and "?meet=N" once N such requests are there.
func obliging(t testing.TB, addr string) *scenario.Backend {
	var mu sync.Mutex
	waiting, met := 0, make(chan struct{})
	return scenario.ServeAt(t, addr, &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pause, _ := time.ParseDuration(r.FormValue("sleep"))
		time.Sleep(pause)
		n, _ := strconv.Atoi(r.FormValue("meet"))
		if n == 0 {
			return
		}
		mu.Lock()
		meeting := met
		waiting++
		if waiting == n {
			close(met)
			waiting = 0
			met = make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-meeting:
		case <-r.Context().Done():
		}
	})})
}

// burst has n requests at an obliging backend at the same time.
func burst(p *scenario.Proxy, n int) {
	for _, r := range p.Together(n, scenario.Getting("/?meet="+strconv.Itoa(n))) {
		r.WantStatus(200)
	}
}

// A crossing is requests that meet a backend's close, or its 408. Those count as having crossed a request
// only within 100 ms, so a run in which the machine held a request up for that long shows nothing.
type crossing struct {
	client *scenario.Client
	late   bool
}

func (c *crossing) do(method, body string) *scenario.Response {
	began := time.Now()
	r := c.client.Do(method, "/", body)
	c.late = c.late || time.Since(began) >= 90*time.Millisecond
	return r
}
