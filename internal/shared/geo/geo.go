// Package geo is the geo directive: a variable that depends on an address.
package geo

import (
	"net/netip"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/iptable"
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
	table     *iptable.Table
	// values has the text for each of the table's values. The first is the default.
	values []string
}

func compile(b *block.Builder, c *conf.Call) error {
	variable, err := b.Assigned(c, c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	d := newDraft(&b.Schema.Warnings)
	if len(c.Args) == 2 {
		name, ok := strings.CutPrefix(c.Args[0], "$")
		if !ok {
			return c.Errorf(`invalid variable name "%s"`, c.Args[0])
		}
		d.source = b.Use(c.Pos, name)
	}
	d.read(c.Node, &b.Schema.Errors)
	variable.ComputeConstant(d.lookup, d.volatile)
	return nil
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
	ip := client.IP.Addr()
	if !ip.IsValid() {
		ip = nowhere
	}
	return g.values[g.table.Find(ip)], true
}
