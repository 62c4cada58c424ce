package pool_test

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestAutoKeepsWhatBurstsNeed(t *testing.T) {
	scenario.Differs(t, "it keeps 32")
	backend := obliging(t, "")
	p := pooled(t, backend, "", "")
	for range 5 {
		burst(p, 100)
	}
	wantAtMost(t, "connections", int(backend.Accepted.Load()), 120)
}

func TestAWrittenSizeIsObeyedWithOneWarning(t *testing.T) {
	backend := obliging(t, "")
	p := pooled(t, backend, "keepalive 2;", "")
	for range 3 {
		burst(p, 50)
		waitForOpen(t, backend, 2)
	}
	backend.WantConnections(50 + 48 + 48)
	if scenario.Nginx == "" {
		p.WaitFor("error.log", `^[^\[]*(\[notice\][^\[]*)*\[warn\].*"keepalive 2" is too small; write "keepalive 50".*nginx.conf:\d+\n(.*\[(info|notice)\].*\n)*$`)
	}
}

func TestAutoLetsGoAfterABurst(t *testing.T) {
	scenario.Differs(t, "it has no auto")
	backend := obliging(t, "")
	p := pooled(t, backend, "", "")
	burst(p, 500)
	load := scenario.StartLoad(t, p.Addr(), 10, scenario.Getting("/?sleep=20ms"))
	scenario.Eventually(t, "the pool to shrink", func() bool { return backend.Open() <= 30 })
	load.Stop()
}

func TestSilenceLeavesMin(t *testing.T) {
	scenario.Differs(t, "it has no min and max")
	backend := obliging(t, "")
	p := pooled(t, backend, "keepalive auto min=3 max=5; keepalive_timeout 1s;", "")
	waitForOpen(t, backend, 3)
	burst(p, 20)
	scenario.Eventually(t, "max to hold", func() bool { return backend.Open() <= 5 })
	waitForOpen(t, backend, 3)
	time.Sleep(1500 * time.Millisecond) // lets keepalive_timeout pass
	waitForOpen(t, backend, 3)
}

func TestSilenceEmptiesThePool(t *testing.T) {
	backend := obliging(t, "")
	burst(pooled(t, backend, "keepalive_timeout 200ms;", ""), 20)
	waitForOpen(t, backend, 0)
}

func TestConnectionsFollowConcurrencyNotLoops(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "each of its workers has a pool")
	backend := obliging(t, "")
	c := config(backend, "", "")
	c.Main = "worker_processes 48;"
	p := c.Start(t)
	const atOnce, each = 5, 100 // enough clients to reach most loops
	var all sync.WaitGroup
	var failed atomic.Bool
	for range atOnce {
		var clients []*scenario.Client
		for range each {
			clients = append(clients, p.Dial())
		}
		all.Go(func() {
			for _, client := range clients {
				failed.CompareAndSwap(false, client.Get("/").Status != 200)
			}
		})
	}
	all.Wait()
	if failed.Load() {
		t.Fatal("a request failed")
	}
	wantAtMost(t, "connections", int(backend.Accepted.Load()), 4*atOnce)
}

func TestConnectionsAgeOutSoABackendAddedBehindARelayGetsWork(t *testing.T) {
	var toAdded atomic.Int32
	var target atomic.Pointer[scenario.Backend]
	added := scenario.Serve(t, func(http.ResponseWriter, *http.Request) { toAdded.Add(1) })
	target.Store(obliging(t, ""))
	relay := scenario.Listen(t, "", func(p *scenario.Peer) {
		behind, err := scenario.Connect(target.Load().Addr)
		if err != nil {
			return
		}
		defer behind.Close()
		go func() { _, _ = io.Copy(p.TCPConn, behind) }()
		_, _ = io.Copy(behind, p.Reader)
	})
	p := pooled(t, relay, "keepalive_time 200ms; keepalive_requests 1000000;", "")
	load := scenario.StartLoad(t, p.Addr(), 1, scenario.Getting("/?sleep=5ms"))
	scenario.Eventually(t, "a connection to age out", func() bool { return relay.Accepted.Load() >= 2 })
	target.Store(added)
	scenario.Eventually(t, "requests at the added backend", func() bool { return toAdded.Load() > 0 })
	load.Stop()
}

