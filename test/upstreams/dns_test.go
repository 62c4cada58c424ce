package upstreams_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// A zone is dnsmasq, knowing only names under "test", with a TTL of a second.
type zone struct {
	*scenario.Process
	Addr string
	// Port is where the backends listen, each on an address of its own.
	Port string

	t     *testing.T
	hosts string
}

func startZone(t *testing.T, hosts string, options ...string) *zone {
	t.Helper()
	z := &zone{Addr: scenario.FreeAddr(t), t: t, hosts: scenario.Dir(t) + "/hosts"}
	_, z.Port, _ = net.SplitHostPort(scenario.FreeAddr(t))
	_, port, _ := net.SplitHostPort(z.Addr)
	scenario.Must(t, os.WriteFile(z.hosts, []byte(hosts+"\n"), 0o644))
	z.Process = scenario.Run(t, z.Addr, exec.Command(scenario.Need(t, "dnsmasq"), append(options,
		"--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/test/", "--local-ttl=1", "--log-queries",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--port="+port, "--addn-hosts="+z.hosts)...))
	return z
}

func (z *zone) change(hosts string) {
	scenario.Must(z.t, os.WriteFile(z.hosts, []byte(hosts+"\n"), 0o644))
	z.Signal(syscall.SIGHUP)
}

func (z *zone) queries() int { return strings.Count(z.Output(), "query[A] ") }

// backend runs a server on 127.0.0.n that answers with n.
func (z *zone) backend(n int, requests *atomic.Int64) *scenario.Backend {
	return named(z.t, fmt.Sprintf("127.0.0.%d:%s", n, z.Port), fmt.Sprint(n), func(http.ResponseWriter, *http.Request) bool {
		if requests != nil {
			requests.Add(1)
		}
		return false
	})
}

const (
	resolver  = "resolver {{.Addr}}; resolver_timeout 10s; keepalive_requests 1000000;"
	following = "zone app 1m; server app.test:{{.Port}} resolve; keepalive_requests 1000000;"
	variable  = `server { listen {{listen}}; location / { set $name app.test; proxy_pass http://$name:{{.Port}}; } }`
)

func TestAChangedRecordFailsNoRequest(t *testing.T) {
	for name, http := range map[string]string{"resolve": site(following, ""), "variable": variable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			z := startZone(t, "127.0.0.2 app.test")
			var toOld, toNew atomic.Int64
			old := z.backend(2, &toOld)
			z.backend(3, &toNew)
			p := scenario.Start(t, resolver+http, z)
			awaitShares(t, p, shares{"2": 1})
			load := scenario.StartLoad(t, p.Addr(), 2, scenario.Getting("/"))
			load.Advance(20)
			z.change("127.0.0.3 app.test")
			scenario.Eventually(t, "the new address to be used", func() bool { return toNew.Load() > 0 })
			if scenario.Nginx == "" { // nginx keeps idle connections to the old one until they time out
				scenario.Eventually(t, "the old connections to close", func() bool { return old.Open() == 0 })
			}
			load.Advance(200)
			before := toOld.Load()
			load.Advance(200)
			load.Stop()
			if toOld.Load() != before {
				t.Fatal("requests still go to the old address")
			}
		})
	}
}

func TestAddressesThatStayKeepTheirConnections(t *testing.T) {
	for name, http := range map[string]string{"resolve": site(following, ""), "variable": variable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario.Differs(t, "nginx pools nothing for names from variables, and lets idle connections linger")
			z := startZone(t, "127.0.0.2 app.test\n127.0.0.3 app.test")
			kept, removed := z.backend(2, nil), z.backend(3, nil)
			z.backend(4, nil)
			p := scenario.Start(t, resolver+http, z)
			awaitShares(t, p, shares{"2": 2, "3": 2})
			z.change("127.0.0.2 app.test\n127.0.0.4 app.test")
			awaitShares(t, p, shares{"2": 2, "4": 2})
			kept.WantConnections(1)
			scenario.Eventually(t, "the removed address's connection to close", func() bool { return removed.Open() == 0 })
		})
	}
}

