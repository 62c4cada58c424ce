package filters_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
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

func TestStuckMirrorLeavesConnectionsForRealRequests(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx holds the client's next request until the mirror answers")
	silent, _ := recorder(t)
	p := config{Events: "worker_connections 16;", Data: silent, Files: map[string]string{"a": "a"}, HTTP: `
		server { listen {{listen}}; mirror /copy; location = /copy { proxy_pass http://{{.}}; } }`}.Start(t)
	for range 50 {
		p.Get("/a").Want(200, "a")
	}
	p.WaitFor("error.log", "mirror requests dropped")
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
