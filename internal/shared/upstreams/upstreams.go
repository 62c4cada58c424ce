// Package upstreams is the upstream block, as the configuration and the relays
// see it. It turns the directives, and the addresses that *_pass directives
// name, into groups of servers, and [Attempts] takes a session through them.
//
// It knows no protocol. Choosing among a group's servers is left to package
// balance, connections to package pool, and DNS to package resolve.
package upstreams

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"warmline/internal/carry"
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
)

// A Block is an upstream block, or the group made for an address written in a *_pass directive.
type Block struct {
	balance.Group
	// Scope is nil for a group without a block.
	Scope *conf.Scope
	// Servers leaves out those that follow DNS, which [balance.Group.Members] has.
	Servers []balance.Server
	Policy  pool.Policy
	// HashKey is the argument of the hash directive, or nil.
	HashKey *session.Template
	// NTLM sends a client that has authenticated a connection back to its server.
	NTLM bool
	// Route, if set, returns the route of the server that a session is bound to, or "". It needs Routed.
	Route func(*session.Session) string

	observers  []Observer
	followed   []*followed
	published  published
	methodName string
	serverLine int // how many server directives there were, valid or not
}

// Target returns the block as the destination of a session.
func (b *Block) Target() Target { return Target{Group: &b.Group, Block: b} }

// Written tells an upstream block from the group that was made for an address.
func (b *Block) Written() bool { return b.Scope != nil }

// MethodName returns the directive that chose the balancing method, or "" for round robin.
func (b *Block) MethodName() string { return b.methodName }

// Observe has the attempts at the block's servers watched. Call it while the configuration loads.
func (b *Block) Observe(o Observer) { b.observers = append(b.observers, o) }

// A Set is the groups of one configuration.
type Set struct {
	// Blocks lists the groups in the order they were first named.
	Blocks []*Block
	AdHoc  *balance.AdHoc
	// Carried, if set before the load, keeps addresses and drains for the next worker.
	Carried *carry.Store

	b       *block.Builder
	kind    block.Kind
	pools   *pool.Manager
	byScope map[*conf.Scope]*Block
	byName  map[netaddr.Endpoint]*Block
	dns     *conf.Section[dnsSettings]
	// fromVariables has the settings for the groups of AdHoc.
	fromVariables Block
}

// keptPools is what all configurations share.
type keptPools struct {
	pools *pool.Manager
	adHoc *balance.AdHoc
}

func (*keptPools) Close() {}

func newKeptPools(rt *engine.Runtime, kind block.Kind) *keptPools {
	if kind == block.HTTP {
		pools := pool.NewManager(rt.Loops, rt.ErrorLog)
		return &keptPools{pools, balance.NewAdHoc(pools, len(rt.Loops))}
	}
	pools := pool.NewSessionManager(rt.Loops, rt.ErrorLog)
	adHoc := balance.NewAdHoc(pools, len(rt.Loops))
	adHoc.Pool.Name = streamPrefix + adHoc.Pool.Name
	adHoc.Pool.SetPolicy(pool.Policy{Sessions: true})
	return &keptPools{pools, adHoc}
}

// streamPrefix tells the stream block's pools from those of HTTP, whose upstreams may have the same names.
const streamPrefix = "stream/"

// Declare adds the module to a load.
func Declare(b *block.Builder) *Set {
	rt := b.Runtime
	kept := engine.Keep(b, b.Kind.Name, func() *keptPools { return newKeptPools(rt, b.Kind) })
	s := &Set{b: b, kind: b.Kind, pools: kept.pools, AdHoc: kept.adHoc,
		byScope: map[*conf.Scope]*Block{}, byName: map[netaddr.Endpoint]*Block{}}
	s.declareDirectives()
	s.declareResolver()
	life, stop := context.WithCancel(context.Background())
	b.Finish(func() error {
		s.b = nil
		return s.checkResolvers()
	})
	b.OnStart(func() {
		for _, block := range s.Blocks {
			block.State.Pool.SetPolicy(block.Policy)
			block.State.Reloaded()
		}
		s.AdHoc.Pool.Reloaded()
		s.pools.ReadPortRules()
		s.startFollowing(life, rt.ErrorLog)
	})
	b.OnReplace(func() {
		stop()
		for _, block := range s.Blocks {
			block.Stop()
		}
	})
	return s
}

// Observe has every attempt watched, wherever it goes. Call it before the configuration is finished.
func (s *Set) Observe(o Observer) {
	s.fromVariables.Observe(o)
	s.b.Finish(func() error {
		for _, each := range s.Blocks {
			each.Observe(o)
		}
		return nil
	})
}

