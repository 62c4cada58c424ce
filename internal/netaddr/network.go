package netaddr

import (
	"net/netip"
	"strconv"
	"strings"
)

// A Network is a set of client addresses: a CIDR block, or all Unix sockets.
type Network struct {
	Prefix netip.Prefix
	Unix   bool
}

// ParseNetwork reads an address, a CIDR block or "unix:".
func ParseNetwork(s string) (Network, bool) {
	if s == "unix:" {
		return Network{Unix: true}, true
	}
	address, length, isBlock := strings.Cut(s, "/")
	ip, ok := ParseIP(address)
	if !ok || !isBlock {
		return Network{Prefix: netip.PrefixFrom(ip, ip.BitLen())}, ok
	}
	bits, err := strconv.ParseUint(length, 10, 8)
	prefix := netip.PrefixFrom(ip, int(bits))
	return Network{Prefix: prefix}, err == nil && prefix.IsValid()
}

// Contains tells whether a is in the network. An IPv4-mapped address counts as IPv4.
func (n Network) Contains(a Addr) bool {
	if a.IsUnix() {
		return n.Unix
	}
	return n.Prefix.Contains(a.IP.Addr().Unmap())
}
