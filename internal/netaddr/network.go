package netaddr

import (
	"net/netip"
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
	if strings.Contains(s, "/") {
		prefix, err := netip.ParsePrefix(s)
		return Network{Prefix: prefix}, err == nil
	}
	ip, ok := ParseIP(s)
	return Network{Prefix: netip.PrefixFrom(ip, ip.BitLen())}, ok
}

// Contains tells whether a is in the network. An IPv4-mapped address counts as IPv4.
func (n Network) Contains(a Addr) bool {
	if a.IsUnix() {
		return n.Unix
	}
	return n.Prefix.Contains(a.IP.Addr().Unmap())
}
