package upstreams_test

import (
	"fmt"
	"net/http"
	"testing"

	"warmline/test/scenario"
)

func TestSlowStartHoldsARecoveredServerBack(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	a := make(checkAnswers)
	backends := pair(t, a.handle)
	p := scenario.Start(t, site("server {{.a.Addr}} slow_start=100h; server {{.b.Addr}};", "health_check uri=/health interval=5ms;"), backends)
	wantShares(t, p, shares{"a": 2, "b": 2}, "/")
	a <- 500
	a <- 200
	p.WaitFor("error.log", "passes the health check")
	if got := tally(p.Dial(), 100, "/"); got["a"] > 2 {
		t.Fatalf("answers: %v, want next to none from a", got)
	}
	backends["b"].Stop()
	wantShares(t, p, shares{"a": 4}, "/")
}

func TestTheQueueServesInOrderAndIsBounded(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	arrived, finish := make(chan string), make(chan struct{})
	backend := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- r.URL.Path
		<-finish
	})
	p := scenario.Start(t, `upstream app { server {{.Addr}} max_conns=1; queue 2; }
		server { listen {{listen}}; location / { proxy_pass http://app; } location /sync { return 204; } }`, backend)
	var clients []*scenario.Client
	for i := range 3 {
		clients = append(clients, p.Dial().Send(scenario.Request("GET", fmt.Sprint("/", i), "")))
		p.Get("/sync").WantStatus(204)
	}
	p.Get("/one-too-many").WantStatus(502)
	p.WaitFor("error.log", "upstream queue is full")
	for i, c := range clients {
		if path := <-arrived; path != fmt.Sprint("/", i) {
			t.Fatalf("request %d was %s", i, path)
		}
		finish <- struct{}{}
		c.Receive("GET").WantStatus(200)
	}
}

func TestTheQueueTimesOutAndForgetsClientsThatLeft(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	silent := scenario.Origin(t, scenario.Conn())
	queue := func(timeout string) string {
		return site("server {{.Addr}} max_conns=1; queue 1 timeout="+timeout+";", "")
	}
	p := scenario.Start(t, "access_log access.log;"+queue("1h"), silent)
	p.Dial().Send(scenario.Request("GET", "/held", ""))
	scenario.Eventually(t, "the first request", func() bool { return len(silent.Requests()) == 1 })
	leaving := p.Dial().Send(scenario.Request("GET", "/left", ""))
	p.Get("/behind").WantStatus(502)
	leaving.Close()
	p.WaitFor("access.log", `/left HTTP/1.1" 499`)
	p.Reload(queue("50ms"))
	p.Get("/").WantStatus(502)
	p.WaitFor("error.log", "upstream queue timed out")
}

func TestNTLMKeepsAClientOnItsOwnConnection(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, plus)
	backends := pair(t, func(name string, w http.ResponseWriter, r *http.Request) bool {
		fmt.Fprint(w, name, " from ", r.RemoteAddr)
		return true
	})
	p := scenario.Start(t, site(both+"ntlm;", ""), backends)
	owner := p.Dial()
	own := owner.Get("/", "Authorization: NTLM TlRMTVNTUAAB").WantStatus(200).Body
	for range 3 {
		if others := tally(p.Dial(), 4, "/"); others[own] > 0 || len(others) != 2 {
			t.Fatalf("the owner has %s, and others got %v", own, others)
		}
		owner.Get("/").Want(200, own)
		owner.Post("/", "body").Want(200, own)
	}
	owner.Close()
	scenario.Eventually(t, "the owned connection to close", func() bool { return backends["a"].Closed.Load() == 1 })

	next := p.Dial()
	backends[next.Get("/", "Authorization: Negotiate YII=").WantStatus(200).Body[:1]].Stop()
	next.WantClosed()
}
