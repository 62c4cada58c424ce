package loop

import (
	"net"
	"net/netip"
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
