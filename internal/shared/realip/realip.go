// Package realip takes the client's address from a header that a trusted proxy has set.
package realip

import (
	"net/netip"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/netaddr"
	"warmline/internal/wire/header"
)

type settings struct {
	trusted   []netaddr.Network
	field     string
	recursive bool
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_realip_module", []conf.Directive[settings]{{
		Name: "set_real_ip_from", In: conf.AnyLevel,
		Set: conf.Each("address | CIDR | unix: | name", 1, 1, func(s *settings, c *conf.Call) error { return s.trust(b, c) }),
		Doc: "A proxy that is trusted to name the client.",
	}, {
		Name: "real_ip_header", In: conf.AnyLevel, Default: "X-Real-IP",
		Set: conf.String("field | proxy_protocol", func(s *settings) *string { return &s.field }),
		Doc: "Where it names the client.",
	}, {
		Name: "real_ip_recursive", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.recursive }),
		Doc: "Takes the last address that is not trusted, in place of simply the last.",
	}})
	b.Variable("realip_remote_addr", httpd.Always(func(r *httpd.Request) string { return r.HostText(r.Conn.Remote) }))
	b.Variable("realip_remote_port", httpd.Always(func(r *httpd.Request) string { return r.PortText(r.Conn.Remote) }))
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.trusted) > 0 {
			if loc.On(httpd.PreAccess, s.replaceAddress); loc.Kind == httpd.ServerLevel {
				loc.On(httpd.PostRead, s.replaceAddress)
			}
		}
		return nil
	})
}

func (s *settings) trust(b *httpd.Builder, c *conf.Call) error {
	networks, err := Networks(b, c)
	conf.Append(c, &s.trusted, networks...)
	return err
}

// Networks reads a directive's argument: an address, a CIDR block, "unix:" or a host name.
func Networks(b *httpd.Builder, c *conf.Call) (networks []netaddr.Network, err error) {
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

func (s *settings) replaceAddress(r *httpd.Request) httpd.Result {
	switch proxied := r.Conn.Proxied; {
	case r.Remote != r.Conn.Remote: // once is enough
	case s.field != "proxy_protocol":
		r.Remote = Forwarded(r.Remote, r.In, s.field, s.trusted, s.recursive)
	case proxied != nil && slices.ContainsFunc(s.trusted, func(n netaddr.Network) bool { return n.Contains(r.Remote) }):
		r.Remote = netaddr.Addr{IP: proxied.Source}
	}
	return httpd.Next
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
			if peer, list = (netaddr.Addr{IP: addr}), strings.TrimRight(list[:start], ", "); !recursive {
				return peer
			}
		}
	}
	return peer
}
