package status

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"warmline/internal/status"
	"warmline/test/scenario"
)

// provoke repeats some load until a verdict of the kind appears, and checks that its sentences match a pattern.
func provoke(t *testing.T, p *scenario.Proxy, kind status.Kind, pattern string, load func()) (v *status.Verdict) {
	t.Helper()
	var r status.Report
	defer func() {
		if t.Failed() {
			t.Log(r.Text(false))
		}
	}()
	scenario.Eventually(t, fmt.Sprintf("the verdict %s, saying %s", kind, pattern), func() bool {
		load()
		r = report(t, p)
		v = find(r, kind)
		return v != nil && says(v, pattern)
	})
	if v.Severity != status.Notice && find(r, status.AllWell) != nil {
		t.Error("all is well, too")
	}
	return v
}

func says(v *status.Verdict, pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(v.Summary + " " + v.Evidence + " " + v.Fix)
}

func wantLine(t *testing.T, p *scenario.Proxy, v *status.Verdict, text string) {
	t.Helper()
	line, err := strconv.Atoi(strings.TrimPrefix(v.Where, p.Path("nginx.conf")+":"))
	scenario.Must(t, err)
	if got := strings.Split(p.File("nginx.conf"), "\n")[line-1]; !strings.Contains(got, text) {
		t.Errorf("the verdict blames %q, want %q", got, text)
	}
}

func wantAllWell(t *testing.T, p *scenario.Proxy) {
	t.Helper()
	if r := report(t, p); len(r.Verdicts) != 1 || r.Verdicts[0].Kind != status.AllWell {
		t.Error(r.Text(false))
	}
}

func TestHealthyRunIsAllWell(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app {
		server {{index . 0}} weight=5; server {{index . 1}}; server {{index . 2}} backup; server {{index . 3}} down;
	}`+site, []string{scenario.Serve(t, answerOK).Addr, scenario.Serve(t, answerOK).Addr, scenario.FreeAddr(t), scenario.FreeAddr(t)})
	get(p, "/", 600)
	wantAllWell(t, p)
}

func TestPoolTooSmallNamesASizeThatIsEnough(t *testing.T) {
	for small, fixed := range map[string]string{"keepalive 2": "keepalive 20", "keepalive auto max=2": "max=20"} {
		t.Run(small, func(t *testing.T) {
			begin(t)
			const config = "upstream app { server {{.Addr}};\n%s;\n}" + site
			p := scenario.Start(t, fmt.Sprintf(config, small), scenario.Serve(t, inBatches(20)))
			burst(t, p, 20)
			if find(report(t, p), status.PoolTooSmall) != nil {
				t.Error("a single burst is taken for churn")
			}
			wantLine(t, p, provoke(t, p, status.PoolTooSmall, "it keeps 2 and needs 20.*`"+fixed+";?`", func() { burst(t, p, 20) }), small)
			p.Reload(fmt.Sprintf(config, small+"0"))
			for range 3 {
				burst(t, p, 20)
			}
			if r := report(t, p); find(r, status.PoolTooSmall) != nil {
				t.Error(r.Text(false))
			}
		})
	}
}

func TestConfigurationIsBlamedByLine(t *testing.T) {
	for _, c := range []struct {
		kind                   status.Kind
		upstream, location     string
		pattern, blamedContent string
	}{
		{status.RequestClose, "", "proxy_http_version 1.0;", "`proxy_http_version 1.1;`", "proxy_http_version"},
		{status.RequestClose, "", "proxy_set_header Connection close;", "`proxy_set_header Connection \"\";`", "Connection close"},
		{status.RequestClose, "", "proxy_set_header Connection $connection_upgrade;", "in a map", "Connection $connection_upgrade"},
		{status.PoolOff, "keepalive 0;", "", "`keepalive auto;`", "keepalive 0"},
		{status.RetiredEarly, "keepalive_requests 2;", "", "`keepalive_requests 1000;`", "upstream app"},
	} {
		t.Run(c.upstream+c.location, func(t *testing.T) {
			begin(t)
			const config = `map $http_upgrade $connection_upgrade { default upgrade; '' close; }
				upstream app { server {{.Addr}};
					%s
				}
				%s` + site
			p := scenario.Start(t, fmt.Sprintf(config, c.upstream, c.location), scenario.Serve(t, answerOK))
			wantLine(t, p, provoke(t, p, c.kind, c.pattern, func() { get(p, "/", 10) }), c.blamedContent)
			p.Reload(fmt.Sprintf(config, "", ""))
			get(p, "/", 30)
			wantAllWell(t, p)
		})
	}
}

func TestAMissingBlockIsNamedWhereItWouldSaveDials(t *testing.T) {
	begin(t)
	config := "upstream app { server {{.Addr}}; }" + strings.Replace(site, "http://app", "http://{{.Addr}}", 1)
	p := scenario.Start(t, config, scenario.Serve(t, answerOK))
	get(p, "/", 30)
	wantAllWell(t, p)
	c := p.Dial()
	v := provoke(t, p, status.NoUpstream, "`upstream NAME { server 127.0.0.1:", func() { c.Post("/", "order").WantStatus(200) })
	wantLine(t, p, v, "proxy_pass")
}

