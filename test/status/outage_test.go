package status

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warmline/internal/metric"
	"warmline/internal/status"
	"warmline/test/scenario"
)

// attempt sends a request and reads what comes, whole or not.
func attempt(p *scenario.Proxy, target string) {
	c := p.Dial().Send(scenario.Request("GET", target, "", "Connection: close"))
	defer c.Close()
	_, _ = io.Copy(io.Discard, c.Conn)
}

// giveUp sends n requests, and leaves once they have waited long enough for that to count.
func giveUp(p *scenario.Proxy, n int) {
	for range n {
		defer p.Dial().Send(scenario.Request("GET", "/", "")).Close()
	}
	time.Sleep(3 * metric.Patience)
}

// wantFirst repeats some load until the first verdict has a severity, and its sentences match a pattern.
func wantFirst(t *testing.T, p *scenario.Proxy, severity status.Severity, pattern string, load func()) (r status.Report) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(r.Text(false))
		}
	}()
	scenario.Eventually(t, fmt.Sprintf("a %s verdict, saying %s", severity, pattern), func() bool {
		load()
		r = report(t, p)
		return r.Verdicts[0].Severity == severity && says(&r.Verdicts[0], pattern)
	})
	return r
}

func wantCritical(t *testing.T, p *scenario.Proxy, pattern string, load func()) {
	t.Helper()
	r := wantFirst(t, p, status.Critical, pattern, load)
	if len(r.Verdicts) > 1 && r.Verdicts[1].Severity == status.Critical {
		t.Errorf("one cause has several verdicts:\n%s", r.Text(false))
	}
	wantOutput(t, p, 3, "CRITICAL", "status")
	if metrics := p.Get("/status").Body; !strings.Contains(metrics, `,severity="critical"`) {
		t.Error("the metrics do not tell the same")
	}
}

func wantState(t *testing.T, p *scenario.Proxy, server int, want status.State) {
	t.Helper()
	if r := report(t, p); r.Upstreams[0].Servers[server].State != want {
		t.Errorf("server %d is not %s:\n%s", server, want, r.Text(false))
	}
}

func TestWhateverKeepsClientsFromAnAnswerIsCritical(t *testing.T) {
	const proxy = "proxy_pass http://{{.Addr}};"
	hangUp := func(*scenario.Peer) {}
	for name, c := range map[string]struct {
		location, pattern string
		converse          func(*scenario.Peer)
	}{
		"the backend's 500":   {proxy, "got a 5xx", always(scenario.Answer(500, "sorry"), true)},
		"an intercepted 500":  {proxy + "proxy_intercept_errors on; error_page 500 /nginx.conf;", "got a 5xx", always(scenario.Answer(500, "sorry"), true)},
		"the backend's 429":   {proxy, "met a limit", always(scenario.Answer(429, "later"), true)},
		"a cut body":          {proxy, "cut off", always("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart", false)},
		"a cut chunked body":  {proxy, "cut off", always("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", false)},
		"our own 504":         {proxy + "proxy_read_timeout 10ms;", "got a 5xx", silent},
		"FastCGI":             {"fastcgi_pass {{.Addr}};", "got a 5xx", hangUp},
		"a variable":          {"set $to {{.Addr}}; proxy_pass http://$to;", "got a 5xx", hangUp},
		"no resolver":         {"set $to app.test; proxy_pass http://$to;", "got a 5xx", hangUp},
		"all servers down":    {"proxy_pass http://off;", "got a 5xx", hangUp},
		"a limit, no backend": {"limit_req zone=slow; empty_gif;", "met a limit", hangUp},
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			p := scenario.Start(t, `limit_req_zone $server_port zone=slow:32k rate=1r/m; upstream off { server {{.Addr}} down; }
				server { listen {{listen}}; location = /status { warmline_status; } location = / { `+c.location+` } }`, scenario.Listen(t, "", c.converse))
			wantCritical(t, p, c.pattern, func() { attempt(p, "/") })
		})
	}
}

func silent(p *scenario.Peer) {
	for p.ReadRequest() != nil {
	}
}

