package steer

import (
	"bytes"
	"net"
	"testing"
	"time"

	"golang.org/x/net/ipv4"

	"warmline/test/scenario"
)

// openTwo returns two workers' views of one socket, and a client of it.
func openTwo(t *testing.T) (first, second *Conn, client net.Conn) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	scenario.Must(t, err)
	defer func() { _ = socket.Close() }()
	raw, err := socket.SyscallConn()
	scenario.Must(t, err)
	open := func() (c *Conn) {
		scenario.Must(t, raw.Control(func(fd uintptr) { c, err = Open(int(fd)) }))
		scenario.Must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		watchdog := time.AfterFunc(scenario.Patience, func() { _ = c.Close() })
		t.Cleanup(func() { watchdog.Stop() })
		return c
	}
	client, err = net.Dial("udp", socket.LocalAddr().String())
	scenario.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return open(), open(), client
}

func read(t *testing.T, c *Conn) (packet []byte, from net.Addr) {
	batch := []ipv4.Message{{Buffers: [][]byte{make([]byte, 1500)}, OOB: make([]byte, 128)}}
	_, err := c.ReadBatch(batch, 0)
	scenario.Must(t, err)
	return batch[0].Buffers[0][:batch[0].N], batch[0].Addr
}

func TestPacketsReachTheWorkerThatShouldHaveThem(t *testing.T) {
	old, successor, client := openTwo(t)
	short := func(id [IDSize]byte) []byte { return append([]byte{0x40}, id[:]...) }
	initial := func(id [IDSize]byte) []byte { return append([]byte{0xc0, 0, 0, 0, 1, IDSize}, id[:]...) }
	want := func(name string, packet []byte, kept, passed bool) {
		t.Helper()
		_, _ = client.Write(packet)
		if got, _ := read(t, old); bytes.Equal(got, packet) != kept {
			t.Errorf("%s: the worker that read it has %x", name, got)
		}
		if !passed {
			return
		}
		if got, from := read(t, successor); !bytes.Equal(got, packet) || from.String() != client.LocalAddr().String() {
			t.Errorf("%s: the other worker has %x from %v", name, got, from)
		}
	}
	want("its own", short(old.NewID()), true, false)
	want("a new client", initial([IDSize]byte{99}), true, false)
	want("the other's", short(successor.NewID()), false, true)
	old.Leave()
	want("its own, while leaving", short(old.NewID()), true, false)
	want("a new client, while leaving", initial([IDSize]byte{99}), false, true)
	want("one that may follow a Retry", initial(old.NewID()), true, true)
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte("\xc0\x00\x00\x00\x01\x0c\x01\x00\x00\x00randomid"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		if place, known := new(Conn).ownerOf(packet); known && place > noPlace {
			t.Errorf("place %d", place)
		}
		parseMessage(packet)
		sent := &ipv4.Message{Buffers: [][]byte{packet}, N: len(packet), Addr: &net.UDPAddr{IP: net.IPv6loopback, Port: 7}}
		if got, ok := parseMessage(appendMessage(nil, sent)); !ok || !bytes.Equal(got.data, packet) || got.from.String() != "[::1]:7" {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}
