package cache_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

func TestStaleEntryGoesWhenTheBackendAnswersWithSomethingElse(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx serves the stale entry for ever")
	for name, c := range map[string]struct {
		status       int
		field, value string
		location     string
	}{
		"missing":      {status: 404},
		"moved":        {status: 301, field: "Location", value: "/elsewhere"},
		"forbidden":    {status: 403},
		"now private":  {status: 200, field: "Cache-Control", value: "private"},
		"not buffered": {status: 200, field: "X-Accel-Buffering", value: "no", location: "proxy_cache_valid 1h;"},
		"intercepted":  {status: 404, location: "proxy_intercept_errors on; error_page 404 /page; location = /page { return 404; }"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
				if n > 1 && c.field != "" {
					w.Header().Set(c.field, c.value)
				}
				if n > 1 {
					w.WriteHeader(c.status)
					return
				}
				numbered(w, r, n)
			})
			p := start(t, o, "proxy_cache_use_stale updating error; proxy_cache_background_update on;"+c.location)
			want(t, p.Get("/a", "Reply-"+longAgo), "MISS", "1")
			want(t, p.Get("/a"), "STALE", "1")
			scenario.Eventually(t, "the page to go", func() bool { return p.Get("/a").Body != "1" })
			p.Get("/a").WantStatus(c.status)
		})
	}
}

func TestStaleEntryOutlivesTheBackendsTrouble(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered), "proxy_cache_use_stale http_503;")
	want(t, p.Get("/a", "Reply-"+longAgo), "MISS", "1")
	p.Get("/a", "Reply-Code: 500").WantStatus(500)
	p.Get("/a", "Reply-Code: 429").WantStatus(429)
	want(t, p.Get("/a", "Reply-Code: 503"), "STALE", "1")
}

func TestBackgroundUpdatesLeaveConnectionsForClients(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "in nginx an update holds its client's connection")
	const entries, atOnce = 40, 10 // a third of worker_connections
	var updates atomic.Int32
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n > 1 {
			updates.Add(1)
			<-r.Context().Done()
		}
		numbered(w, r, n)
	})
	c := scenario.Config[*origin]{
		Main: "worker_processes 1;", Events: "worker_connections 30;", Data: o,
		HTTP: cached("cache", "proxy_cache_use_stale updating; proxy_cache_background_update on;"),
	}.Start(t).Dial()
	for i := range entries {
		want(t, c.Get(fmt.Sprint("/", i), "Reply-"+longAgo), "MISS", "1")
		want(t, c.Get(fmt.Sprint("/", i)), "STALE", "1")
	}
	scenario.Eventually(t, "the updates", func() bool { return updates.Load() == atOnce })
}
