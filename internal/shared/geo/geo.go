// Package geo is the geo directive: a variable that depends on an address.
package geo

import (
	"net/netip"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/shared/realip"
)

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	conf.Declare(b.Schema, b.Kind.Module("geo"), []conf.Directive[struct{}]{{
		Name: "geo", In: b.Kind.Top,
		Set: conf.Each("[$address] $variable", 1, 2, func(_ *struct{}, c *conf.Call) error { return compile(b, c) }).Block(),
		Doc: "Computes a variable from the client's address, by networks or ranges.",
	}})
}

// A geo is one block, compiled.
type geo struct {
	// source is nil for the client's address.
	source    *session.Variable
	proxies   []netaddr.Network
	recursive bool
	table     table
}

// A draft is a block as it is being read.
type draft struct {
	*geo
	warnings         *conf.Errors
	ranges, volatile bool
	fallback         string
	networks         map[netip.Prefix]string
	spans            []span
}

func compile(b *block.Builder, c *conf.Call) error {
	variable, err := b.Assigned(c, c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	d := &draft{geo: new(geo), warnings: &b.Schema.Warnings, networks: map[netip.Prefix]string{}}
	if len(c.Args) == 2 {
		name, ok := strings.CutPrefix(c.Args[0], "$")
		if !ok {
			return c.Errorf(`invalid variable name "%s"`, c.Args[0])
		}
		d.source = b.Use(c.Pos, name)
	}
	for _, n := range c.Block {
		b.Schema.Errors.Add(n.Pos, d.add(n))
	}
	if !d.ranges {
		d.spans = spansOf(d.networks)
	}
	d.table = newTable(d.spans, d.fallback)
	variable.Compute(d.lookup, d.volatile)
	return nil
}

func (d *draft) add(n *conf.Node) error {
	switch bare := len(n.Args) == 0 && !n.IsBlock; {
	case bare && n.Name == "ranges":
		d.ranges = true
		if len(d.networks) > 0 {
			return n.Errorf(`the "ranges" directive must be the first directive inside "geo" block`)
		}
	case bare && n.Name == "volatile":
		d.volatile = true
	case bare && n.Name == "proxy_recursive":
		d.recursive = true
	case len(n.Args) != 1 || n.IsBlock:
		return n.Errorf("invalid number of the geo parameters").Hint("write: network value;")
	case n.Name == "proxy":
		prefix, err := d.parseNetwork(n, n.Args[0])
		d.proxies = append(d.proxies, netaddr.Network{Prefix: prefix})
		return err
	case n.Name == "default":
		d.fallback = n.Args[0]
		delete(d.networks, netip.PrefixFrom(netip.IPv4Unspecified(), 0))
		delete(d.networks, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	case d.ranges:
		return d.addRange(n)
	default:
		return d.addNetwork(n)
	}
	return nil
}

func (d *draft) parseNetwork(n *conf.Node, text string) (netip.Prefix, error) {
	network, ok := netaddr.ParseNetwork(text)
	if !ok || network.Unix {
		return netip.Prefix{}, n.Errorf(`invalid network "%s"`, text).
			Hint(`write an address or a network such as 10.0.0.0/8; ranges need "ranges;" first`)
	}
	masked := network.Prefix.Masked()
	if masked != network.Prefix {
		d.warnings.Add(n.Pos, n.Errorf("low address bits of %s are meaningless", text).Hint("write %s", masked))
	}
	return masked, nil
}

func (d *draft) addNetwork(n *conf.Node) error {
	text, deletes := subject(n)
	prefix, err := d.parseNetwork(n, text)
	switch old, known := d.networks[prefix]; {
	case err != nil:
		return err
	case deletes && !known:
		d.warnings.Add(n.Pos, n.Errorf(`no network "%s" to delete`, text))
	case !deletes && known:
		d.warnings.Add(n.Pos, n.Errorf(`duplicate network "%s", value: "%s", old value: "%s"`, text, n.Args[0], old))
	}
	d.networks[prefix] = n.Args[0]
	if deletes {
		delete(d.networks, prefix)
	}
	return nil
}

func (d *draft) addRange(n *conf.Node) error {
	text, deletes := subject(n)
	from, to, _ := strings.Cut(text, "-")
	first, _ := netaddr.ParseIP(from)
	last, _ := netaddr.ParseIP(to)
	if !first.Is4() || !last.Is4() || last.Less(first) {
		return n.Errorf(`invalid range "%s"`, text).Hint("write two IPv4 addresses, such as 10.0.0.1-10.0.0.9")
	}
	d.spans = append(d.spans, span{first: pointOf(first), last: pointOf(last), value: n.Args[0], erases: deletes})
	return nil
}

// subject returns the addresses that a line is about.
func subject(n *conf.Node) (text string, deletes bool) {
	if n.Name == "delete" {
		return n.Args[0], true
	}
	return n.Name, false
}

// nowhere stands for whatever is not an IP address.
var nowhere = netip.AddrFrom4([4]byte{255, 255, 255, 255})

func (g *geo) lookup(s *session.Session) (string, bool) {
	client := s.Remote
	if g.source != nil {
		text, _ := s.Value(g.source)
		ip, _ := netaddr.ParseIP(text)
		client = netaddr.Addr{IP: netip.AddrPortFrom(ip, 0)}
	}
	if g.proxies != nil {
		client = realip.Forwarded(client, s.Fields(), "X-Forwarded-For", g.proxies, g.recursive)
	}
	if ip := client.IP.Addr(); ip.IsValid() {
		return g.table.find(ip), true
	}
	return g.table.find(nowhere), true
}