// NewPool returns a pool for connections that are no block's, such as those of health checks.
func (s *Set) NewPool(name string) *pool.Pool { return s.pools.NewPool(name) }

// In returns the block that a directive in the upstream context stands in.
func (s *Set) In(scope *conf.Scope) *Block { return s.byScope[scope] }

func (s *Set) forStream() bool { return s.kind == block.Stream }

func (s *Set) add(name string, key netaddr.Endpoint, at conf.Pos) *Block {
	block := &Block{Policy: pool.DefaultPolicy()}
	poolName := name
	if s.forStream() {
		block.Policy = pool.Policy{Sessions: true}
		poolName = streamPrefix + name
	}
	block.Name = name
	block.Policy.Where = at.String()
	block.State = engine.Keep(s.b, s.b.Kind.Name+" "+name, func() *balance.State {
		return balance.NewState(s.pools.NewPool(poolName))
	})
	s.byName[key] = block
	s.Blocks = append(s.Blocks, block)
	return block
}

// named returns the upstream block with a name in lower case, or nil.
func (s *Set) named(name string) *Block { return s.byName[netaddr.Endpoint{Host: name}] }

// Find returns the group for the address of a *_pass directive. defaultPort is
// 0 for a protocol that has none. Call it once all directives are read.
func (s *Set) Find(at conf.Pos, address string, defaultPort uint16) (*Block, error) {
	e, err := netaddr.ParseEndpoint(address)
	if err != nil {
		return nil, at.Errorf(`%v in upstream "%s"`, err, address).Hint("write host:port, unix:path or an upstream's name")
	}
	e.Host = strings.ToLower(e.Host)
	if block := s.named(e.Host); block != nil {
		if e.Port != 0 {
			return nil, at.Errorf(`upstream "%s" may not have port %d`, block.Name, e.Port).
				Hint("ports belong to the block's server directives")
		}
		return block, nil
	}
	if e.Path == "" {
		e.Port = cmp.Or(e.Port, defaultPort)
		if e.Port == 0 {
			return nil, s.suggest(at.Errorf(`no port in upstream "%s"`, address).Hint("write %s:PORT", address), e.Host)
		}
	}
	if block := s.byName[e]; block != nil {
		return block, nil
	}
	addrs, ok := s.b.Resolve(e)
	if !ok {
		return nil, s.suggest(hostNotFound(at, address), e.Host)
	}
	block := s.add(e.String(), e, at)
	block.Policy.Implicit = true
	for _, addr := range addrs {
		block.Servers = append(block.Servers, balance.DefaultServer(address, addr))
	}
	return block, nil
}

func hostNotFound(at conf.Pos, address string) *conf.Error {
	return at.Errorf(`host not found in upstream "%s"`, address).Hint("the name must resolve when the configuration loads")
}

func (s *Set) suggest(e *conf.Error, name string) *conf.Error {
	near := conf.Closest(name, func(yield func(string) bool) {
		for _, block := range s.Blocks {
			if block.Written() && !yield(block.Name) {
				return
			}
		}
	})
	if near != "" {
		return e.Hint(`did you mean the upstream "%s"?`, near)
	}
	return e
}

// Errors of [Set.Locate].
var (
	ErrNoPort     = errors.New("no port")
	ErrUnresolved = errors.New("could not be resolved")
)

// Locate is Find for an address from variables. scope has the resolver to use.
func (s *Set) Locate(sess *session.Session, scope *conf.Scope, address string, defaultPort uint16, cancel loop.Canceller) (Target, error) {
	e, err := netaddr.ParseEndpoint(address)
	if err != nil {
		return Target{}, err
	}
	e.Host = sess.Arena.Lower(e.Host)
	var block *Block
	if e.Port == 0 { // with a port it is a host, even if a block has its name
		block = s.named(e.Host)
	}
	if e.Path == "" && block == nil {
		e.Port = cmp.Or(e.Port, defaultPort)
		if e.Port == 0 {
			return Target{}, ErrNoPort
		}
	}
	block = cmp.Or(block, s.byName[e])
	if block != nil {
		return block.Target(), nil
	}
	if addr, ok := e.Literal(); ok {
		return Target{s.AdHoc.Group(sess.Loop, address, []netaddr.Addr{addr}), &s.fromVariables}, nil
	}
	addrs, err := s.dns.At(scope).addresses(sess, e, cancel)
	if err != nil {
		return Target{}, err
	}
	name := sess.Arena.Join(e.Host, ":", sess.Arena.Int(int64(e.Port)))
	return Target{s.AdHoc.Group(sess.Loop, name, addrs), &s.fromVariables}, nil
}
