package pool_test

import (
	"fmt"
	"testing"

	"warmline/test/scenario"
)

// bare runs one backend behind a proxy_pass that names its address.
func bare(t *testing.T, backend *scenario.Backend, location string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return scenario.Start(t, `server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; `+location+` } }`, backend)
}

// numbering answers each request with the number of its connection, in a field.
func numbering(t *testing.T) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		for scenario.Reply(200, "", fmt.Sprint("Number: ", p.Number))(p) {
		}
	})
}

func TestWithoutABlockOnlyPlainRequestsReuse(t *testing.T) {
	scenario.Differs(t, "no request does")
	backend := numbering(t)
	c := bare(t, backend, "").Dial()
	c.Get("/").WantHeader("Number", "0")
	c.Do("OPTIONS", "/", "").WantHeader("Number", "0")
	for _, request := range [][2]string{{"POST", "body"}, {"POST", ""}, {"PUT", "body"}, {"DELETE", ""}, {"HEAD", ""}, {"GET", "body"}, {"OPTIONS", "body"}} {
		// If the new connection's answer is late, the pool closes the kept one, in case that holds the only worker.
		scenario.Eventually(t, "the kept connection to outlast "+request[0], func() bool {
			kept := c.Get("/").Header.Get("Number")
			next := fmt.Sprint(backend.Accepted.Load())
			c.Do(request[0], "/", request[1]).WantHeader("Number", next)
			after := c.Get("/").Header.Get("Number")
			if after == next {
				t.Fatalf("the connection of %s was kept", request[0])
			}
			return after == kept
		})
		waitForOpen(t, backend, 1)
	}
}

func TestWithoutABlockWhatIsSentDecides(t *testing.T) {
	for _, directive := range []string{"proxy_method DELETE;", "proxy_set_body text;"} {
		t.Run(directive, func(t *testing.T) {
			c := bare(t, numbering(t), directive).Dial()
			c.Get("/").WantHeader("Number", "0")
			c.Get("/").WantHeader("Number", "1")
		})
	}
}

func TestWithoutABlockExtraBytesEndReuse(t *testing.T) {
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		for r := p.ReadRequest(); r != nil; r = p.ReadRequest() {
			p.Send(scenario.Answer(200, fmt.Sprint(p.Number)) + r.URL.RawQuery)
		}
	})
	c := bare(t, backend, "").Dial()
	c.Get("/?extra").Want(200, "0")
	c.Get("/").Want(200, "1")
	c.Get("/").Want(200, "2")
}

func TestWithoutABlockNothingIsKeptToABackendAtItsCapacity(t *testing.T) {
	scenario.Differs(t, "it keeps nothing anyway")
	addr := scenario.FreeAddr(t)
	pinning(t, addr, 2)
	p := bare(t, &scenario.Backend{Addr: addr}, "add_header Reused $upstream_connection_reused;")
	load := scenario.StartLoad(t, p.Addr(), 8, scenario.Getting("/"))
	p.WaitFor("error.log", "serves only [12] connections at a time")
	load.Stop()
	c := p.Dial()
	for range 3 {
		c.Get("/").WantStatus(200).WantHeader("Reused", "0")
	}
}
