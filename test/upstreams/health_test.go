package upstreams_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

const plus = "it is NGINX Plus's"

// A checkAnswers answers each check with the status that the test sends it, and so counts them off.
type checkAnswers chan int

func (statuses checkAnswers) handle(name string, w http.ResponseWriter, r *http.Request) bool {
	if name != "a" || r.URL.Path != "/health" {
		return false
	}
	select {
	case status := <-statuses:
		w.WriteHeader(status)
	case <-r.Context().Done():
	}
	return true
}

func TestChecksTakeAServerOutAndBringItBack(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	var checks atomic.Int64
	a := make(checkAnswers)
	p := scenario.Start(t, site(both, "health_check uri=/health interval=5ms fails=2 passes=3;"),
		pair(t, func(name string, w http.ResponseWriter, r *http.Request) bool {
			if name == "a" && r.URL.Path == "/health" {
				checks.Add(1)
			}
			return a.handle(name, w, r)
		}))
	answered := int64(0)
	after := func(want shares, statuses ...int) {
		t.Helper()
		for _, status := range statuses {
			a <- status
			answered++
		}
		scenario.Eventually(t, "the next check", func() bool { return checks.Load() > answered })
		wantShares(t, p, want, "/")
	}
	after(shares{"a": 2, "b": 2}, 500, 302, 404)
	after(shares{"b": 4}, 503)
	p.WaitFor("error.log", `is unhealthy by the check in \S+nginx.conf:\d+: its status is 503`)
	after(shares{"b": 4}, 200, 200, 500, 200, 200)
	after(shares{"a": 2, "b": 2}, 200)
}

func TestAMandatoryCheckHoldsANewServerBack(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	a := make(checkAnswers)
	http := site(both, "health_check uri=/health interval=1h mandatory persistent passes=5;")
	p := scenario.Start(t, http, pair(t, a.handle))
	awaitShares(t, p, shares{"b": 4})
	a <- 200
	awaitShares(t, p, shares{"a": 2, "b": 2})
	p.Reload(http)
	wantShares(t, p, shares{"a": 2, "b": 2}, "/")
	p.Stop() // with a check that is never answered
}

func TestAVerdictSurvivesReloadsButNotItsCheck(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	a := make(checkAnswers)
	p := scenario.Start(t, site(both, "health_check uri=/health interval=1h;"), pair(t, a.handle))
	a <- 500
	awaitShares(t, p, shares{"b": 4})
	p.Reload(site(both, "health_check uri=/health interval=2h;"))
	wantShares(t, p, shares{"b": 4}, "/")
	p.Reload(site(both, ""))
	awaitShares(t, p, shares{"a": 2, "b": 2})
}

func TestMatch(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	backend := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-State", "ready")
		w.WriteHeader(202)
		fmt.Fprint(w, "all well", strings.Repeat(" ", 256<<10), "too late")
	})
	passes := map[string]bool{
		"status 200 202;": true, "status 200-201 203-299;": false, "status ! 400-599;": true, "status ! 202;": false,
		"header x-state;": true, "header X-Other;": false, "header ! X-Other;": true, "header ! X-State;": false,
		"header X-State = ready;": true, "header X-State = read;": false, "header X-State != busy;": true, "header X-Other != busy;": false,
		"header X-State ~ ^re;": true, "header X-State !~ ^re;": false,
		`body ~ "all well";`: true, `body !~ "all well";`: false, `body ~ "too late";`: false,
		"require $upstream_http_x_state $upstream_status;": true, "require $upstream_http_x_other;": false,
		"status 202; body ~ unwell;": false,
	}
	var blocks, locations string
	var tests []string
	for test := range passes {
		blocks += fmt.Sprintf("match m%[1]d { %s } upstream u%[1]d { server {{.Addr}}; }\n", len(tests), test)
		locations += fmt.Sprintf("location = /%[1]d { proxy_pass http://u%[1]d; health_check match=m%[1]d mandatory; }\n", len(tests))
		tests = append(tests, test)
	}
	p := scenario.Start(t, blocks+"server { listen {{listen}}; "+locations+"}", backend)
	scenario.Eventually(t, "every verdict", func() bool { return strings.Count(p.File("error.log"), " check in ") == len(tests) })
	for i, test := range tests {
		if r := p.Get(fmt.Sprint("/", i)); (r.Status == 202) != passes[test] {
			t.Errorf("%s gives %d", test, r.Status)
		}
	}
}

