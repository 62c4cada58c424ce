// How the servers of an upstream are found, checked and chosen.
package upstreams_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// named runs a server at addr, or anywhere if that is "", that answers with its name unless handle takes the request.
func named(t *testing.T, addr, name string, handle func(http.ResponseWriter, *http.Request) bool) *scenario.Backend {
	t.Helper()
	return scenario.ServeAt(t, addr, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle == nil || !handle(w, r) {
			fmt.Fprint(w, name)
		}
	})})
}

// pair runs the servers a and b, which a configuration knows as {{.a.Addr}} and {{.b.Addr}}.
func pair(t *testing.T, handle func(name string, w http.ResponseWriter, r *http.Request) bool) map[string]*scenario.Backend {
	backends := map[string]*scenario.Backend{}
	for _, name := range []string{"a", "b"} {
		backends[name] = named(t, "", name, func(w http.ResponseWriter, r *http.Request) bool { return handle != nil && handle(name, w, r) })
	}
	return backends
}

// site is an http block with one upstream and one location.
func site(upstream, location string) string {
	return `upstream app { ` + upstream + ` } server { listen {{listen}}; location / { proxy_pass http://app; ` + location + ` } }`
}

const both = "server {{.a.Addr}}; server {{.b.Addr}};"

// A shares counts answers by their body, or by their status if that is not 200.
type shares map[string]int

func tally(c *scenario.Client, n int, target string, fields ...string) shares {
	counts := shares{}
	for range n {
		if r := c.Get(target, fields...); r.Status == 200 {
			counts[r.Body]++
		} else {
			counts[fmt.Sprint(r.Status)]++
		}
	}
	return counts
}

func (want shares) total() (n int) {
	for _, count := range want {
		n += count
	}
	return n
}

func wantShares(t *testing.T, p *scenario.Proxy, want shares, target string, fields ...string) {
	t.Helper()
	if got := tally(p.Dial(), want.total(), target, fields...); !maps.Equal(got, want) {
		t.Fatalf("answers to %s %v: %v, want %v", target, fields, got, want)
	}
}

func awaitShares(t *testing.T, p *scenario.Proxy, want shares) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprint("the shares ", want), func() bool {
		c := p.Dial()
		defer c.Close()
		return maps.Equal(tally(c, want.total(), "/"), want)
	})
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "some of the directives are NGINX Plus's")
	const one = "server 127.0.0.1:1;"
	for http, want := range map[string]string{
		site("server app.test resolve;", ""):                         `no resolver defined to resolve names at run time in upstream "app"`,
		site("server app.test service=http;", ""):                    `requires "resolve" parameter`,
		site("server app.test:80 service=http resolve;", ""):         "may not have port",
		site(one, "resolver valid=1s;"):                              "no name servers defined",
		site(one, "resolver 127.0.0.1 ipv4=off ipv6=off;"):           `cannot both be "off"`,
		site(one+"sticky cookie id samesite=maybe;", ""):             `invalid parameter "samesite=maybe"`,
		site(one+"sticky learn zone=z:1m lookup=$arg_a;", ""):        `needs "create", "lookup" and "zone"`,
		site(one+"least_time soon;", ""):                             `invalid value "soon"`,
		site(one, "health_check match=none;"):                        `match "none" not found`,
		site(one, "health_check interval=0;"):                        `invalid parameter "interval=0"`,
		site(one, "health_check uri=/../x;"):                         `invalid parameter "uri=/../x"`,
		"server { listen {{listen}}; location / { health_check; } }": "health check requires an upstream",
		"match m { status 2xx; }":                                    `invalid status "2xx"`,
		"match m { body = x; }":                                      `invalid "body" test`,
		"match m { require $unknown; }":                              `unknown "unknown" variable`,
	} {
		out, err := scenario.Config[struct{}]{HTTP: http}.Write(t).Command("-t").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || !strings.Contains(string(out), "nginx.conf:") {
			t.Errorf("%s\ngave: %s\nwant: %s", http, out, want)
		}
	}
}
