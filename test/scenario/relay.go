package scenario

import (
	"net"
	"net/netip"
	"testing"
)

// RelayUDP passes datagrams between front's clients and an address, until the test ends.
// Each direction of each client gets a function from lose, which says whether to drop the next one. lose may be nil.
func RelayUDP(t testing.TB, front *net.UDPConn, to string, lose func() func() bool) {
	if lose == nil {
		lose = func() func() bool { return func() bool { return false } }
	}
	t.Cleanup(func() { _ = front.Close() })
	go relayClients(front, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to)), lose)
}

const relayBuffer = 4 << 20

func relayClients(front *net.UDPConn, to *net.UDPAddr, lose func() func() bool) {
	type path struct {
		back  *net.UDPConn
		loses func() bool
	}
	_ = front.SetReadBuffer(relayBuffer) // a smaller one only loses more
	paths := map[netip.AddrPort]path{}
	for datagram := make([]byte, 1<<16); ; {
		n, client, err := front.ReadFromUDPAddrPort(datagram)
		if err != nil {
			return
		}
		p, known := paths[client]
		if !known {
			p.back, err = net.DialUDP("udp", nil, to)
			if err != nil {
				return
			}
			defer func() { _ = p.back.Close() }()
			p.loses = lose()
			paths[client] = p
			go relayAnswers(p.back, front, client, lose())
		}
		if !p.loses() {
			_, _ = p.back.Write(datagram[:n])
		}
	}
}

func relayAnswers(back, front *net.UDPConn, client netip.AddrPort, loses func() bool) {
	_ = back.SetReadBuffer(relayBuffer) // a smaller one only loses more
	for datagram := make([]byte, 1<<16); ; {
		n, err := back.Read(datagram)
		if err != nil {
			return
		}
		if !loses() {
			_, _ = front.WriteToUDPAddrPort(datagram[:n], client)
		}
	}
}
