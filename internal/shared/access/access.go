// Package access is allow and deny.
package access

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
)

type rule struct {
	network     netaddr.Network
	all, allows bool
}

type settings struct{ rules []rule }

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	const in = conf.AnyLevel | conf.LimitExcept
	set := conf.List("address | CIDR | unix: | all", 1, 1, func(s *settings) *[]rule { return &s.rules }, parseRule)
	section := conf.Declare(b.Schema, "ngx_http_access_module", []conf.Directive[settings]{
		{Name: "allow", In: in, Group: "allow", Set: set, Doc: "Lets these clients in. The first rule that matches decides."},
		{Name: "deny", In: in, Group: "allow", Set: set, Doc: "Answers these clients with 403."},
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.rules) > 0 {
			loc.On(httpd.Access, s.check)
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

func (s *settings) check(r *httpd.Request) httpd.Result {
	for i := range s.rules {
		switch rule := &s.rules[i]; {
		case !rule.all && !rule.network.Contains(r.Remote):
		case rule.allows:
			return httpd.Allow
		default:
			if !r.Core().SatisfyAny {
				r.Logf(logging.Error, "access forbidden by rule")
			}
			return httpd.StatusForbidden
		}
	}
	return httpd.Next
}
