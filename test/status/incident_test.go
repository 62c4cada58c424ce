package status

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/internal/status"
	"warmline/test/certs"
	"warmline/test/scenario"
)

const (
	siteCount = 50
	// victim is the site that each incident strikes. It has three backends, and the others share one.
	victim       = "site17.test"
	victimNumber = 17
)

// An estate is a proxy for 50 sites, under steady traffic. The victim gets eight requests a second.
type estate struct {
	*scenario.Proxy
	t        *testing.T
	backends [4]*scenario.Backend
	// trouble may answer in a backend's place.
	trouble atomic.Pointer[func(backend int, w http.ResponseWriter, r *http.Request) bool]
	rounds  atomic.Int64
}

// config puts directives into the http block, and into the victim's.
func (e *estate) config(inHTTP, inVictim string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s proxy_set_header Host $host; server { listen {{listen}}; location = /status { warmline_status; } }\n", inHTTP)
	for i := range siteCount {
		name := fmt.Sprintf("site%d.test", i)
		servers := "server " + e.backends[0].Addr + ";"
		own := ""
		if name == victim {
			servers = fmt.Sprintf("server %s; server %s; server %s;", e.backends[1].Addr, e.backends[2].Addr, e.backends[3].Addr)
			own = inVictim
		}
		fmt.Fprintf(&b, `upstream app%[1]d { %[2]s }
			server { listen {{listen}}; server_name %[3]s; %[4]s
				error_page 500 502 503 504 /50x.html; location = /50x.html { return 200 sorry; }
				location / { proxy_pass http://app%[1]d; }
				location /api/ { proxy_pass http://app%[1]d; proxy_intercept_errors on; } }`, i, servers, name, own)
	}
	return b.String()
}

func startEstate(t *testing.T) *estate {
	e := &estate{t: t}
	for i := range e.backends {
		e.backends[i] = scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { e.answer(i, w, r) })
	}
	e.Proxy = scenario.Config[struct{}]{Events: "worker_connections 4096;", HTTP: e.config("", "")}.Start(t)
	var clients sync.WaitGroup
	transport := &http.Transport{MaxIdleConnsPerHost: 8}
	clients.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
			round := int(e.rounds.Add(1))
			for i := range 2 { // these do not wait for each other, as one may hang
				clients.Go(func() { e.visit(t.Context(), transport, victimNumber, pathFor(round, i)) })
			}
		}
	})
	clients.Go(func() {
		for round := 0; t.Context().Err() == nil; round++ {
			time.Sleep(250 * time.Millisecond)
			for i := range 5 {
				if site := (5*round + i) % siteCount; site != victimNumber {
					e.visit(t.Context(), transport, site, pathFor(round, i))
				}
			}
		}
	})
	t.Cleanup(func() {
		clients.Wait()
		transport.CloseIdleConnections()
	})
	return e
}

// pathFor makes a twentieth of the requests a 404, and a few a download that the client breaks off.
func pathFor(round, i int) string {
	switch n := round*3 + i; {
	case i%2 == 1:
		return fmt.Sprint("/api/", round)
	case n%10 == 0:
		return "/absent"
	case n%37 == 0:
		return "/download"
	}
	return "/"
}

func (e *estate) answer(backend int, w http.ResponseWriter, r *http.Request) {
	switch trouble := e.trouble.Load(); {
	case trouble != nil && (*trouble)(backend, w, r):
	case r.URL.Path == "/absent":
		http.NotFound(w, r)
	case r.URL.Path == "/download":
		_, _ = w.Write(make([]byte, 64<<10))
		<-r.Context().Done()
	default:
		answerOK(w, r)
	}
}

func (e *estate) visit(ctx context.Context, via http.RoundTripper, site int, path string) {
	request, _ := http.NewRequestWithContext(ctx, "GET", "http://"+e.Addr()+path, nil)
	request.Host = fmt.Sprintf("site%d.test", site)
	if response, err := via.RoundTrip(request); err == nil {
		_, _ = io.CopyN(io.Discard, response.Body, 1024)
		_ = response.Body.Close()
	}
}

func (e *estate) afflict(trouble func(backend int, w http.ResponseWriter, r *http.Request) bool) {
	e.trouble.Store(&trouble)
}

