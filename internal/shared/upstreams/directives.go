package upstreams

import (
	"maps"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/balance"
)

// none stands in for settings: nothing here is inherited.
type none struct{}

func (s *Set) declareDirectives() {
	// in gives a setter the block that its directive stands in.
	in := func(setter conf.Setter[Block]) conf.Setter[none] {
		return conf.Setter[none]{Form: setter.Form, Apply: func(_ *none, c *conf.Call) error {
			return setter.Apply(s.In(c.Scope), c)
		}}
	}
	method := func(m balance.Method) conf.Setter[none] {
		return in(conf.Each("", 0, 0, func(block *Block, c *conf.Call) error { return block.setMethod(c, m) }))
	}
	times := strings.Join(slices.Sorted(maps.Keys(s.milestones())), " | ")
	table := []conf.Directive[none]{{
		Name: "upstream", In: s.b.Kind.Top,
		Set: conf.Each("name", 1, 1, s.openBlock).Block(),
		Doc: "A group of servers. In `http` it has one pool of connections.",
	}, {
		Name: "server", In: s.kind.Upstream,
		Set: in(conf.Each("address [parameter ...]", 1, conf.Many, s.addServer)),
		Doc: "A backend, with `weight=`, `max_fails=`, `fail_timeout=`, `max_conns=`, `slow_start=`, `backup`, `down`, `drain`, `route=`, `resolve` and `service=`.",
	}, {
		Name: "keepalive", In: conf.Upstream,
		Set: in(conf.Func("auto [min=N] [max=N] | connections [local]", 1, 3, setKeepalive)),
		Doc: "How many idle connections are kept. The default is `auto`; see [the pool](pool.md).",
	}, {
		Name: "keepalive_timeout", In: conf.Upstream,
		Set: in(conf.Duration(func(b *Block) *time.Duration { return &b.Policy.IdleTimeout })),
		Doc: "Longest time that a pooled connection stays idle (60s).",
	}, {
		Name: "keepalive_requests", In: conf.Upstream,
		Set: in(conf.Number(func(b *Block) *int { return &b.Policy.Requests })),
		Doc: "Most requests on one pooled connection (1000).",
	}, {
		Name: "keepalive_time", In: conf.Upstream,
		Set: in(conf.Duration(func(b *Block) *time.Duration { return &b.Policy.Lifetime })),
		Doc: "Age at which a connection is no longer returned to the pool (1h), less up to a tenth.",
	}, {
		Name: "least_conn", In: s.kind.Upstream, Set: method(balance.LeastConn),
		Doc: "Chooses the server with the fewest requests for its weight.",
	}, {
		Name: "least_time", In: s.kind.Upstream,
		Set: in(conf.Each(times+" [inflight]", 1, 2, s.setLeastTime)),
		Doc: "Chooses the server with the least response time and requests for its weight.",
	}, {
		Name: "ip_hash", In: conf.Upstream, Set: method(balance.IPHash),
		Doc: "Chooses by the client's address.",
	}, {
		Name: "hash", In: s.kind.Upstream,
		Set: in(conf.Each("key [consistent]", 1, 2, s.setHash)),
		Doc: "Chooses by a key, as nginx does.",
	}, {
		Name: "random", In: s.kind.Upstream,
		Set: in(conf.Each("[two [least_conn | least_time="+strings.ReplaceAll(times, " | ", " | least_time=")+"]]", 0, 2, s.setRandom)),
		Doc: "Chooses at random, or the less busy of two drawn at random.",
	}, {
		Name: "queue", In: conf.Upstream,
		Set: in(conf.Func("number [timeout=time]", 1, 2, setQueue)),
		Doc: "Lets requests wait (60s by default) when no server is available, as under `max_conns`.",
	}, {
		Name: "ntlm", In: conf.Upstream,
		Set: in(conf.Func("", 0, 0, func(b *Block, _ *conf.Call) error { b.NTLM = true; return nil })),
		Doc: "Sends a client that began NTLM or Negotiate back to the same server. Its connection is its own in any case.",
	}, {
		Name: "zone", In: s.kind.Upstream,
		Set: in(conf.Each("name [size]", 1, 2, func(b *Block, _ *conf.Call) error { b.Copies = 1; return nil })),
		Doc: "Makes `max_conns` count for all loops together. Balancing and failures are shared in any case, and the size is unused.",
	}}
	if s.forStream() {
		table = slices.DeleteFunc(table, func(d conf.Directive[none]) bool { return d.In == conf.Upstream }) // those for HTTP alone
	}
	conf.Declare(s.b.Schema, s.kind.Module("upstream"), table)
}

