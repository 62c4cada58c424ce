package overload_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warmline/test/scenario"
)

const site = `
	upstream app { server {{.Addr}}; keepalive 16; }
	server {
		listen {{listen}};
		http2 on;
		location / { proxy_pass http://app; proxy_set_header Upgrade $http_upgrade; }
		location /bare { proxy_pass http://{{.Addr}}; }
		location /guarded { auth_request /; proxy_pass http://app; }
		location /local { return 200 ok; }
	}`

var narrow = config{Events: "worker_connections 32;", HTTP: site, Alerts: true}

func start(t *testing.T, c config, backend *scenario.Backend) *scenario.Proxy {
	t.Parallel()
	c.Data = backend
	return c.Start(t)
}

// Each client comes back until it has had several answers. None may get an error from a healthy backend.
func TestEveryoneInACrowdIsServed(t *testing.T) {
	scenario.Differs(t, "nginx takes clients in, and then fails them")
	t.Parallel()
	fewDescriptors := config{Main: "worker_rlimit_nofile 64;", HTTP: site, Alerts: true}
	twoLoops := narrow
	twoLoops.Main = "worker_processes 2;"
	for name, c := range map[string]struct {
		config
		method, path string
	}{
		"pooled": {narrow, "GET", "/"}, "unpooled": {narrow, "POST", "/bare"}, "subrequests": {narrow, "GET", "/guarded"},
		"descriptors": {fewDescriptors, "GET", "/"}, "two loops": {twoLoops, "GET", "/"},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, c.config, scenario.Serve(t, answerOK))
			deadline := time.Now().Add(scenario.Patience)
			var crowd sync.WaitGroup
			for range 100 {
				crowd.Go(func() {
					for answers := 0; answers < 3; answers += askUntilClosed(t, p, c.method, c.path) {
						if time.Now().After(deadline) {
							t.Error("a client was never served")
							return
						}
					}
				})
			}
			crowd.Wait()
		})
	}
}

func askUntilClosed(t *testing.T, p *scenario.Proxy, method, path string) (answers int) {
	conn, err := scenario.Connect(p.Addr())
	if err != nil {
		return 0
	}
	c := scenario.Over(t, conn)
	defer c.Close()
	for ; answers < 3; answers++ {
		if r := c.Do(method, path, ""); r.Err != nil {
			break
		} else if r.Status != http.StatusOK {
			t.Errorf("a client that was taken in got %d", r.Status)
		}
	}
	return answers
}

func TestClientsWhoFillEveryPlaceCanStillFinish(t *testing.T) {
	scenario.Differs(t, "nginx keeps no place for backends")
	p := start(t, narrow, scenario.Serve(t, answerOK))
	var clients []*scenario.Client
	for range 40 {
		clients = append(clients, p.Dial().Send("GET / HTTP/1.1\r\nHost: a\r\n"))
	}
	p.WaitFor("error.log", `\[alert\].* 32 worker_connections are not enough`)
	for _, c := range clients[:20] {
		c.Send("\r\n").Receive("GET").Want(200, "ok")
	}
}

func TestTunnelsBeyondTheLimitAreRefused(t *testing.T) {
	scenario.Differs(t, "nginx takes clients in, and then fails them")
	p := start(t, narrow, scenario.Listen(t, "", func(peer *scenario.Peer) {
		peer.ReadRequest()
		peer.Send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")
		_, _ = peer.Reader.WriteTo(peer.TCPConn)
	}))
	var tunnels []*scenario.Client
	for {
		c := p.Dial()
		r := c.Get("/", "Upgrade: echo", "Connection: upgrade")
		if r.Err != nil {
			break
		}
		r.WantStatus(101)
		tunnels = append(tunnels, c)
	}
	if len(tunnels) != 15 {
		t.Fatalf("%d tunnels beside the listener in 32 places, want 15", len(tunnels))
	}
	for _, c := range tunnels {
		if line, err := c.Send("ping\n").Reader.ReadString('\n'); line != "ping\n" {
			t.Fatalf("a tunnel gave %q, %v", line, err)
		}
	}
}

