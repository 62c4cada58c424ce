package upstreams_test

import (
	"net/http"
	"sync"
	"testing"

	"warmline/test/scenario"
)

func TestAStatusThatIsPassedOnIsNoFailure(t *testing.T) {
	for name, c := range map[string]struct{ second, location, method string }{
		"the last server": {"", "", "GET"},
		"a backup":        {"backup", "", "GET"},
		"one try":         {"", "proxy_next_upstream_tries 1;", "GET"},
		"a POST":          {"", "", "POST"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backends := pair(t, func(_ string, w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/busy" {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return true
			})
			client := scenario.Start(t, site("server {{.a.Addr}}; server {{.b.Addr}} "+c.second+";",
				"proxy_next_upstream error http_503;"+c.location), backends).Dial()
			client.Do(c.method, "/busy", "").WantStatus(503)
			if name == "one try" || name == "a POST" {
				client.Do(c.method, "/busy", "").WantStatus(503) // from the other server
			}
			for range 4 {
				client.Get("/").WantStatus(200)
			}
		})
	}
}

func TestMaxConnsCountsForEachLoopWithoutAZone(t *testing.T) {
	scenario.Differs(t, "which of its workers gets a client is chance")
	for zone, allowed := range map[string]int{"": 6, "zone app 64k;": 2} {
		t.Run(zone, func(t *testing.T) {
			t.Parallel()
			var arrived sync.WaitGroup
			arrived.Add(allowed)
			backend := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/held" {
					arrived.Done()
					<-r.Context().Done()
				}
			})
			p := scenario.Config[*scenario.Backend]{Main: "worker_processes 3;", Data: backend,
				HTTP: site("server {{.Addr}} max_conns=2;"+zone, "")}.Start(t)
			for range allowed {
				p.Dial().Send(scenario.Request("GET", "/held", ""))
			}
			arrived.Wait()
			p.Get("/").WantStatus(502)
		})
	}
}
