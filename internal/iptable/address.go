package iptable

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
)

// An address is an IP address as a number. Each family has its own type, as the large lists are of IPv4.
type address[A any] interface {
	comparable
	compare(A) int
	// next returns false after the last address.
	next() (A, bool)
}

type ipv4 uint32

func toIPv4(ip netip.Addr) ipv4 {
	b := ip.As4()
	return ipv4(binary.BigEndian.Uint32(b[:]))
}

func (a ipv4) compare(b ipv4) int { return cmp.Compare(a, b) }

func (a ipv4) next() (ipv4, bool) { return a + 1, a != math.MaxUint32 }

// fill sets the lowest count bits.
func (a ipv4) fill(count int) ipv4 { return a | (1<<count - 1) }

type ipv6 struct{ high, low uint64 }

func toIPv6(ip netip.Addr) ipv6 {
	b := ip.As16()
	return ipv6{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (a ipv6) compare(b ipv6) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

func (a ipv6) next() (ipv6, bool) {
	low, carry := bits.Add64(a.low, 1, 0)
	high, carry := bits.Add64(a.high, 0, carry)
	return ipv6{high, low}, carry == 0
}

func (a ipv6) fill(count int) ipv6 {
	return ipv6{a.high | (1<<max(count-64, 0) - 1), a.low | (1<<min(count, 64) - 1)}
}