func TestClientsThatGiveUpOnABackend(t *testing.T) {
	for name, converse := range map[string]func(*scenario.Peer){
		"before the header": silent,
		"within the body":   always("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart", true),
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, scenario.Listen(t, "", converse))
			wantCritical(t, p, "until the client gave up", func() { giveUp(p, 4) })
			// A client that a busy proxy saw late has not waited long by its clock, and counts as served.
			scenario.Eventually(t, "the server to be failing", func() bool {
				giveUp(p, 4)
				return report(t, p).Upstreams[0].Servers[0].State == status.Failing
			})
		})
	}
}

func TestClientsThatWaitOnForABackend(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site+`server { listen {{listen "mirrored"}};
		location / { mirror /copy; empty_gif; } location /copy { proxy_pass http://{{.Addr}}; } }`, scenario.Listen(t, "", silent))
	for range 4 {
		scenario.Dial(t, p.AddrOf("mirrored")).Get("/").WantStatus(200) // nobody waits for its copy
		p.Dial().Send(scenario.Request("GET", "/", ""))
	}
	pause := func() { time.Sleep(100 * time.Millisecond) }
	wantCritical(t, p, `\b4 are still waiting`, pause)
	provoke(t, p, status.NoServers, "has stopped answering", pause)
}

func TestClientsThatWaitOnForSomethingElse(t *testing.T) {
	begin(t)
	nameServer, err := net.ListenPacket("udp", "127.0.0.1:0") // it never answers
	scenario.Must(t, err)
	defer func() { _ = nameServer.Close() }()
	p := scenario.Start(t, `resolver {{.}}; resolver_timeout 1h; server { listen {{listen}}; location = /status { warmline_status; }
		location /ok { empty_gif; } location / { set $to app.test; proxy_pass http://$to; } }`, nameServer.LocalAddr())
	get(p, "/ok", 100)
	for range 4 {
		p.Dial().Send(scenario.Request("GET", "/", ""))
	}
	p.Dial().Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
	wantCritical(t, p, `\b4 are still waiting`, func() { time.Sleep(100 * time.Millisecond) })
}

func TestDroppedConnectionsCount(t *testing.T) {
	begin(t)
	p := scenario.Config[struct{}]{Events: "worker_connections 8;", HTTP: `server { listen {{listen}}; return 200; }`, Alerts: true}.Start(t)
	for range 20 {
		p.Dial().Send("GET / HTTP/1.1\r\n")
	}
	scenario.Eventually(t, "the verdict", func() bool {
		out, exit := command(t, p, "status")
		return exit == 3 && strings.Contains(out, "had the connection dropped")
	})
}

func TestTheOneBadServerIsNamed(t *testing.T) {
	begin(t)
	addrs := []string{scenario.Serve(t, answerOK).Addr, scenario.Listen(t, "", always(scenario.Answer(500, "sorry"), true)).Addr}
	p := scenario.Start(t, `upstream app { server {{index . 0}} weight=9; server {{index . 1}}; }`+site, addrs)
	for range 30 {
		attempt(p, "/")
	}
	wantFirst(t, p, status.Warning, "got a 5xx", func() { attempt(p, "/") })
	provoke(t, p, status.ServerFailing, addrs[1]+` of "app" answers with errors`, func() { attempt(p, "/") })
	wantState(t, p, 0, status.Up)
	wantState(t, p, 1, status.Failing)
	wantOutput(t, p, 0, "WARNING", "status")
}

func TestASoleBackendStopsAndComesBack(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, inBatches(12))
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+site, backend)
	burst(t, p, 12)
	time.Sleep(300 * time.Millisecond) // an age at which a close could be a timeout
	backend.Stop()
	scenario.Eventually(t, "the connections to close", func() bool { return report(t, p).Upstreams[0].Idle == 0 })
	wantAllWell(t, p)

	p.Get("/").WantStatus(502)
	wantState(t, p, 0, status.Failing)
	provoke(t, p, status.NoServers, `refuses connections since \d\d:\d\d`, func() {})
	wantOutput(t, p, 3, `No server of "app"`, "status")

	scenario.ServeAt(t, backend.Addr, &http.Server{Handler: http.HandlerFunc(answerOK)})
	get(p, "/", 1)
	wantState(t, p, 0, status.Up)
	wantOutput(t, p, 0, "", "status")
}

