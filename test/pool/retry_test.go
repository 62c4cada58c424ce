package pool_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestGETIsRetriedWhenReusedConnectionDies(t *testing.T) {
	t.Parallel()
	origin := scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), scenario.ReadThenClose()),
		scenario.Conn(scenario.Reply(200, "second")),
	)
	client := scenario.Start(t, `
		upstream app { server {{.Addr}}; keepalive 4; }
		server { listen {{listen}}; location / { proxy_pass http://app; } }`, origin).Dial()

	client.Get("/").Want(200, "first")
	client.Get("/").Want(200, "second")
	origin.WantConnections(2)
}

// dropsSecond answers one request, and then takes one and closes. A new connection answers.
// It announces a timeout, so that a POST takes the first connection however late it comes.
func dropsSecond(t *testing.T) *scenario.Backend {
	return scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first", "Keep-Alive: timeout=60"), scenario.ReadThenClose()),
		scenario.Conn(scenario.Reply(200, "second")),
	)
}

func TestASentPOSTIsNotReplayed(t *testing.T) {
	t.Parallel()
	var p *scenario.Proxy
	scenario.Eventually(t, "a run without a stall", func() bool {
		origin := dropsSecond(t)
		p = config(origin, "", "").Start(t)
		p.Get("/").Want(200, "first")
		c := crossing{client: p.Dial()}
		c.do("POST", "order").WantStatus(502)
		origin.WantConnections(1)
		return !c.late
	})
	if scenario.Nginx == "" {
		p.WaitFor("error.log", `\[error\].*had been idle for .* not sent again.*non_idempotent`)
	}
}

func TestNonIdempotentAllowsTheReplay(t *testing.T) {
	origin := dropsSecond(t)
	p := pooled(t, origin, "", "proxy_next_upstream error non_idempotent;")
	p.Get("/").Want(200, "first")
	p.Dial().Post("/", "order").Want(200, "second")
	if body := origin.Requests()[2].Body; body != "order" {
		t.Fatalf("the replay carried %q", body)
	}
}

func TestAPOSTGoesElsewhereIfTheCloseComesFirst(t *testing.T) {
	closeNow := make(chan bool)
	// The connection counts as open until the proxy has seen the close, and closed its side.
	hangUp := func(p *scenario.Peer) bool {
		<-closeNow
		return p.CloseWrite() == nil
	}
	origin := scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), hangUp, scenario.ReadThenClose()),
		scenario.Conn(scenario.Reply(200, "second")),
	)
	c := pooled(t, origin, "", "").Dial()
	c.Get("/").Want(200, "first")
	c.Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na")
	close(closeNow)
	waitForOpen(t, origin, 0)
	c.Send("b").Receive("POST").Want(200, "second")
}

func TestTheRetryIsFreeAndHappensOnce(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "its retry may take another idle connection, and counts as a try")
	scenario.Eventually(t, "a run without a stall", func() bool {
		origin := scenario.Origin(t,
			scenario.Conn(scenario.Reply(200, ""), scenario.ReadThenClose()),
			scenario.Conn(scenario.Reply(200, ""), scenario.ReadThenClose()),
			scenario.Conn(scenario.ReadThenClose()),
		)
		c := crossing{client: config(origin, "", `proxy_next_upstream_tries 1;
			add_header Pool "$upstream_connection_reused $upstream_connection_requests $upstream_retry_reason";`).Start(t).Dial()}
		c.client.Get("/").WantHeader("Pool", "0 1 -")
		retried, failed := c.do("GET", ""), c.do("GET", "")
		if c.late {
			return false
		}
		retried.WantStatus(200).WantHeader("Pool", "0 1 stale")
		failed.WantStatus(502)
		origin.WantConnections(3)
		return true
	})
}

func TestNextUpstreamOffForbidsTheRetry(t *testing.T) {
	origin := dropsSecond(t)
	c := pooled(t, origin, "", "proxy_next_upstream off;").Dial()
	c.Get("/").Want(200, "first")
	c.Get("/").WantStatus(502)
	origin.WantConnections(1)
}

func TestTheRetryCarriesTheWholeBody(t *testing.T) {
	t.Parallel()
	echo := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	p := scenario.Start(t, `upstream app { server {{listen "nobody"}} max_fails=0; server {{.Addr}} backup; }
		server { listen {{listen}}; location / { proxy_pass http://app; }
			location /streamed { proxy_pass http://app; proxy_request_buffering off; } }`, echo)
	for _, body := range []string{"short", strings.Repeat("0123456789", 50_000)} {
		p.Dial().Post("/", body).Want(200, body)
		p.Dial().Post("/streamed", body).Want(200, body)
	}
}

func TestAStaleConnectionIsNoServerFailure(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it counts the failure")
	once := func(p *scenario.Peer) {
		scenario.Reply(200, "")(p)
		p.ReadRequest()
	}
	scenario.Eventually(t, "a run without a stall, in which six POSTs meet a stale connection", func() bool {
		c := crossing{client: scenario.Start(t, `upstream app { {{range .}}server {{.Addr}} fail_timeout=1h;{{end}} }
			server { listen {{listen}}; location / { proxy_pass http://app; } }`,
			[]*scenario.Backend{scenario.Listen(t, "", once), scenario.Listen(t, "", once)}).Dial()}
		stale := 0
		for range 4 {
			first, second := c.do("GET", ""), c.do("GET", "")
			if c.late {
				return false
			}
			first.WantStatus(200)
			second.WantStatus(200)
			for range 2 {
				if c.do("POST", "").Status == http.StatusBadGateway { // one that comes late dials instead
					stale++
				}
			}
		}
		return stale >= 6
	})
}

func TestFailuresAddUpWhileEachFollowsWithinFailTimeout(t *testing.T) {
	t.Parallel()
	flaky := scenario.Listen(t, "", func(p *scenario.Peer) {
		if r := p.ReadRequest(); r != nil && r.URL.Path != "/fail" {
			p.Send(scenario.Answer(200, "flaky", "Connection: close"))
		}
	})
	c := scenario.Start(t, `upstream app { server {{.Addr}} max_fails=3 fail_timeout=1h; server {{listen "b"}} backup; }
		server { listen {{listen}}; location / { proxy_pass http://app; } }
		server { listen {{listen "b"}}; return 200 backup; }`, flaky).Dial()
	for range 3 {
		c.Get("/").Want(200, "flaky")
		c.Get("/fail").Want(200, "backup")
	}
	c.Get("/").Want(200, "backup")
}