func TestMoreStreamsThanPlacesAreAllServed(t *testing.T) {
	scenario.Differs(t, "nginx fails the streams that find no place")
	c := dialHTTP2(t, start(t, narrow, scenario.Serve(t, answerOK)).Addr())
	for i := range uint32(100) {
		c.request(2*i+1, "GET", "/")
	}
	c.wantAnswers(100)
}

func TestIdleClientsMayHaveThePlacesOfBackends(t *testing.T) {
	scenario.Differs(t, "nginx closes idle clients before the places run out")
	p := start(t, narrow, scenario.Serve(t, answerOK))
	var clients []*scenario.Client
	for range 31 {
		c := p.Dial()
		c.Get("/local").Want(200, "ok")
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.Get("/local").Want(200, "ok")
	}
	p.Get("/").Want(200, "ok")
}

func TestServerWithoutBackendsGivesEveryPlaceToClients(t *testing.T) {
	p := start(t, config{Events: narrow.Events, HTTP: `server { listen {{listen}}; return 200 ok; }`}, nil)
	scenario.Differs(t, "nginx keeps places for itself")
	var clients []*scenario.Client
	for range 31 {
		clients = append(clients, p.Dial().Send("GET / HTTP/1.1\r\nHost: a\r\n"))
	}
	for i := range clients {
		clients[len(clients)-1-i].Send("\r\n").Receive("GET").Want(200, "ok")
	}
}

func TestRequestsOfClientsWhoLeftTheQueueAreDropped(t *testing.T) {
	scenario.Differs(t, "nginx may pass such a request on")
	var mu sync.Mutex
	var seen []string
	var kept atomic.Bool
	p := start(t, config{HTTP: `
		upstream app { server {{.Addr}}; keepalive 16; }
		server {
			listen {{listen}};
			http2 on;
			access_log access.log;
			location / { proxy_pass http://app; }
			location /local { return 200 ok; }
			location /kept { proxy_pass http://app; proxy_ignore_client_abort on; }
		}`}, scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.URL.Path)
		kept.CompareAndSwap(false, r.URL.Path == "/kept")
		answerOK(w, r)
	}))
	known, multiplexed := p.Dial(), dialHTTP2(t, p.Addr())
	known.Get("/").Want(200, "ok")

	worker := p.Worker()
	suspend(t, worker)
	leaving := []*scenario.Client{
		known.Send(scenario.Request("GET", "/left", "")),
		p.Dial().Send(scenario.Request("POST", "/left", "data")),
		p.Dial().Send(scenario.Request("GET", "/kept", "")),
	}
	multiplexed.request(1, "GET", "/left")
	scenario.Must(t, multiplexed.WriteRSTStream(1, 0))
	time.Sleep(100 * time.Millisecond) // it is having waited that tells them from a client with no more to say
	for _, c := range leaving {
		// A process that another test is starting may hold a copy of the socket, and so delay a mere close.
		scenario.Must(t, c.Conn.(*net.TCPConn).CloseWrite())
		c.Close()
	}
	terse := p.Dial().Send(scenario.Request("GET", "/local", ""))
	scenario.Must(t, terse.Conn.(*net.TCPConn).CloseWrite())
	scenario.Must(t, syscall.Kill(worker, syscall.SIGCONT))

	terse.Receive("GET").Want(200, "ok")
	p.WaitFor("access.log", `(?s)/left HTTP/1.1" 499.*/left HTTP/1.1" 499`)
	scenario.Eventually(t, "the request whose client does not matter", kept.Load)
	mu.Lock()
	defer mu.Unlock()
	if all := strings.Join(seen, " "); strings.Contains(all, "/left") {
		t.Errorf("the backend got %s", all)
	}
}

// suspend returns once every thread of a process has stopped, which is some time after the signal.
func suspend(t *testing.T, pid int) {
	t.Helper()
	scenario.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	scenario.Eventually(t, "the process to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, _ := os.ReadFile(path)
			return !strings.Contains(string(status), "T (stopped)")
		})
	})
}