func TestChecksUseTheLocationsSettingsAndTheirOwnPort(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	checked := scenario.Origin(t, scenario.Conn(scenario.Reply(200, ""), scenario.Reply(200, ""), scenario.Reply(500, "")))
	_, port, _ := net.SplitHostPort(checked.Addr)
	p := scenario.Start(t, site("server {{.a.Addr}};",
		"proxy_set_header Host app.example; health_check interval=5ms uri=/h?deep keepalive_time=1h port="+port+";"), pair(t, nil))
	awaitShares(t, p, shares{"502": 1})
	checked.WantConnections(1)
	if r := checked.Requests()[0]; r.Host != "app.example" || r.RequestURI != "/h?deep" || !strings.HasSuffix(r.UserAgent(), "(health check)") {
		t.Fatalf("the check was %s %s from %s", r.Host, r.RequestURI, r.UserAgent())
	}
}

func TestChecksFindSilentAndCutResponses(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	p := scenario.Start(t, site(both, "proxy_read_timeout 3s; health_check;"), map[string]*scenario.Backend{
		"a": scenario.Origin(t, scenario.Conn()),
		"b": scenario.Origin(t, scenario.Conn(scenario.ReplyRaw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"), scenario.Close())),
	})
	p.WaitFor("error.log", "unhealthy.*cut short")
	p.WaitFor("error.log", "unhealthy.*no valid response")
}

func TestChecksSpeakFastCGIToServersFromDNS(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	z := startZone(t, "127.0.0.2 app.test")
	for name, status := range map[string]int{"2": 200, "3": 500, "4": 200} {
		listener, err := net.Listen("tcp", "127.0.0."+name+":"+z.Port)
		scenario.Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/ping" {
					w.WriteHeader(status)
				}
				fmt.Fprint(w, name)
			}))
		}()
	}
	p := scenario.Start(t, resolver+`upstream app {`+following+`}
		server {
			listen {{listen}};
			location / {
				fastcgi_pass app;
				fastcgi_param REQUEST_METHOD $request_method;
				fastcgi_param REQUEST_URI $request_uri;
				fastcgi_param SERVER_PROTOCOL $server_protocol;
				fastcgi_param CLIENT $remote_addr:$remote_port/$server_addr:$server_port/$scheme$https/$connection;
				health_check uri=/ping mandatory;
			}
		}`, z)
	awaitShares(t, p, shares{"2": 1})
	z.change("127.0.0.2 app.test\n127.0.0.3 app.test\n127.0.0.4 app.test")
	p.WaitFor("error.log", `127.0.0.3:\d+ of upstream "app" is unhealthy`)
	awaitShares(t, p, shares{"2": 3, "4": 3})
}

func TestChecksUseTheLocationsTLS(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	names := make(chan string, 1)
	backend := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { names <- r.TLS.ServerName }))
	t.Cleanup(backend.Close)
	p := scenario.Start(t, `upstream app { server {{.}}; }
		server { listen {{listen}}; location / { proxy_pass https://app; proxy_ssl_server_name on; health_check mandatory interval=1h; } }`,
		backend.Listener.Addr())
	p.WaitFor("error.log", "passes the health check")
	if <-names != "app" {
		t.Fatal("the check did not name the upstream")
	}
}

func TestChecksOfGRPCServices(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		state, known := map[string]string{"\x00\x00\x00\x00\x00": "\x01", "\x00\x00\x00\x00\x06\x0a\x04idle": "\x02"}[string(request)]
		w.Header().Set("Content-Type", "application/grpc")
		if r.URL.Path != "/grpc.health.v1.Health/Check" || !known {
			w.Header().Set("Grpc-Status", "12")
			return
		}
		w.Header().Set("Trailer", "Grpc-Status")
		fmt.Fprint(w, "\x00\x00\x00\x00\x02\x08"+state)
		w.Header().Set("Grpc-Status", "0")
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	p := scenario.Start(t, `
		upstream whole { server {{.Addr}}; } upstream idle { server {{.Addr}}; }
		upstream unknown { server {{.Addr}}; } upstream excused { server {{.Addr}}; }
		server {
			listen {{listen}};
			location /a { grpc_pass whole; health_check mandatory type=grpc; }
			location /b { grpc_pass idle; health_check mandatory type=grpc grpc_service=idle; }
			location /c { grpc_pass unknown; health_check mandatory type=grpc grpc_service=other; }
			location /d { grpc_pass excused; health_check mandatory type=grpc grpc_service=other grpc_status=12; }
		}`, scenario.ServeAt(t, "", server))
	for _, verdict := range []string{`"whole" passes`, `"idle" is unhealthy.*not SERVING`, `"unknown" is unhealthy.*grpc-status is "12"`, `"excused" passes`} {
		p.WaitFor("error.log", verdict)
	}
}