func TestAQuirkIsShown(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, scenario.Listen(t, "", always(scenario.Answer(200, "ok"), true)))
	p.Dial().Do("HEAD", "/", "").WantStatus(200)
	if quirks := report(t, p).Upstreams[0].Servers[0].Quirks; fmt.Sprint(quirks) != "[body_after_head]" {
		t.Fatalf("the quirks are %q", quirks)
	}
}

func always(raw string, keepOpen bool) func(*scenario.Peer) {
	return func(p *scenario.Peer) {
		for p.ReadRequest() != nil && p.Send(raw) && keepOpen {
		}
	}
}

func TestBackendIsBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		kind     status.Kind
		pattern  string
		converse func(*scenario.Peer)
	}{
		"says close":      {status.BackendCloses, "after every response", always(scenario.Answer(200, "ok", "Connection: close"), false)},
		"HTTP/1.0":        {status.BackendCloses, "after every response", always("HTTP/1.0 200 OK\r\n\r\nok", false)},
		"closes silently": {status.BackendCloses, "after every response", always(scenario.Answer(200, "ok"), false)},
		"wrong length":    {status.StrayBytes, "Content-Length", always(scenario.Answer(200, "ok")+"more", true)},
		"counts down": {status.BackendRequestLimit, "after 5 requests", func(p *scenario.Peer) {
			for left := 5; p.ReadRequest() != nil && p.Send(scenario.Answer(200, "ok", fmt.Sprint("Keep-Alive: max=", left))); left-- {
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, scenario.Listen(t, "", c.converse))
			provoke(t, p, c.kind, c.pattern, func() { get(p, "/", 10) })
		})
	}
}

func TestBackendIdleTimeout(t *testing.T) {
	begin(t)
	backend := scenario.ServeAt(t, "", &http.Server{Handler: http.HandlerFunc(answerOK), IdleTimeout: 300 * time.Millisecond})
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, backend)
	provoke(t, p, status.BackendIdleTimeout, `closes idle connections after [23]\d\d ms`, func() {
		get(p, "/", 1)
		scenario.Eventually(t, "the close", func() bool { return backend.Open() == 0 })
	})
}

func TestStaleConnectionUnderAPost(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, scenario.Listen(t, "", func(p *scenario.Peer) {
		for r := p.ReadRequest(); r != nil && r.Method == "GET" && p.Send(scenario.Answer(200, "ok")); r = p.ReadRequest() {
		}
	}))
	provoke(t, p, status.StaleConnections, "non_idempotent", func() {
		get(p, "/", 1)
		p.Dial().Post("/", "order").WantStatus(502)
	})
}

func TestPinnedWorkers(t *testing.T) {
	begin(t)
	workers := make(chan struct{}, 2)
	backend := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Millisecond) })}
	backend.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew: // this holds up the accept loop
			workers <- struct{}{}
		case http.StateClosed:
			<-workers
		}
	}
	listener, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	go func() { _ = backend.Serve(listener) }()
	t.Cleanup(func() { _ = backend.Close() })
	p := scenario.Start(t, `upstream app { server {{.}}; }`+site, listener.Addr())
	provoke(t, p, status.PinnedWorkers, "serves only 2 connections at a time", func() { burst(t, p, 12) })
}

func TestUnevenLoad(t *testing.T) {
	slowly := func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(300 * time.Millisecond)
		answerOK(w, r)
	}
	for _, c := range []struct {
		method, pattern string
		second          http.HandlerFunc
	}{
		{"ip_hash;", "gets 100% of the requests.*calls for 50%.*set_real_ip_from", answerOK},
		{"", "SECOND of .app. is slow.*least_conn", slowly},
	} {
		t.Run(c.method, func(t *testing.T) {
			begin(t)
			addrs := []string{scenario.Serve(t, answerOK).Addr, scenario.Serve(t, c.second).Addr}
			p := scenario.Start(t, `upstream app { `+c.method+` server {{index . 0}}; server {{index . 1}}; }`+site, addrs)
			v := provoke(t, p, status.UnevenLoad, strings.Replace(c.pattern, "SECOND", addrs[1], 1), func() { burst(t, p, 40) })
			wantLine(t, p, v, "upstream app")
		})
	}
}

func TestFailingServer(t *testing.T) {
	begin(t)
	addrs := []string{scenario.Serve(t, answerOK).Addr, scenario.FreeAddr(t)}
	p := scenario.Start(t, `upstream app { server {{index . 0}}; server {{index . 1}} fail_timeout=1h; }`+site, addrs)
	provoke(t, p, status.ServerFailing, addrs[1]+` of "app" refuses connections.*has reached .max_fails`, func() { get(p, "/", 100) })
	if r := report(t, p); len(r.Verdicts) != 1 || r.Upstreams[0].Servers[1].State != status.Failed || r.Upstreams[0].Retries.Of("error") != 1 {
		t.Error(r.Text(false))
	}
}

func TestDescriptorsLow(t *testing.T) {
	begin(t)
	p := scenario.Config[*scenario.Backend]{
		Events: "worker_connections 20;", HTTP: `upstream app { server {{.Addr}}; }` + site, Data: scenario.Serve(t, answerOK),
	}.Start(t)
	provoke(t, p, status.DescriptorsLow, "of 20 sockets.*Raise `worker_connections`", func() { p.Dial().Get("/status?format=html") })
}
