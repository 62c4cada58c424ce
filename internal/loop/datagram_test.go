package loop

import (
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

// The socket only claims to be on a wildcard address, so that the test stays on loopback.
func TestAReplyComesFromTheAddressInItsRoute(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	loopback := netip.MustParseAddr("127.0.0.1")
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|socketFlags, 0)
	check(err)
	defer closeFD(fd)
	check(unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1))
	check(unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback.As4()}))
	client, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback.AsSlice()})
	check(err)
	defer func() { _ = client.Close() }()
	_, err = client.WriteToUDPAddrPort([]byte("ping"), BoundAddr(fd).IP)
	check(err)

	room, wildcard := make([]byte, 16), netaddr.Addr{IP: netip.MustParseAddrPort("0.0.0.0:1")}
	n, route, err := ReceiveFrom(fd, wildcard, room)
	for err == ErrAgain {
		time.Sleep(time.Millisecond)
		n, route, err = ReceiveFrom(fd, wildcard, room)
	}
	if err != nil || string(room[:n]) != "ping" || route.Local != loopback || route.Remote.String() != client.LocalAddr().String() {
		t.Fatalf("%q by %v, %v", room[:n], route, err)
	}
	route.Local = netip.MustParseAddr("127.0.0.2")
	check(SendBack(fd, []byte("pong"), &route))
	_, from, err := client.ReadFromUDPAddrPort(room)
	if err != nil || from.Addr().Unmap() != route.Local {
		t.Errorf("the reply came from %v, %v", from, err)
	}
}

func TestADatagramThatOneLoopLeavesUnreadWakesTheOther(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4)) // as in the worker: a waiting loop keeps its processor
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|socketFlags, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer closeFD(fd)
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	var listeners [2]Conn
	woken := make(chan struct{}, len(listeners))
	for i := range listeners {
		l, c := startLoop(t), &listeners[i]
		l.Call(func() {
			l.beginWindow(busy) // only a thread that waits in the kernel can take an event from the others
			l.waiter.windowStart = l.After(time.Hour)
			err = c.ListenForDatagrams(l, fd, HandlerFunc(func() {
				c.Close()
				woken <- struct{}{}
			}))
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(2 * time.Millisecond) // lets both loops fall asleep, on an idle machine
	if err := unix.Sendto(fd, []byte("ping"), 0, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(BoundAddr(fd).IP.Port())}); err != nil {
		t.Fatal(err)
	}
	for range listeners {
		select {
		case <-woken:
		case <-time.After(30 * time.Second):
			t.Fatal("a loop has not heard of the datagram")
		}
	}
}
