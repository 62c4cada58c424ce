package backends_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func (s *server) store(key string, flags int, value string) {
	s.t.Helper()
	c := scenario.Dial(s.t, s.Addr)
	defer c.Close()
	if line, err := c.Send(fmt.Sprintf("set %s %d 0 %d\r\n%s\r\n", key, flags, len(value), value)).Reader.ReadString('\n'); line != "STORED\r\n" {
		s.t.Fatalf("storing %s: %q, %v", key, line, err)
	}
}

func serveMemcached(t *testing.T, upstream, location string) *scenario.Proxy {
	return scenario.Start(t, `keepalive_requests 100000; types { text/css css; }
		upstream store { `+upstream+` }
		server { listen {{listen}}; location / { set $memcached_key $uri; memcached_pass store; `+location+` } }`, scenario.None)
}

func TestMemcachedConnectionsAreKept(t *testing.T) {
	t.Parallel()
	store := startMemcached(t)
	store.store("/page", 0, "value")
	front := counted(t, store.Addr)
	repeat(t, serveMemcached(t, "server "+front.Addr+";", ""), 8, 1250, "/page", "value")
	// Eight clients need 16, as each connection ends after 1,000 requests. Stalls of the machine cost a dozen more.
	if n := front.Accepted.Load(); n > 100 {
		t.Fatalf("10,000 requests opened %d connections", n)
	}
	t.Logf("%d connections", front.Accepted.Load())
}

func TestRestartingMemcachedCostsNoError(t *testing.T) {
	t.Parallel()
	store := startMemcached(t)
	p := serveMemcached(t, "server "+store.Addr+";", "")
	for _, value := range []string{"one", "two", "three"} {
		store.stop()
		store.start().store("/page", 0, value)
		repeat(t, p, 8, 10, "/page", value)
	}
}

func TestMemcachedValues(t *testing.T) {
	t.Parallel()
	store, large := startMemcached(t), strings.Repeat("0123456789", 90000)
	store.store("/a.css", 1, "END\r\n")
	store.store("/empty", 0, "")
	store.store("/large", 0, large)
	store.store("/packed", 6, "bytes")
	store.store("/x%0D%0Aflush_all%20%25", 0, "escaped")
	front := counted(t, store.Addr)
	c := serveMemcached(t, "server "+front.Addr+";", "memcached_gzip_flag 2;").Dial()
	c.Get("/x%0d%0aflush_all%20%25").Want(200, "escaped")
	c.Get("/a.css").Want(200, "END\r\n").WantHeader("Content-Type", "text/css").WantHeader("Content-Encoding", "")
	c.Get("/empty").Want(200, "")
	c.Get("/missing").WantStatus(404).WantHeader("Content-Type", "text/html")
	c.Get("/large").Want(200, large)
	c.Get("/packed").Want(200, "bytes").WantHeader("Content-Encoding", "gzip")
	c.Post("/a.css", "body").WantStatus(405)
	front.WantConnections(1)
	c.Get("/packed", "Range: bytes=1-2").Want(206, "yt")
}

func TestAKeyTooLongForMemcachedIsAMiss(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx answers 502, and counts a failure of the server")
	store, longest := startMemcached(t), "/"+strings.Repeat("k", 249)
	store.store(longest, 0, "value")
	c := serveMemcached(t, "server "+store.Addr+";", "").Dial()
	c.Get(longest + "k").WantStatus(404)
	c.Get(longest).Want(200, "value")
}

func TestAMissMayMoveOnToTheNextServer(t *testing.T) {
	t.Parallel()
	empty, full := startMemcached(t), startMemcached(t)
	full.store("/page", 0, "value")
	p := serveMemcached(t, "server "+empty.Addr+"; server "+full.Addr+";", "memcached_next_upstream not_found;")
	repeat(t, p, 1, 4, "/page", "value")
	p.Get("/missing").WantStatus(404)
}

func readLine(p *scenario.Peer) bool {
	_, err := p.Reader.ReadString('\n')
	return err == nil
}

func TestMemcachedRepliesMayBePartedAnywhere(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx ends the response before the trailer has come")
	trickle(t, readLine, "VALUE k 0 5\r\nEND\r\n\r\nEND\r\n", "set $memcached_key k; memcached_pass", "END\r\n")
	trickle(t, readLine, "VALUE k 0 0\r\n\r\nEND\r\n", "set $memcached_key k; memcached_pass", "")
}

func TestBrokenMemcachedRepliesAreContained(t *testing.T) {
	t.Parallel()
	wantFaultsContained(t, map[string]fault{
		"error":       {reply: "SERVER_ERROR out of memory\r\n"},
		"other-key":   {reply: "VALUE j 0 2\r\nok\r\nEND\r\n"},
		"flags":       {reply: "VALUE k x 2\r\nok\r\nEND\r\n"},
		"length":      {reply: "VALUE k 0 99999999999999999999\r\n"},
		"bare-LF":     {reply: "END\n"},
		"endless":     {reply: strings.Repeat("VALUE ", 2000)},
		"half-line":   {reply: "VALUE k 0" + closing},
		"empty-cut":   {reply: "VALUE k 0 0\r\n\r\nEN" + closing},
		"short":       {reply: "VALUE k 0 9\r\npart" + closing, begun: true},
		"no-trailer":  {reply: "VALUE k 0 4\r\npart\r\nEN" + closing, begun: true},
		"bad-trailer": {reply: "VALUE k 0 2\r\npart\r\nEND\r\n", begun: true},
		"stray":       {reply: "VALUE k 0 4\r\npart\r\nEND\r\nEND\r\n", keepsBody: "part"},
	}, readLine, "VALUE k 0 2\r\nok\r\nEND\r\n", "set $memcached_key k; memcached_pass")
}

func TestMemcachedExample(t *testing.T) {
	t.Parallel()
	store := startMemcached(t)
	store.store("/stored?a=1", 0, "from memcached")
	app := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " from the application") })
	c := scenario.Start(t, example(t, "memcached", "127.0.0.1:11211", store.Addr, "127.0.0.1:9001", app.Addr), scenario.None).Dial()
	c.Get("/stored?a=1").Want(200, "from memcached").WantHeader("Content-Type", "text/html")
	c.Get("/other").Want(200, "GET from the application")
	c.Post("/stored?a=1", "body").Want(200, "POST from the application")
	store.stop()
	c.Get("/stored?a=1").Want(200, "GET from the application")
}
