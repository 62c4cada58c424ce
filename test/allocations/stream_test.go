package allocations_test

import (
	"io"
	"math"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

// fewestInRelay is fewestAllocations for a backend that answers a message with one of the same size.
func fewestInRelay(t *testing.T, conn net.Conn, message []byte) uint64 {
	fewest, in := uint64(math.MaxUint64), make([]byte, len(message))
	var before, after runtime.MemStats
	deadline := time.Now().Add(scenario.Patience)
	scenario.Must(t, conn.SetDeadline(deadline.Add(scenario.Patience)))
	for fewest > 0 && time.Now().Before(deadline) {
		runtime.ReadMemStats(&before)
		for range batch {
			_, _ = conn.Write(message)
			_, err := io.ReadFull(conn, in)
			if err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		fewest = min(fewest, after.Mallocs-before.Mallocs)
	}
	return fewest
}

func echoTCP(t *testing.T) string {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{p}, struct{ io.Reader }{p.TCPConn}, make([]byte, 256<<10))
	}).Addr
}

func echoUDP(t *testing.T) string {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	scenario.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		room := make([]byte, 2048)
		for n, from, err := socket.ReadFromUDPAddrPort(room); err == nil; n, from, err = socket.ReadFromUDPAddrPort(room) {
			_, _ = socket.WriteToUDPAddrPort(room[:n], from)
		}
	}()
	return socket.LocalAddr().String()
}

func TestRelayingAStreamAllocatesNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	for name, c := range map[string]struct {
		server string
		size   int
	}{
		"copied":    {"listen LISTEN; proxy_pass " + echoTCP(t), 100},
		"spliced":   {"listen LISTEN; proxy_pass " + echoTCP(t), 200 << 10},
		"datagrams": {"listen LISTEN udp; proxy_timeout 1s; proxy_pass " + echoUDP(t), 100},
	} {
		t.Run(name, func(t *testing.T) {
			conn := serveMain(t, "stream { server { "+c.server+"; } }")
			if n := fewestInRelay(t, conn, []byte(strings.Repeat("x", c.size))); n != 0 {
				t.Fatalf("%d allocations in %d exchanges, want none", n, batch)
			}
		})
	}
}