// wantWell checks the verdicts throughout some rounds of requests.
func (e *estate) wantWell(rounds int64) {
	scenario.Eventually(e.t, "traffic", func() bool { return report(e.t, e.Proxy).Verdicts[0].Kind != status.NoTraffic })
	for until := e.rounds.Load() + rounds; e.rounds.Load() < until; time.Sleep(500 * time.Millisecond) {
		if r := report(e.t, e.Proxy); r.Verdicts[0].Kind != status.AllWell {
			e.t.Fatal(r.Text(false))
		}
	}
}

const sinceWhen = ` since \d\d:\d\d`

// incidents each begin something, and return what the first verdict has to say.
var incidents = map[string]func(e *estate) (pattern string){
	"a route answers 500": func(e *estate) string {
		e.afflict(func(_ int, w http.ResponseWriter, r *http.Request) bool {
			broken := r.Host == victim && strings.HasPrefix(r.URL.Path, "/api/")
			if broken {
				w.WriteHeader(http.StatusInternalServerError)
			}
			return broken
		})
		return "^Requests to `/api/` on " + victim + " get 500" + sinceWhen
	},
	"a backend is slow": func(e *estate) string {
		e.afflict(func(backend int, _ http.ResponseWriter, _ *http.Request) bool {
			if backend == 2 {
				time.Sleep(time.Second)
			}
			return false
		})
		return "^Server " + e.backends[2].Addr + ` of "app17" is slow.* on ` + victim
	},
	"a backend hangs": func(e *estate) string {
		e.afflict(func(backend int, _ http.ResponseWriter, r *http.Request) bool {
			if backend == 2 {
				<-r.Context().Done()
			}
			return backend == 2
		})
		return "^Server " + e.backends[2].Addr + ` of "app17" has stopped answering` + sinceWhen + ".* on " + victim
	},
	"a limit refuses": func(e *estate) string {
		e.Reload(e.config("limit_req_zone $binary_remote_addr zone=visitors:1m rate=1r/s;", "limit_req zone=visitors;"))
		return "^`limit_req zone=visitors` refuses most requests to .* on " + victim + ".*" + sinceWhen
	},
	"a certificate expires": func(e *estate) string {
		inAWeek := func(c *certs.Cert) { c.NotAfter = time.Now().Add(7 * 24 * time.Hour) }
		e.WriteFile("ending.pem", certs.SelfSigned(victim, inAWeek).Bundle())
		e.Reload(e.config("", `listen {{listen "tls"}} ssl; ssl_certificate ending.pem; ssl_certificate_key ending.pem;`))
		return "^The certificate of " + victim + " expires in 7 days.*ending.pem"
	},
	"the cache's disk is full": func(e *estate) string {
		disk := scenario.SmallDisk(e.t, 16<<10)
		e.Reload(e.config("proxy_cache_path "+disk+"/cache keys_zone=pages:1m;", "proxy_cache pages; proxy_cache_valid 1h;"))
		return "^The cache in " + disk + "/cache has a full disk" + sinceWhen + ".* on " + victim
	},
	"the backend of 49 sites stops": func(e *estate) string {
		e.backends[0].Stop()
		return "^Server " + e.backends[0].Addr + ` of "app\d+" refuses connections` + sinceWhen + ".* and [0-9]{2} more sites"
	},
}

// stageIncidents runs all at once, since they mostly wait. Each must be named within a limit, by one verdict alone.
func stageIncidents(t *testing.T, healthyRounds int64, limit time.Duration) {
	var stages sync.WaitGroup
	for name, start := range incidents {
		stages.Go(func() {
			t.Run(name, func(t *testing.T) {
				e := startEstate(t)
				e.wantWell(healthyRounds)
				e.wantNamed(start(e), limit)
			})
		})
	}
	stages.Wait()
}

func (e *estate) wantNamed(pattern string, limit time.Duration) {
	for began := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		r := report(e.t, e.Proxy)
		if time.Since(began) > limit {
			r.Upstreams = nil
			e.t.Fatalf("no lone verdict has said %s within %v:\n%s", pattern, limit, r.Text(false))
		}
		alone := len(r.Verdicts) == 1 || r.Verdicts[1].Severity == status.Notice
		if first := &r.Verdicts[0]; alone && says(first, pattern) {
			e.t.Logf("after %.1f s, %s: %s %s", time.Since(began).Seconds(), first.Severity, first.Summary, first.Evidence)
			return
		}
	}
}

func TestEachIncidentAmongFiftySitesIsNamed(t *testing.T) {
	begin(t)
	stageIncidents(t, 4, scenario.Patience)
}
