// Package access is allow and deny.
package access

import (
	"warmline/internal/conf"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

type rule struct {
	network     netaddr.Network
	all, allows bool
}

type rules []rule

type settings struct{ rules []rule }

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	in := b.Kind.AnyLevel | b.Kind.LimitExcept
	set := conf.List("address | CIDR | unix: | all", 1, 1, func(s *settings) *[]rule { return &s.rules }, parseRule)
	section := conf.Declare(b.Schema, b.Kind.Module("access"), []conf.Directive[settings]{
		{Name: "allow", In: in, Group: "allow", Set: set, Doc: "Lets these clients in. The first rule that matches decides."},
		{Name: "deny", In: in, Group: "allow", Set: set, Doc: "Refuses these clients, with status 403."},
	})
	b.EachPlace(func(place block.Place) error {
		if s := section.At(place.Block()); len(s.rules) > 0 {
			place.AddCheck(block.Access, rules(s.rules).check)
		}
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

func (list rules) check(s *session.Session) block.Verdict {
	for i := range list {
		switch rule := &list[i]; {
		case !rule.all && !rule.network.Contains(s.Remote):
		case rule.allows:
			return block.Allow
		default:
			return block.Deny
		}
	}
	return block.Undecided
}
