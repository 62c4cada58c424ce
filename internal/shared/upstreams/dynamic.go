package upstreams

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/resolve"
)

// firstAnswerWait is how long a configuration waits, before it serves, for names that have no addresses yet.
const firstAnswerWait = time.Second

// A followed is a server directive with the resolve parameter.
type followed struct {
	template balance.Server
	name     resolve.Name
	port     uint16
	// weighted tells that weight= is written, and overrides that of SRV records.
	weighted bool
	// before is how many of the block's fixed servers come first.
	before int
	known  *knownTargets
	at     conf.Pos
}

func (s *Set) follow(block *Block, f *followed, e netaddr.Endpoint, service string) {
	f.name = resolve.Name{Text: e.Host, Service: service != ""}
	f.port = e.Port
	f.before = len(block.Servers)
	if strings.Contains(service, ".") {
		f.name.Text = service + "." + e.Host
	} else if service != "" {
		f.name.Text = "_" + service + "._tcp." + e.Host
	}
	f.name.Text = strings.ToLower(f.name.Text)
	kind := "addresses "
	if f.name.Service {
		kind = "service "
	}
	key := kind + f.name.Text + " of " + block.State.Pool.Name
	f.known = engine.Keep(s.b, key, func() *knownTargets { return newKnownTargets(s.Carried, key) })
	block.followed = append(block.followed, f)
}

func (s *Set) checkResolvers() error {
	for _, block := range s.Blocks {
		if len(block.followed) > 0 && s.dns.At(block.Scope).resolver == nil {
			return block.followed[0].at.Errorf(`no resolver defined to resolve names at run time in upstream "%s"`, block.Name).
				Hint("add a resolver directive to this block or to %s", s.kind.Name)
		}
	}
	return nil
}

// startFollowing gives every block its servers, and keeps them up to date until ctx ends.
func (s *Set) startFollowing(ctx context.Context, log func() logging.ErrorLog) {
	var unknown []context.Context
	for _, block := range s.Blocks {
		block.publish()
		d := s.dns.At(block.Scope)
		for _, f := range block.followed {
			first, answered := context.WithTimeout(ctx, firstAnswerWait)
			if f.known.Load() == nil {
				unknown = append(unknown, first)
			}
			go d.resolver.Watch(ctx, f.name, d.timeout, func(answer *resolve.Answer) {
				defer answered()
				f.learn(answer, block.Name, log())
				block.publish()
			})
		}
	}
	for _, first := range unknown {
		<-first.Done()
	}
}

// learn keeps the addresses that it had wherever DNS fails. Only "not found" removes them.
func (f *followed) learn(answer *resolve.Answer, block string, log logging.ErrorLog) {
	report := func(name string, err error) (gone bool) {
		outcome := "its last addresses stay in use"
		gone = errors.Is(err, resolve.ErrNotFound)
		if gone || f.known.Load() == nil {
			outcome = "it gets no requests"
		}
		log.Printf(logging.Error, `%s could not be resolved (%v); %s in upstream "%s"`, name, err, outcome, block)
		return gone
	}
	if answer.Err != nil {
		if report(f.name.Text, answer.Err) {
			f.known.set(nil)
		}
		return
	}
	earlier, targets := f.targets(), slices.Clone(answer.Targets)
	for i := range targets {
		if t := &targets[i]; t.Err != nil && !report(t.Host, t.Err) {
			if j := slices.IndexFunc(earlier, func(e resolve.Target) bool { return e.Host == t.Host }); j >= 0 {
				t.Addrs = earlier[j].Addrs
			}
		}
	}
	f.known.set(targets)
}

func (f *followed) targets() []resolve.Target {
	if targets := f.known.Load(); targets != nil {
		return *targets
	}
	return nil
}

func (f *followed) appendServers(servers []balance.Server) []balance.Server {
	targets := f.targets()
	for _, t := range targets {
		server, port := f.template, f.port
		if f.name.Service {
			if t.Priority != targets[0].Priority && server.Backup {
				break
			}
			server.Name = netaddr.Endpoint{Host: t.Host, Port: t.Port}.String()
			port = t.Port
			server.Backup = server.Backup || t.Priority != targets[0].Priority
			if !f.weighted {
				server.Weight = max(int(t.Weight), 1)
			}
		}
		for _, ip := range t.Addrs {
			server.Addr = addrOf(ip, port)
			servers = append(servers, server)
		}
	}
	return servers
}

func addrOf(ip netip.Addr, port uint16) netaddr.Addr {
	return netaddr.Addr{IP: netip.AddrPortFrom(ip, port)}
}

// published is the list that a block's group has.
type published struct {
	sync.Mutex
	servers []balance.Server
	once    bool
}

// publish hands the group the fixed servers and those that DNS has named, in the order written.
func (b *Block) publish() {
	b.published.Lock()
	defer b.published.Unlock()
	var servers []balance.Server
	fixed := 0
	for _, f := range b.followed {
		servers = f.appendServers(append(servers, b.Servers[fixed:f.before]...))
		fixed = f.before
	}
	servers = append(servers, b.Servers[fixed:]...)
	if !b.published.once || !slices.Equal(servers, b.published.servers) {
		b.published.servers = servers
		b.published.once = true
		b.SetServers(servers)
	}
}