func (s *Set) openBlock(_ *none, c *conf.Call) error {
	name := c.Args[0]
	if earlier := s.named(strings.ToLower(name)); earlier != nil {
		return c.Errorf(`duplicate upstream "%s"`, name).Hint("the other is at %s", earlier.Scope.Pos())
	}
	block := s.add(name, netaddr.Endpoint{Host: strings.ToLower(name)}, c.Pos)
	block.Scope = c.Enter(s.kind.Upstream)
	block.Copies = len(s.b.Runtime.Loops)
	s.byScope[block.Scope] = block
	block.Scope.Then(block.check)
	return nil
}

func (b *Block) check() error {
	at := b.Scope.Pos()
	if b.serverLine == 0 {
		return at.Errorf("no servers are inside upstream").Hint("add: server ADDRESS;")
	}
	if len(b.followed) == 0 && len(b.Servers) == b.serverLine && !slices.ContainsFunc(b.Servers, func(s balance.Server) bool { return !s.Backup }) {
		return at.Errorf(`no servers in upstream "%s"`, b.Name).Hint("at least one server must not be a backup")
	}
	return nil
}

func setKeepalive(b *Block, c *conf.Call) error {
	p := &b.Policy
	p.Where = c.String()
	if c.Args[0] == "auto" {
		err := c.Params(c.Args[1:], conf.Params{
			"min=": conf.Into(&p.Min, conf.ParseNumber),
			"max=": func(value string) bool { return conf.Into(&p.Max, conf.ParseNumber)(value) && p.Max > 0 },
		})
		if err == nil && (p.Max > 0 && p.Min > p.Max || p.Min > 1<<20) {
			return c.Errorf(`"min=%d" is too large`, p.Min).Hint("it must not exceed max=")
		}
		return err
	}
	var ok bool
	p.Size, ok = conf.ParseNumber(c.Args[0])
	if !ok {
		return c.Invalid(c.Args[0]).Hint(`write "auto", or a number of connections`)
	}
	p.Auto = false
	return c.Params(c.Args[1:], conf.Params{"local": conf.Present(&p.PerLocation)})
}

// setMethod is for a directive that names the balancing method.
func (b *Block) setMethod(c *conf.Call, m balance.Method) error {
	if b.methodName != "" {
		c.Warn(c.Errorf("load balancing method redefined").Hint("the earlier %s has no effect", b.methodName))
	}
	b.Method = m
	b.methodName = c.Name
	b.HashKey = nil
	b.Timing = balance.Timing{}
	return nil
}

func (s *Set) setHash(b *Block, c *conf.Call) error {
	consistent := false
	if err := c.Params(c.Args[1:], conf.Params{"consistent": conf.Present(&consistent)}); err != nil {
		return err
	}
	method := balance.Method(balance.Hash)
	if consistent {
		method = balance.ConsistentHash
	}
	err := b.setMethod(c, method)
	if err == nil {
		b.HashKey, err = s.b.Template(c, c.Args[0])
	}
	return err
}

func (s *Set) setRandom(b *Block, c *conf.Call) error {
	args := strings.Join(c.Args, " ")
	milestone, timed := strings.CutPrefix(args, "two least_time=")
	switch until := s.milestones()[milestone]; {
	case args == "":
		return b.setMethod(c, balance.Random)
	case args == "two" || args == "two least_conn":
		return b.setMethod(c, balance.RandomTwo)
	case timed && until != balance.Untimed:
		err := b.setMethod(c, balance.RandomTwoByTime)
		b.Timing.Until = until
		return err
	}
	return c.InvalidParameter(args)
}

func (s *Set) milestones() map[string]balance.Milestone {
	if s.forStream() {
		return map[string]balance.Milestone{"connect": balance.Header, "first_byte": balance.FirstByte, "last_byte": balance.LastByte}
	}
	return map[string]balance.Milestone{"header": balance.Header, "last_byte": balance.LastByte}
}

func (s *Set) setLeastTime(b *Block, c *conf.Call) (err error) {
	err = b.setMethod(c, balance.LeastTime)
	if err == nil {
		b.Timing.Until, err = conf.Word(c, c.Args[0], s.milestones())
	}
	if err == nil {
		err = c.Params(c.Args[1:], conf.Params{"inflight": conf.Present(&b.Timing.InFlight)})
	}
	return err
}

func setQueue(b *Block, c *conf.Call) (err error) {
	b.QueueLimit, err = c.Number(c.Args[0])
	if err != nil {
		return err
	}
	b.QueueTimeout = time.Minute
	return c.Params(c.Args[1:], conf.Params{"timeout=": conf.Into(&b.QueueTimeout, conf.ParseDuration)})
}