func TestRunningOutOfPortsBlamesNoBackend(t *testing.T) {
	scenario.Differs(t, "it answers 502 and marks the server as failed")
	backend := obliging(t, "")
	// One local port allows one connection.
	p := pooled(t, backend, `server {{listen "nobody"}} backup;`, `proxy_bind {{listen "port"}};`)
	for _, r := range p.Together(4, scenario.Getting("/?sleep=100ms")) {
		r.WantStatus(200)
	}
	p.WaitFor("error.log", `\[crit\].*Cannot assign requested address.*not the backend's fault.*ip_local_port_range`)
}

func TestIdleConnectionsGiveWayWhenDescriptorsRunOut(t *testing.T) {
	scenario.Differs(t, "it keeps them")
	for name, limit := range map[string]scenario.Config[*scenario.Backend]{
		"worker_connections":   {Events: "worker_connections 100;"},
		"worker_rlimit_nofile": {Main: "worker_rlimit_nofile 115;"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := obliging(t, "")
			c := config(backend, "keepalive 100;", "")
			c.Main = limit.Main
			c.Events = limit.Events
			p := c.Start(t)
			burst(p, 40)
			var clients []*scenario.Client
			for range 85 {
				clients = append(clients, p.Dial())
				clients[len(clients)-1].Get("/").WantStatus(200)
			}
			for _, client := range clients {
				client.Get("/").WantStatus(200)
			}
			scenario.Eventually(t, "idle connections to go", func() bool { return backend.Open() < 25 })
		})
	}
}

// pinning serves each connection with one of so many workers, until it closes.
func pinning(t *testing.T, addr string, workers int) (stop func()) {
	listener := scenario.Listener(t, addr)
	var open sync.Map
	for range workers {
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				open.Store(conn, true)
				for in := make([]byte, 1024); err == nil; {
					_, err = conn.Read(in)
					if err == nil {
						time.Sleep(2 * time.Millisecond) // the backend's work
						_, err = conn.Write([]byte(scenario.Answer(200, "")))
					}
				}
				_ = conn.Close()
			}
		}()
	}
	stop = func() {
		_ = listener.Close()
		for conn := range open.Range {
			_ = conn.(net.Conn).Close()
		}
	}
	t.Cleanup(stop)
	return stop
}

func TestConnectionsThatPinWorkersAreFreed(t *testing.T) {
	scenario.Differs(t, "requests time out")
	for name, pool := range map[string]string{"auto": "", "written": "keepalive 64;"} {
		t.Run(name, func(t *testing.T) {
			addr := scenario.FreeAddr(t)
			stop := pinning(t, addr, 4)
			p := pooled(t, &scenario.Backend{Addr: addr}, pool+"keepalive_timeout 1h; keepalive_requests 1000000;", "proxy_read_timeout 1h;")
			for range 4 {
				for _, r := range p.Together(32, scenario.Getting("/")) {
					r.WantStatus(200)
				}
			}
			// What was learned does not hold back a backend that restarts with more workers.
			stop()
			obliging(t, addr)
			burst(p, 32)
		})
	}
}

func TestMemoryReturnsAfterABurst(t *testing.T) {
	scenario.Differs(t, "it keeps its memory")
	if scenario.Race {
		t.Skip("the race detector keeps its own")
	}
	p := pooled(t, obliging(t, ""), "keepalive 8;", "")
	burst(p, 8)
	before := p.WorkerMemory("RssAnon")
	burst(p, 3000)
	grown := p.WorkerMemory("RssAnon") - before
	scenario.Eventually(t, "the memory to return", func() bool { return p.WorkerMemory("RssAnon")-before < grown/4 })
}

func TestWaitingForCapacityIsNotConnecting(t *testing.T) {
	scenario.Differs(t, "requests wait behind its idle connections")
	addr := scenario.FreeAddr(t)
	pinning(t, addr, 2)
	p := pooled(t, &scenario.Backend{Addr: addr}, "keepalive_requests 1000000;", "proxy_connect_timeout 250ms;")
	load := scenario.StartLoad(t, p.Addr(), 8, scenario.Getting("/"))
	p.WaitFor("error.log", "serves only [12] connections at a time")
	for _, r := range p.Together(500, scenario.Getting("/")) { // half a second's work
		r.WantStatus(200)
	}
	load.Stop()
}
