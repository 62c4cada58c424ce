package upstreams

import (
	"cmp"
	"errors"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/upstream/resolve"
)

type dnsSettings struct {
	resolver *resolve.Resolver
	timeout  time.Duration
}

func (s *Set) declareResolver() {
	s.dns = conf.Declare(s.b.Schema, s.b.Kind.Module("core"), []conf.Directive[dnsSettings]{{
		Name: "resolver", In: s.b.Kind.AnyLevel | s.kind.Upstream,
		Set: conf.Func("address ... [valid=time] [ipv4=on|off] [ipv6=on|off]", 1, conf.Many, s.setResolver),
		Doc: "Name servers for names from variables, and for servers with `resolve`. `valid=` replaces the TTLs.",
	}, {
		Name: "resolver_timeout", In: s.b.Kind.AnyLevel | s.kind.Upstream, Default: "30s",
		Set: conf.Duration(func(d *dnsSettings) *time.Duration { return &d.timeout }),
		Doc: "Longest wait for a name.",
	}})
}

// Resolver returns a block's resolver, which may be nil, and its resolver_timeout.
func (s *Set) Resolver(scope *conf.Scope) (*resolve.Resolver, time.Duration) {
	d := s.dns.At(scope)
	return d.resolver, d.timeout
}

func (s *Set) setResolver(d *dnsSettings, c *conf.Call) error {
	r, ipv4, ipv6 := &resolve.Resolver{}, true, true
	params := conf.Params{
		"valid=": conf.Into(&r.Valid, conf.ParseDuration),
		"ipv4=":  conf.Into(&ipv4, conf.ParseFlag),
		"ipv6=":  conf.Into(&ipv6, conf.ParseFlag),
	}
	for i, arg := range c.Args {
		if isParameter(arg) {
			if err := c.Params(c.Args[i:i+1], params); err != nil {
				return err
			}
			continue
		}
		e, err := netaddr.ParseEndpoint(arg)
		if err != nil || e.Path != "" {
			return c.Errorf(`%v in resolver "%s"`, cmp.Or(err, netaddr.ErrInvalidHost), arg).
				Hint("write an address with an optional port, IPv6 in brackets: [::1]:53")
		}
		e.Port = cmp.Or(e.Port, 53)
		addrs, ok := s.b.Resolve(e)
		if !ok {
			return c.Errorf(`host not found in resolver "%s"`, arg).Hint("write the name server's address")
		}
		for _, addr := range addrs {
			r.Servers = append(r.Servers, addr.IP)
		}
	}
	r.NoIPv4 = !ipv4
	r.NoIPv6 = !ipv6
	switch {
	case len(r.Servers) == 0:
		return c.Errorf("no name servers defined").Hint("add an address")
	case r.NoIPv4 && r.NoIPv6:
		return c.Errorf(`"ipv4" and "ipv6" cannot both be "off"`)
	}
	d.resolver = r
	return nil
}

// resolved is the memory for a session's addresses.
type resolved struct{ addrs []netaddr.Addr }

var resolveds = session.NewSlot[resolved]()

// Reset implements [session.State].
func (*resolved) Reset() {}

// addresses resolves a name from variables. It may park the session, and logs a failure.
func (d *dnsSettings) addresses(s *session.Session, e netaddr.Endpoint, cancel loop.Canceller) ([]netaddr.Addr, error) {
	if d.resolver == nil {
		s.Logf(logging.Error, "no resolver defined to resolve %s", e.Host)
		return nil, ErrUnresolved
	}
	answer := d.resolver.Cached(resolve.Name{Text: e.Host}, s.Loop.Now())
	if answer == nil {
		answer = d.await(s, e.Host, cancel)
	}
	if answer.Err == session.ErrClientGone {
		return nil, answer.Err
	} else if answer.Err != nil {
		s.Logf(logging.Error, "%s could not be resolved (%v)", e.Host, answer.Err)
		return nil, ErrUnresolved
	}
	scratch := resolveds.Get(s)
	scratch.addrs = scratch.addrs[:0]
	for _, ip := range answer.Targets[0].Addrs {
		scratch.addrs = append(scratch.addrs, addrOf(ip, e.Port))
	}
	return scratch.addrs, nil
}

func (d *dnsSettings) await(s *session.Session, host string, cancel loop.Canceller) *resolve.Answer {
	// The lookup's own end comes first, since its error says more.
	const slack = 100 * time.Millisecond
	t, deadline := s.Task, s.Loop.After(d.timeout)
	for {
		var answer *resolve.Answer
		d.resolver.Lookup(resolve.Name{Text: host}, deadline-loop.Clock(), func(a *resolve.Answer) {
			t.Loop.Post(func() {
				answer = a
				t.Wake()
			})
		})
		for answer == nil {
			if err := cancel.Cancelled(); err != nil {
				return &resolve.Answer{Err: err}
			} else if !t.Park(deadline + slack) {
				return &resolve.Answer{Err: resolve.ErrTimeout}
			}
		}
		// A lookup that it joined may have had less time.
		if !errors.Is(answer.Err, resolve.ErrTimeout) || loop.Clock()+slack >= deadline {
			return answer
		}
	}
}
