package filters_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

// recorder returns a backend's address, and a function that waits for its next request. It answers none.
func recorder(t *testing.T) (addr string, next func() string) {
	requests := make(chan string, 100)
	backend := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s", r.Method, r.URL, body)
		<-r.Context().Done()
	})
	return backend.Addr, func() string {
		select {
		case request := <-requests:
			return request
		case <-time.After(scenario.Patience):
			return "nothing"
		}
	}
}

func TestMirrorGetsTheWholeRequestAndDelaysNothing(t *testing.T) {
	t.Parallel()
	silent, next := recorder(t)
	echo := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	p := scenario.Start(t, `
		server {
			listen {{listen}};
			location / { mirror /copy; proxy_pass http://{{index . 0}}; }
			location = /copy { internal; proxy_pass http://{{index . 1}}$request_uri; }
		}`, []string{echo.Addr, silent})
	for _, body := range []string{"small", strings.Repeat("large", 50_000)} {
		p.Dial().Post("/orders?id=1", body).Want(200, body)
		if got := next(); got != "POST /orders?id=1 "+body {
			t.Fatalf("the mirror got %.60q (%d bytes)", got, len(got))
		}
	}
}

func TestSlowMirrorGetsEveryCopyAndLeavesConnectionsForRealRequests(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx holds each client's next request until the mirror answers")
	const atOnce, total = 21, 100 // a third of worker_connections run at once
	var copies atomic.Int32
	resume := make(chan struct{})
	mirror := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		copies.Add(1)
		select {
		case <-resume:
		case <-r.Context().Done():
		}
	})
	p := config{Main: "worker_processes 1;", Events: "worker_connections 63;", Data: mirror.Addr, Files: map[string]string{"a": "a"}, HTTP: `
		server {
			listen {{listen}};
			location = /copied { mirror /copy; alias {{dir}}/a; }
			location = /copy { proxy_pass http://{{.}}; }
		}`}.Start(t)
	c := p.Dial()
	for range atOnce + 1 { // the last is answered too, though its copy has to wait
		c.Get("/copied").Want(200, "a")
	}
	c.Send(strings.Repeat(scenario.Request("GET", "/copied", ""), total-atOnce-1))
	scenario.Eventually(t, "the first copies", func() bool { return copies.Load() >= atOnce })
	p.Get("/a").Want(200, "a")
	if n := copies.Load(); n != atOnce {
		t.Errorf("%d copies run at once, want %d", n, atOnce)
	}
	close(resume)
	for range total - atOnce - 1 {
		c.Receive("GET").Want(200, "a")
	}
	scenario.Eventually(t, "every copy", func() bool { return copies.Load() == total })
}

func TestPostActionReportsWhatWasSent(t *testing.T) {
	t.Parallel()
	reports := make(chan string, 1)
	counter := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		reports <- r.Header.Get("X-Report")
		_, _ = io.WriteString(w, "never sent")
	})
	c := config{Data: counter.Addr, Files: map[string]string{"file": "12345"}, HTTP: `
		server {
			listen {{listen}};
			location /file { post_action @count; }
			location @count { proxy_pass http://{{.}}; proxy_set_header X-Report "$request_uri $status $body_bytes_sent $request_completion"; }
		}`}.Start(t).Dial()
	for range 2 {
		c.Get("/file").Want(200, "12345")
		if got := <-reports; got != "/file 200 5 OK" {
			t.Fatalf("the report is %q", got)
		}
	}
}