func TestADeadMirrorIsNotCritical(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `server { listen {{listen}}; location = /status { warmline_status; }
		location /broken { return 500; }
		location / { mirror /copy; empty_gif; } location /copy { proxy_pass http://{{.}}; } }`, scenario.FreeAddr(t))
	p.Get("/broken").WantStatus(500)
	get(p, "/", 100)
	if v := provoke(t, p, status.NoServers, "have not reached clients", func() { get(p, "/", 10) }); v.Severity != status.Warning {
		t.Errorf("the severity is %s", v.Severity)
	}
}

func TestGRPCFailuresUnderStatus200Count(t *testing.T) {
	begin(t)
	var code atomic.Int32
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Grpc-Status", fmt.Sprint(code.Load()))
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	p := scenario.Start(t, `server { listen {{listen}}; location = /status { warmline_status; } location / { grpc_pass {{.Addr}}; } }`,
		scenario.ServeAt(t, "", server))
	const notFound, unavailable = 5, 14
	code.Store(notFound)
	get(p, "/", 5)
	if r := report(t, p); find(r, status.AllWell) == nil {
		t.Error(r.Text(false))
	}
	code.Store(unavailable)
	wantCritical(t, p, "got a 5xx", func() { get(p, "/", 5) })
}

func TestNotFoundsAndBrokenOffDownloadsAreWell(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/download" {
			http.NotFound(w, r)
			return
		}
		for chunk := make([]byte, 32<<10); r.Context().Err() == nil; {
			_, _ = w.Write(chunk)
		}
	})
	p := scenario.Start(t, `proxy_buffering off; upstream app { server {{.Addr}}; }`+site, backend)
	for range 12 {
		p.Get("/absent").WantStatus(404)
		p.Dial().Send("nonsense\r\n\r\n").Receive("GET").WantStatus(400)
		c := p.Dial().Send(scenario.Request("GET", "/download", ""))
		_, err := io.ReadFull(c.Conn, make([]byte, 4096))
		scenario.Must(t, err)
		c.Close()
	}
	scenario.Eventually(t, "24 requests to count as served", func() bool { return report(t, p).Clients.Outcomes.Of("served") == 24 })
	wantAllWell(t, p)
	wantOutput(t, p, 0, "served in 24 of 24", "status")
}

func TestWatchingIsNoEvidence(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.}}; }`+site, scenario.FreeAddr(t))
	report(t, p)
	if r := report(t, p); len(r.Verdicts) != 1 || r.Verdicts[0].Kind != status.NoTraffic {
		t.Error(r.Text(false))
	}
}

func TestARefusedReloadIsReportedUntilOneSucceeds(t *testing.T) {
	begin(t)
	const config = `upstream app { server {{.Addr}}; }` + site
	p := scenario.Start(t, config, scenario.Serve(t, answerOK))
	p.Rewrite(config + "mistake;")
	p.Signal(syscall.SIGHUP)
	provoke(t, p, status.ReloadRefused, `unknown directive "mistake" in .*nginx.conf:\d`, func() { get(p, "/", 1) })
	p.Reload(config)
	get(p, "/", 1)
	wantAllWell(t, p)
	if metrics := p.Get("/status").Body; !strings.Contains(metrics, "\nwarmline_refused_reloads_total 1\n") {
		t.Error(metrics)
	}
}

func TestCrashesAndALostSupervisorAreReported(t *testing.T) {
	begin(t)
	p := scenario.Config[string]{HTTP: `upstream app { server {{.}}; }` + site, Data: scenario.FreeAddr(t), Alerts: true}.Start(t)
	crash := func() {
		worker := p.Worker()
		scenario.Must(t, syscall.Kill(worker, syscall.SIGKILL))
		scenario.Eventually(t, "a new worker", func() bool { return p.Worker() != worker })
	}
	crash()
	wantOutput(t, p, 0, "It exited on signal 9", "status")
	crash()
	crash()
	wantOutput(t, p, 3, "The worker keeps crashing.", "status")
	p.Signal(syscall.SIGKILL)
	provoke(t, p, status.SupervisorGone, "Start warmline again", func() {})
}
