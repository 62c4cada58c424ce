package guards_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

var page = map[string]string{"index.html": "page", "a": "a", "b": "b"}

func count(responses []*scenario.Response, status int) (n int) {
	for _, r := range responses {
		if r.Status == status {
			n++
		}
	}
	return n
}

func TestRateLimitIsExactAcrossLoopsAndKeptThroughReloads(t *testing.T) {
	t.Parallel()
	const site = `
		limit_req_zone $arg_user zone=users:1m rate=1r/m;
		limit_req_zone $server_name zone=all:10m rate=1r/m;
		limit_req_status 429;
		add_header X-Limit $limit_req_status always;
		server {
			listen {{listen}};
			server_name shop;
			limit_req zone=users burst=19 nodelay;
			limit_req zone=all burst=1000 nodelay;
		}`
	scenario.Differs(t, "with several limits, nginx's workers can let a few more through")
	p := config{Main: "worker_processes 4;", HTTP: site, Files: page}.Start(t)
	responses := p.Together(200, scenario.Getting("/?user=ann"))
	if passed, refused := count(responses, 200), count(responses, 429); passed != 20 || refused != 180 {
		t.Fatalf("%d passed and %d were refused, want 20 and 180", passed, refused)
	}
	p.Reload(site)
	p.Get("/?user=ann").WantStatus(429).WantHeader("X-Limit", "REJECTED")
	p.Get("/?user=bob").Want(200, "page").WantHeader("X-Limit", "PASSED")
	p.WaitFor("error.log", `limiting requests, excess: [\d.]+ by zone "users", client: 127.0.0.1`)
}

func TestRefusedRequestIsChargedToNoZone(t *testing.T) {
	t.Parallel()
	c := config{Files: page, HTTP: `
		limit_req_zone $arg_a zone=a:32k rate=1r/m;
		limit_req_zone $arg_b zone=b:32k rate=1r/m;
		server { listen {{listen}}; limit_req zone=a burst=1 nodelay; limit_req zone=b; }`}.Start(t).Dial()
	c.Get("/?a=1&b=1").WantStatus(200) // the index redirect is not counted again
	c.Get("/?a=1&b=1").WantStatus(503)
	c.Get("/?a=1&b=2").WantStatus(200)
	c.Get("/?a=1&b=3").WantStatus(503)
	c.Get("/").WantStatus(200)
	c.Get("/").WantStatus(200)
}

func TestRequestsAheadOfTheRateAreDelayedOrOnlyMarked(t *testing.T) {
	t.Parallel()
	p := config{Files: page, HTTP: `
		limit_req_zone $uri zone=quick:32k rate=20r/s;
		limit_req_zone $uri zone=slow:32k rate=1r/m;
		add_header X-Limit $limit_req_status;
		server {
			listen {{listen}};
			location /a { limit_req zone=quick burst=5; }
			location /b { limit_req zone=slow burst=2 delay=1; limit_req_dry_run on; }
		}`}.Start(t)
	c := p.Dial()
	scenario.Eventually(t, "a delay", func() bool { return c.Get("/a").Want(200, "a").Header.Get("X-Limit") == "DELAYED" })
	for _, want := range []string{"PASSED", "PASSED", "DELAYED_DRY_RUN", "REJECTED_DRY_RUN"} {
		c.Get("/b").Want(200, "b").WantHeader("X-Limit", want)
	}
}

func TestFullRateZoneForgetsTheQuietestKey(t *testing.T) {
	t.Parallel()
	c := config{Files: page, HTTP: `
		limit_req_zone $arg_k zone=z:32k rate=1r/m;
		server { listen {{listen}}; limit_req zone=z; }`}.Start(t).Dial()
	c.Get("/a?k=quiet").WantStatus(200)
	c.Get("/a?k=busy").WantStatus(200)
	for i := range 400 {
		c.Get(fmt.Sprintf("/a?k=%s%d", strings.Repeat("x", 30), i)).WantStatus(200)
		if i%50 == 0 {
			c.Get("/a?k=busy").WantStatus(503)
		}
	}
	c.Get("/a?k=quiet").WantStatus(200)
}

func TestFinishedRequestFreesItsPlaceBeforeItsLogIsWritten(t *testing.T) {
	t.Parallel()
	p := config{Files: page, HTTP: `
		limit_conn_zone $binary_remote_addr zone=clients:32k;
		server { listen {{listen}}; root .; access_log access.log; limit_conn clients 1; }`}.Start(t)
	for range 20 {
		first, second := p.Dial(), p.Dial()
		time.Sleep(20 * time.Millisecond) // only a quiet log is waited for
		first.Get("/a", "Connection: close").Want(200, "a")
		second.Get("/b", "Connection: close").Want(200, "b")
	}
}

func TestConnectionLimitIsExactAcrossLoopsAndKeptThroughReloads(t *testing.T) {
	t.Parallel()
	var held atomic.Int32
	release := make(chan struct{})
	backend := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			held.Add(1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	})
	const site = `
		limit_conn_zone $binary_remote_addr zone=clients:32k;
		server { listen {{listen}}; limit_conn clients 5; location / { proxy_pass http://{{.}}; } }`
	p := config{Main: "worker_processes 4;", HTTP: site, Data: backend.Addr}.Start(t)
	statuses := make(chan int)
	clients := make([]*scenario.Client, 40)
	for i := range clients {
		clients[i] = p.Dial()
		go func() { statuses <- clients[i].Get("/hold").Status }()
	}
	for range 35 {
		if status := <-statuses; status != 503 {
			t.Fatalf("got %d while five requests are held", status)
		}
	}
	scenario.Eventually(t, "five requests at the backend", func() bool { return held.Load() == 5 })
	p.Reload(site)
	p.Get("/").WantStatus(503)

	for _, c := range clients { // a client that leaves gives its place back
		c.Close()
	}
	for range 5 {
		<-statuses
	}
	scenario.Eventually(t, "a free place", func() bool { return p.Get("/").Status == 200 })
	close(release)
}
