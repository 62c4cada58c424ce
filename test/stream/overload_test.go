package stream_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

var full = flag.Bool("full", false, "run the overload scenarios at the sizes that docs/stream.md reports")

func sized(small, large int) int {
	if *full {
		return large
	}
	return small
}

func startLimited(t *testing.T, connections int, stream string) *scenario.Proxy {
	return scenario.Config[struct{}]{
		Main:   module() + fmt.Sprintf("worker_processes 1; worker_rlimit_nofile %d; stream { error_log stream.log; %s }", connections+connections/4+100, stream),
		Events: fmt.Sprintf("worker_connections %d;", connections), Alerts: true,
	}.Start(t)
}

// wantGrowth fails if the worker's memory has ever been more than so much above what it was before.
func wantGrowth(t *testing.T, p *scenario.Proxy, before, most int) {
	t.Helper()
	grown := p.WorkerMemory("VmHWM") - before
	t.Logf("the worker grew by %.1f MB, from %.1f MB", float64(grown)/1e6, float64(before)/1e6)
	if grown > most && !scenario.Race && scenario.Nginx == "" {
		t.Errorf("that is more than %d MB", most/1e6)
	}
}

func TestClientsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	scenario.Differs(t, "nginx lets in clients for whose backends it has no room")
	places, clients := sized(32, 1024), sized(200, 4000)
	p := startLimited(t, places, `server { listen {{listen}} backlog=4096; proxy_pass `+echo(t, "").Addr+`; }`)
	before := p.WorkerMemory("VmRSS")
	var served atomic.Int32
	var all sync.WaitGroup
	for range clients {
		c := p.Dial()
		all.Go(func() {
			defer c.Close()
			_, _ = c.Write([]byte("x"))
			if _, err := io.ReadFull(c.Patiently(c.Conn), make([]byte, 1)); err == nil {
				served.Add(1)
				time.Sleep(time.Duration(sized(5, 100)) * time.Millisecond) // so that sessions overlap
			}
		})
	}
	all.Wait()
	t.Logf("%d of %d clients were served", served.Load(), clients)
	// On a slow machine some wait too long, and are refused. None that was let in may go without its backend.
	if log := p.File("stream.log"); log != "" || int(served.Load()) < places/3 {
		t.Errorf("the log says:\n%s", log)
	}
	expect(t, p.Dial().Send("after"), "after")
	wantGrowth(t, p, before, 30e6)
}

func TestABackendThatStopsReadingCostsLittleMemory(t *testing.T) {
	sessions := sized(8, 200)
	stuck := scenario.Listen(t, "", func(*scenario.Peer) { <-t.Context().Done() })
	p := startLimited(t, 1024, `server { listen {{listen}}; proxy_pass `+stuck.Addr+`; }
		server { listen {{listen "well"}}; proxy_pass `+echo(t, "hi").Addr+`; }`)
	before := p.WorkerMemory("VmRSS")
	var all sync.WaitGroup
	chunk := make([]byte, 256<<10)
	for range sessions {
		conn := p.Dial().Conn
		all.Go(func() {
			for n := 1; n > 0; { // until nothing more is taken
				_ = conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
				n, _ = conn.Write(chunk)
			}
		})
	}
	all.Wait()
	expect(t, scenario.Dial(t, p.AddrOf("well")), "hi")
	wantGrowth(t, p, before, 6e6+sessions*100e3)
}

func TestAFloodFromManySourcesLeavesRoomForOthers(t *testing.T) {
	scenario.Differs(t, "nginx keeps each of those sessions until proxy_timeout")
	sources := sized(3000, 100_000)
	backend := udpBackend(t, func(datagram string, from net.Addr) []string {
		if datagram == "flood" {
			return nil
		}
		return []string{from.String()}
	})
	p := startLimited(t, sized(128, 4096), `server { listen {{listen}} udp; proxy_pass `+backend+`; }
		server { listen {{listen}}; proxy_pass `+echo(t, "hi").Addr+`; }`)
	regular := dialUDP(t, p.Addr())
	session := ask(t, regular, "?")
	before := p.WorkerMemory("VmRSS")
	to, _ := net.ResolveUDPAddr("udp", p.Addr())
	for i := range sources {
		// Asking now and then also keeps the kernel from dropping the flood.
		if i%50 == 0 && ask(t, regular, "?") != session {
			t.Fatal("the regular client has lost its session")
		}
		source, err := net.DialUDP("udp", &net.UDPAddr{IP: net.IPv4(127, byte(1+i>>16), byte(i>>8), byte(i))}, to)
		scenario.Must(t, err)
		_, _ = source.Write([]byte("flood"))
		_ = source.Close()
	}
	wantGrowth(t, p, before, 40e6)
	late := dialUDP(t, p.Addr())
	scenario.Eventually(t, "room for a new client", func() bool {
		_, _ = late.Write([]byte("?"))
		_ = late.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, err := late.Read(make([]byte, 64))
		return err == nil
	})
	scenario.Eventually(t, "room for a TCP client", func() bool {
		c := p.Dial()
		defer c.Close()
		_, err := c.Patiently(c.Conn).Read(make([]byte, 1))
		return err == nil
	})
}

func TestQuietSessionsHoldNoBuffer(t *testing.T) {
	sessions := sized(800, 8000) // four descriptors each: two here, and two in the worker
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		_, _ = io.CopyN(struct{ io.Writer }{p}, p.Reader, 1024)
		_, _ = p.Reader.ReadByte()
	})
	p := startLimited(t, 2*sessions+100, `server { listen {{listen}}; proxy_pass `+backend.Addr+`; }`)
	before := p.WorkerMemory("VmRSS")
	text := string(make([]byte, 1024))
	for range sessions {
		expect(t, p.Dial().Send(text), text)
	}
	wantGrowth(t, p, before, 3e6+sessions*3000)
}
