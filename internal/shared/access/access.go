// Package access is allow and deny.
package access

import (
	"net/netip"

	"warmline/internal/conf"
	"warmline/internal/iptable"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

type rule struct {
	network     netaddr.Network
	all, allows bool
}

type settings struct{ rules []rule }

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	in := b.Kind.AnyLevel | b.Kind.LimitExcept
	set := conf.List("address | CIDR | unix: | all", 1, 1, func(s *settings) *[]rule { return &s.rules }, parseRule)
	section := conf.Declare(b.Schema, b.Kind.Module("access"), []conf.Directive[settings]{
		{Name: "allow", In: in, Group: "allow", Set: set, Doc: "Lets these clients in. The first rule that matches decides."},
		{Name: "deny", In: in, Group: "allow", Set: set, Doc: "Refuses these clients, with status 403."},
	})
	// Places that inherit a list share its first rule, and so one table.
	compiled := map[*rule]*table{}
	b.EachPlace(func(place block.Place) error {
		rules := section.At(place.Block()).rules
		if len(rules) == 0 {
			return nil
		}
		if compiled[&rules[0]] == nil {
			compiled[&rules[0]] = newTable(rules)
		}
		place.AddCheck(block.Access, compiled[&rules[0]].check)
		return nil
	})
}

func parseRule(c *conf.Call) (rule, error) {
	network, ok := netaddr.ParseNetwork(c.Args[0])
	if !ok && c.Args[0] != "all" {
		return rule{}, c.InvalidParameter(c.Args[0])
	}
	if masked := network.Prefix.Masked(); masked != network.Prefix {
		c.Warn(c.Errorf("low address bits of %s are meaningless", c.Args[0]).Hint("write %s", masked))
	}
	return rule{network: network, all: !ok, allows: c.Name == "allow"}, nil
}

// The values of a table.
const (
	allowed = iptable.None + 1 + iota
	denied
)

// A table has the first rule that matches for every client.
type table struct {
	byAddress *iptable.Table
	// forUnix is for the clients that have no IP address.
	forUnix iptable.Value
}

func newTable(rules []rule) *table {
	t := new(table)
	var list iptable.List
	for _, r := range rules {
		value := denied
		if r.allows {
			value = allowed
		}
		if (r.all || r.network.Unix) && t.forUnix == iptable.None {
			t.forUnix = value
		}
		if r.all {
			list.AddNetwork(netip.PrefixFrom(netip.IPv4Unspecified(), 0), value)
			list.AddNetwork(netip.PrefixFrom(netip.IPv6Unspecified(), 0), value)
		} else if !r.network.Unix {
			list.AddNetwork(r.network.Prefix, value)
		}
	}
	t.byAddress = list.ByFirstEntry()
	return t
}

func (t *table) check(s *session.Session) block.Verdict {
	value := t.forUnix
	if ip := s.Remote.IP.Addr(); ip.IsValid() && !s.Remote.IsUnix() {
		value = t.byAddress.Find(ip)
	}
	switch value {
	case allowed:
		return block.Allow
	case denied:
		return block.Deny
	}
	return block.Undecided
}
