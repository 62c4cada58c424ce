package cache_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

// held returns a backend whose nth answer for a path waits until release is called.
func held(t *testing.T, nth int) (o *origin, release func()) {
	gate := make(chan struct{})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n == nth {
			<-gate
		}
		numbered(w, r, n)
	}), release
}

func (o *origin) await(t *testing.T, path string, n int) {
	t.Helper()
	scenario.Eventually(t, "the backend to be asked", func() bool { return o.count(path) >= n })
}

func send(p *scenario.Proxy, fields ...string) *scenario.Client {
	return p.Dial().Send(scenario.Request("GET", "/", "", fields...))
}

const longLock = `proxy_cache_valid 1h; proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m;`

func TestAThousandMissesMakeOneBackendRequest(t *testing.T) {
	t.Parallel()
	o, release := held(t, 1)
	p := scenario.Config[*origin]{
		Main: "worker_processes 3;", Events: "worker_connections 2048;", Data: o,
		HTTP: cached("cache", longLock) + `server { listen {{listen "status"}}; stub_status; }`,
	}.Start(t)
	var clients []*scenario.Client
	for range 1000 {
		clients = append(clients, send(p))
	}
	status := scenario.Dial(t, p.AddrOf("status"))
	scenario.Eventually(t, "all to be waiting", func() bool { return strings.Contains(status.Get("/").Body, "Writing: 1001 ") })
	release()
	for _, c := range clients {
		c.Receive("GET").Want(200, "1")
	}
	if n := o.count("/"); n != 1 {
		t.Fatalf("the backend had %d requests", n)
	}
}

func TestWaitersTakeTurnsWhenNothingIsStored(t *testing.T) {
	t.Parallel()
	o, release := held(t, 1)
	p := start(t, o, longLock)
	const private = "Reply-Cache-Control: private"
	clients := []*scenario.Client{send(p, private)}
	o.await(t, "/", 1)
	send(p, private).Close()
	clients = append(clients, send(p, private), send(p, private))
	release()
	seen := map[string]bool{}
	for _, c := range clients {
		seen[c.Receive("GET").WantStatus(200).Body] = true
	}
	if len(seen) != len(clients) {
		t.Errorf("a private response was shared: %v", seen)
	}
}

func TestTheFillOutlivesItsClient(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx may drop the response with the client")
	o, release := held(t, 1)
	p := start(t, o, longLock)
	first := send(p)
	o.await(t, "/", 1)
	first.Close()
	second := send(p)
	release()
	want(t, second.Receive("GET"), "HIT", "1")
}

func TestAWaiterThatTimesOutStoresNothing(t *testing.T) {
	t.Parallel()
	o, release := held(t, 1)
	p := start(t, o, `proxy_cache_valid 1h; proxy_cache_lock on; proxy_cache_lock_timeout 20ms; proxy_cache_lock_age 1m;`)
	first := send(p)
	o.await(t, "/", 1)
	want(t, p.Get("/"), "MISS", "2")
	want(t, p.Get("/"), "MISS", "3")
	release()
	want(t, first.Receive("GET"), "MISS", "1")
	want(t, p.Get("/"), "HIT", "1")
}

func TestAnAgedLockPassesOn(t *testing.T) {
	t.Parallel()
	o, _ := held(t, 1)
	p := start(t, o, `proxy_cache_valid 1h; proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 20ms;`)
	send(p)
	o.await(t, "/", 1)
	want(t, p.Get("/"), "MISS", "2")
	want(t, p.Get("/"), "HIT", "2")
}

func TestOthersGetTheStaleResponseWhileOneUpdates(t *testing.T) {
	t.Parallel()
	o, release := held(t, 2)
	p := start(t, o, `proxy_cache_valid 1h; proxy_cache_use_stale updating;`)
	want(t, p.Get("/", "Reply-"+longAgo), "MISS", "1")
	updater := send(p)
	o.await(t, "/", 2)
	want(t, p.Get("/"), "UPDATING", "1")
	release()
	want(t, updater.Receive("GET"), "EXPIRED", "2")
	want(t, p.Get("/"), "HIT", "2")
}

func TestNobodyWaitsForABackgroundUpdate(t *testing.T) {
	t.Parallel()
	o, release := held(t, 2)
	p := start(t, o, `proxy_cache_valid 1h; proxy_cache_use_stale updating; proxy_cache_background_update on;`)
	want(t, p.Get("/", "Reply-"+longAgo), "MISS", "1")
	want(t, p.Get("/"), "STALE", "1")
	want(t, p.Get("/"), "UPDATING", "1")
	release()
	scenario.Eventually(t, "the update", func() bool { return p.Get("/").Body != "1" })
	want(t, p.Get("/"), "HIT", "2")
}
