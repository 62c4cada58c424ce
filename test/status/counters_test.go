package status

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

// total adds up the samples whose line starts with a prefix.
func total(metrics, prefix string) (sum int64) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) {
			n, _ := strconv.ParseInt(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 10, 64)
			sum += n
		}
	}
	return sum
}

func TestCountsEqualWhatTheBackendSawAcrossLoopsAndReloads(t *testing.T) {
	begin(t)
	var served atomic.Int64
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1)%11 == 0 {
			w.Header().Set("Connection", "close")
		}
		answerOK(w, r)
	})
	const config = `upstream app { server {{.Addr}}; keepalive 2; keepalive_requests 7; }` + site
	p := scenario.Config[*scenario.Backend]{Main: "worker_processes 2;", HTTP: config, Data: backend}.Start(t)
	for round := range 20 {
		burst(t, p, 10)
		if round == 10 {
			p.Reload(config)
		}
	}
	p.Get("/status?format=nonsense").WantStatus(400)
	var metrics string
	scenario.Eventually(t, "the counts to agree", func() bool {
		metrics = p.Get("/status").Body
		return total(metrics, "warmline_upstream_dials_total") == backend.Accepted.Load() &&
			total(metrics, "warmline_upstream_closes_total") == backend.Closed.Load() &&
			total(metrics, "warmline_upstream_connections") == int64(backend.Open())
	})
	for prefix, want := range map[string]int64{
		"warmline_upstream_requests_total":                  200,
		"warmline_upstream_reused_requests_total":           200 - backend.Accepted.Load(),
		"warmline_upstream_response_duration_seconds_count": 200,
		"warmline_upstream_connect_duration_seconds_count":  backend.Accepted.Load(),
		`warmline_client_responses_total{class="4xx"}`:      1,
		"warmline_reloads_total":                            1,
		"warmline_max_sockets":                              2 * 512,
	} {
		if got := total(metrics, prefix); got != want {
			t.Errorf("%s is %d, want %d", prefix, got, want)
		}
	}
	if open := total(metrics, "warmline_open_fds"); open < 5 || open > 100 || backend.Closed.Load() < 20 {
		t.Errorf("%d descriptors are open, and %d connections closed", open, backend.Closed.Load())
	}
}

func TestIdleConnectionsShowAndFallToZero(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, inBatches(5))
	const config = `upstream app { server {{.Addr}}; keepalive 8; %s }` + site
	p := scenario.Start(t, fmt.Sprintf(config, ""), backend)
	burst(t, p, 5)
	if u := report(t, p).Upstreams[0]; u.Idle != 5 || u.Active != 0 || u.Keepalive != "8" {
		t.Fatalf("got %d idle, %d active, keepalive %s", u.Idle, u.Active, u.Keepalive)
	}
	p.Reload(fmt.Sprintf(config, "keepalive_timeout 100ms;"))
	scenario.Eventually(t, "the idle connections to close", func() bool {
		u := report(t, p).Upstreams[0]
		return u.Idle == 0 && u.Closes.Of("keepalive_timeout") == 5 && backend.Open() == 0
	})
}

func TestClientsCannotAddLabels(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `server {
		listen {{listen}};
		location / { proxy_pass http://$arg_to; }
		location = /status { warmline_status; }
	}`, scenario.None)
	p.Get("/status") // its own location has series from now on
	lines := 0
	for i := range 6 {
		p.Get("/?to="+scenario.Serve(t, answerOK).Addr, fmt.Sprintf("Host: name%d", i)).Want(200, "ok")
		metrics := p.Get("/status").Body
		if i == 0 {
			lines = strings.Count(metrics, "\n")
		}
		if strings.Count(metrics, "\n") != lines || total(metrics, `warmline_upstream_requests_total{upstream="(variables)"`) != int64(i+1) {
			t.Fatalf("after %d addresses:\n%s", i+1, metrics)
		}
	}
}

func TestStatusIsGuardedAndReadOnly(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `server {
		listen {{listen}};
		location /status { warmline_status; allow 127.0.0.1; deny all; }
		location /closed { warmline_status; deny all; }
	}`, scenario.None)
	for _, format := range []string{"html", "json", "prometheus"} {
		p.Get("/closed?format=" + format).WantStatus(403)
	}
	p.Dial().Post("/status", "drain").WantStatus(405).WantHeader("Allow", "GET, HEAD")
	p.Dial().Do("HEAD", "/status", "").Want(200, "")
	for accept, want := range map[string]string{
		"text/html,*/*;q=0.8": "text/html; charset=utf-8",
		"application/json":    "application/json",
		"*/*":                 "text/plain; version=0.0.4; charset=utf-8",
	} {
		p.Get("/status", "Accept: "+accept).WantHeader("Content-Type", want).WantHeader("Cache-Control", "no-store")
	}
}
