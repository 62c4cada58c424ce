package pool_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestAddressesPoolWithoutAnUpstreamBlock(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it pools only in an upstream block")
	backend := obliging(t, "")
	c := scenario.Start(t, `server { listen {{listen}};
		location /bare { proxy_pass http://{{.Addr}}; }
		location /variable { set $to {{.Addr}}; proxy_pass http://$to; }
		location /off { proxy_pass http://{{.Addr}}; proxy_next_upstream off; } }`, backend).Dial()
	for _, target := range []string{"/bare", "/variable", "/off"} {
		before, most := int(backend.Accepted.Load()), 1
		for range 5 {
			c.Get(target).WantStatus(200)
		}
		if target == "/off" {
			backend.WantConnections(before + 5)
		} else {
			wantAtMost(t, "new connections", int(backend.Accepted.Load())-before, most)
		}
	}
}

func TestWhatEndsAConnection(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	for name, c := range map[string]struct {
		upstream, location, method, body, answer string
		// connections is for six requests.
		connections int
		differs     bool
	}{
		"nothing":               {answer: ok, connections: 1},
		"keepalive 0":           {upstream: "keepalive 0;", answer: ok, connections: 6},
		"keepalive_requests":    {upstream: "keepalive_requests 2;", answer: ok, connections: 3},
		"Connection: close":     {answer: scenario.Answer(200, "ok", "Connection: close"), connections: 6},
		"HTTP/1.0":              {answer: "HTTP/1.0" + ok[8:], connections: 6},
		"HTTP/1.0 keep-alive":   {answer: "HTTP/1.0 200 OK\r\nConnection: keep-alive" + ok[15:], connections: 1, differs: true},
		"the announced max":     {answer: scenario.Answer(200, "ok", "Keep-Alive: timeout=60, max=3"), connections: 2, differs: true},
		"a GET with a body":     {body: "unread", answer: ok, connections: 6, differs: true},
		"bytes past a length":   {answer: ok + "1234567", connections: 6},
		"bytes past the chunks": {answer: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\nx", connections: 6},
		"bytes after a 204":     {answer: "HTTP/1.1 204 No Content\r\n\r\n" + ok, connections: 6, differs: true},
		"bytes after a HEAD":    {method: "HEAD", answer: ok, connections: 6, differs: true},
		"bytes after length 0":  {answer: scenario.Answer(200, "") + ok, connections: 6},
	} {
		t.Run(name, func(t *testing.T) {
			if c.differs {
				scenario.Differs(t, "it decides otherwise")
			}
			backend := scenario.Listen(t, "", func(p *scenario.Peer) {
				for scenario.ReplyRaw(c.answer)(p) {
				}
			})
			client := pooled(t, backend, c.upstream, c.location).Dial()
			if c.method == "" {
				c.method = "GET"
			}
			first := client.Do(c.method, "/", c.body)
			if first.Status/100 != 2 || len(first.Body) > 2 {
				t.Fatalf("got %d %q", first.Status, first.Body)
			}
			for range 5 {
				client.Do(c.method, "/", c.body).Want(first.Status, first.Body)
			}
			backend.WantConnections(c.connections)
		})
	}
}

func TestExcessBytesAreLoggedWithTheirServer(t *testing.T) {
	origin := scenario.Origin(t, scenario.Conn(scenario.ReplyRaw(scenario.Answer(200, "ok")+"1234567")))
	p := pooled(t, origin, "", "")
	p.Get("/").Want(200, "ok")
	p.WaitFor("error.log", `\[warn\].*upstream sent more data.*`+origin.Addr)
}

func TestWhatCrossesARequestReachesNobody(t *testing.T) {
	scenario.Differs(t, "it relays them")
	for name, stray := range map[string]string{"408": scenario.Answer(408, "timed out"), "a late body": "someone else's secret\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var second *scenario.Response
			scenario.Eventually(t, "a run without a stall", func() bool {
				p := config(scenario.Origin(t,
					scenario.Conn(scenario.Reply(200, "first"), scenario.ReplyRaw(stray)),
					scenario.Conn(scenario.Reply(200, "second")),
				), "", "").Start(t)
				p.Get("/").Want(200, "first")
				c := crossing{client: p.Dial()}
				second = c.do("GET", "")
				return !c.late
			})
			second.Want(200, "second")
		})
	}
}

func TestBytesWhileIdleDropTheConnection(t *testing.T) {
	idle := make(chan bool)
	origin := scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), func(p *scenario.Peer) bool { return <-idle && p.Send(scenario.Answer(200, "stray")) }),
		scenario.Conn(scenario.Reply(200, "second")),
	)
	p := pooled(t, origin, "", "")
	p.Get("/").Want(200, "first")
	idle <- true
	waitForOpen(t, origin, 0)
	p.Get("/").Want(200, "second")
}

func TestALengthBesideChunksIsRefusedWithAHint(t *testing.T) {
	origin := scenario.Origin(t, scenario.Conn(scenario.ReplyRaw(scenario.Answer(200, "0\r\n\r\n", "Transfer-Encoding: chunked"))))
	p := pooled(t, origin, "", "")
	p.Get("/").WantStatus(502)
	if scenario.Nginx == "" {
		p.WaitFor("error.log", "at the same time.*proxy_http_version 1.0")
	}
}

func TestASlowRequestCostsNoOtherClientItsAuthentication(t *testing.T) {
	scenario.Differs(t, "it lends the connection to anyone")
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(time.Second) // long enough to look like a wait for a worker
		}
		_, _ = fmt.Fprint(w, r.RemoteAddr)
	})
	p := pooled(t, backend, "", "")
	idle, busy := p.Dial(), p.Dial()
	idlesOwn, busysOwn := idle.Get("/", "Authorization: NTLM a").Body, busy.Get("/", "Authorization: NTLM b").Body
	slow := p.Dial().Send(scenario.Request("GET", "/slow", ""))
	for range 10 {
		time.Sleep(100 * time.Millisecond) // spreads these over the slow request
		busy.Get("/").Want(200, busysOwn)
	}
	slow.Receive("GET").WantStatus(200)
	idle.Get("/").Want(200, idlesOwn)
}

func TestAnAuthenticatedConnectionIsItsClientsAlone(t *testing.T) {
	scenario.Differs(t, "it lends the connection to anyone")
	for _, scheme := range []string{"NTLM", "Negotiate"} {
		t.Run(scheme, func(t *testing.T) {
			backend := scenario.Listen(t, "", func(p *scenario.Peer) {
				user := "nobody"
				for r := p.ReadRequest(); r != nil; r = p.ReadRequest() {
					_, _ = fmt.Sscanf(r.Header.Get("Authorization"), scheme+" %s", &user)
					p.Send(scenario.Answer(http.StatusOK, user))
				}
			})
			p := pooled(t, backend, "", "")
			alice, bob, guest := p.Dial(), p.Dial(), p.Dial()
			alice.Get("/", "Authorization: "+scheme+" alice").Want(200, "alice")
			bob.Get("/", "Authorization: "+scheme+" bob").Want(200, "bob")
			for range 2 {
				guest.Get("/").Want(200, "nobody")
				alice.Get("/").Want(200, "alice")
				bob.Get("/").Want(200, "bob")
			}
			alice.Close()
			waitForOpen(t, backend, 2)
			backend.Stop()
			bob.WantClosed()
		})
	}
}
