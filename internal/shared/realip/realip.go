// Package realip takes the client's address from a header that a trusted proxy has set.
package realip

import (
	"net/netip"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/wire/header"
)

type settings struct {
	trusted []netaddr.Network
	// field is "" in the stream block.
	field     string
	recursive bool
}

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	table := []conf.Directive[settings]{{
		Name: "set_real_ip_from", In: b.Kind.AnyLevel,
		Set: conf.Each("address | CIDR | unix: | name", 1, 1, func(s *settings, c *conf.Call) error { return s.trust(b, c) }),
		Doc: "A proxy that is trusted to name the client.",
	}, {
		Name: "real_ip_header", In: b.Kind.AnyLevel, Default: "X-Real-IP",
		Set: conf.String("field | proxy_protocol", func(s *settings) *string { return &s.field }),
		Doc: "Where it names the client.",
	}, {
		Name: "real_ip_recursive", In: b.Kind.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.recursive }),
		Doc: "Takes the last address that is not trusted, in place of simply the last.",
	}}
	if b.Kind == block.Stream {
		table = table[:1] // it has only the PROXY header
	}
	section := conf.Declare(b.Schema, b.Kind.Module("realip"), table)
	b.Variable("realip_remote_addr", session.Always(func(s *session.Session) string { return s.HostText(s.Client.Remote) }))
	b.Variable("realip_remote_port", session.Always(func(s *session.Session) string { return s.PortText(s.Client.Remote) }))
	b.EachPlace(func(place block.Place) error {
		if s := section.At(place.Block()); len(s.trusted) > 0 {
			place.AddCheck(block.Accepted, s.replaceAddress)
			place.AddCheck(block.PreAccess, s.replaceAddress)
		}
		return nil
	})
}

func (set *settings) trust(b *block.Builder, c *conf.Call) error {
	networks, err := Networks(b, c)
	conf.Append(c, &set.trusted, networks...)
	return err
}

// Networks reads a directive's argument: an address, a CIDR block, "unix:" or a host name.
func Networks(b *block.Builder, c *conf.Call) (networks []netaddr.Network, err error) {
	if network, ok := netaddr.ParseNetwork(c.Args[0]); ok {
		return []netaddr.Network{network}, nil
	}
	addrs, ok := b.Resolve(netaddr.Endpoint{Host: c.Args[0]})
	if !ok {
		return nil, c.Errorf(`host not found in %s "%s"`, c.Name, c.Args[0])
	}
	for _, addr := range addrs {
		networks = append(networks, netaddr.Network{Prefix: netip.PrefixFrom(addr.IP.Addr(), addr.IP.Addr().BitLen())})
	}
	return networks, nil
}

func (set *settings) replaceAddress(s *session.Session) block.Verdict {
	switch proxied := s.Client.Proxied; {
	case s.Remote != s.Client.Remote: // once is enough
	case set.field != "" && set.field != "proxy_protocol":
		s.SetRemote(Forwarded(s.Remote, s.Fields(), set.field, set.trusted, set.recursive))
	case proxied != nil && slices.ContainsFunc(set.trusted, func(n netaddr.Network) bool { return n.Contains(s.Remote) }):
		s.SetRemote(netaddr.Addr{IP: proxied.Source})
	}
	return block.Undecided
}

// Forwarded walks the addresses in the fields with a name from last to first,
// for as long as the one before was trusted, or for one step unless recursive.
func Forwarded(peer netaddr.Addr, fields header.List, name string, trusted []netaddr.Network, recursive bool) netaddr.Addr {
	for _, f := range slices.Backward(fields) {
		if !header.EqualFold(f.Name, name) {
			continue
		}
		for list := strings.Trim(f.Value, ", "); list != ""; {
			start := strings.LastIndexAny(list, ", ") + 1
			addr, ok := netaddr.ParseIPPort(list[start:])
			if !ok || !slices.ContainsFunc(trusted, func(n netaddr.Network) bool { return n.Contains(peer) }) {
				return peer
			}
			peer = (netaddr.Addr{IP: addr})
			list = strings.TrimRight(list[:start], ", ")
			if !recursive {
				return peer
			}
		}
	}
	return peer
}