func TestARemovedAddressFinishesItsRequests(t *testing.T) {
	t.Parallel()
	z, arrived, finish := startZone(t, "127.0.0.2 app.test"), make(chan struct{}), make(chan struct{})
	named(t, "127.0.0.2:"+z.Port, "2", func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-finish
		}
		return false
	})
	z.backend(3, nil)
	p := scenario.Start(t, resolver+site(following, ""), z)
	awaitShares(t, p, shares{"2": 1})
	slow := p.Dial().Send(scenario.Request("GET", "/slow", ""))
	<-arrived
	z.change("127.0.0.3 app.test")
	awaitShares(t, p, shares{"3": 2})
	close(finish)
	slow.Receive("GET").Want(200, "2")
}

func TestServersOutlastDNSAndAReloadWithoutIt(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx words the failure differently")
	z := startZone(t, "127.0.0.2 app.test")
	backend := z.backend(2, nil)
	http := "resolver {{.Addr}}; resolver_timeout 500ms;" + site(following, "")
	p := scenario.Start(t, http, z)
	awaitShares(t, p, shares{"2": 1})
	z.Kill()
	p.WaitFor("error.log", `app.test could not be resolved .*its last addresses stay in use`)
	p.Reload(http)
	p.Get("/").Want(200, "2")
	backend.WantConnections(1)
}

func TestANameThatIsGoneLosesItsServers(t *testing.T) {
	t.Parallel()
	z := startZone(t, "127.0.0.2 app.test")
	z.backend(2, nil)
	p := scenario.Start(t, "resolver {{.Addr}} valid=1s;"+site(following, ""), z)
	awaitShares(t, p, shares{"2": 1})
	z.change("")
	awaitShares(t, p, shares{"502": 1})
	z.change("127.0.0.2 app.test")
	awaitShares(t, p, shares{"2": 1})
}

func TestServiceRecordsGiveWeightsAndBackups(t *testing.T) {
	t.Parallel()
	options, backends := []string{}, map[string]*scenario.Backend{}
	for name, priorityAndWeight := range map[string]string{"a": "1,3", "b": "1,1", "spare": "2,9"} {
		backends[name] = named(t, "", name, nil)
		_, port, _ := net.SplitHostPort(backends[name].Addr)
		options = append(options, fmt.Sprintf("--srv-host=_http._tcp.app.test,node.test,%s,%s", port, priorityAndWeight))
	}
	p := scenario.Start(t, resolver+site("zone app 1m; server app.test service=http resolve;", ""), startZone(t, "127.0.0.1 node.test", options...))
	awaitShares(t, p, shares{"a": 6, "b": 2})
	backends["a"].Stop()
	backends["b"].Stop()
	wantShares(t, p, shares{"spare": 3}, "/")
}

func TestNamesFromVariables(t *testing.T) {
	t.Parallel()
	hosts := "127.0.0.2 app.test"
	for n := 100; n < 160; n++ { // more than a datagram holds
		hosts += fmt.Sprintf("\n127.0.0.%d many.test", n)
	}
	z := startZone(t, hosts, "--cname=alias.test,app.test")
	z.backend(2, nil)
	p := scenario.Start(t, `resolver {{.Addr}} valid=1h;
		server {
			listen {{listen}};
			location / { proxy_pass http://$arg_name:{{.Port}}; add_header X-Tried $upstream_addr always; }
		}`, z)
	for _, r := range p.Together(20, scenario.Getting("/?name=App.Test")) {
		r.Want(200, "2")
	}
	if n := z.queries(); n != 1 {
		t.Fatalf("%d queries for one name", n)
	}
	p.Get("/?name=alias.test").Want(200, "2")
	p.Get("/?name=missing.test").WantStatus(502)
	p.WaitFor("error.log", `missing.test could not be resolved \(3: Host not found\)`)
	if tried := p.Get("/?name=many.test").WantStatus(502).Header.Get("X-Tried"); strings.Count(tried, "127.0.0.1") != 60 {
		t.Fatalf("want all 60 addresses tried: %s", tried)
	}
}
