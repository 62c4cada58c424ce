// Package upstreams is the upstream block and its directives. It turns them,
// and the addresses that *_pass directives name, into [upstream.Group]s.
package upstreams

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"warmline/internal/carry"
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/upstream"
	"warmline/internal/upstream/pool"
)

// Module is the name under which nginx's manual lists the directives.
const Module = "ngx_http_upstream_module"

// A Block is an upstream block, or the group made for an address written in a *_pass directive.
type Block struct {
	upstream.Group
	// Scope is nil for a group without a block.
	Scope *conf.Scope
	// Servers leaves out those that follow DNS, which [upstream.Group.Members] has.
	Servers []upstream.Server
	Policy  pool.Policy
	// HashKey is the argument of the hash directive, or nil.
	HashKey *session.Template
	// NTLM sends a client that has authenticated a connection back to its server.
	NTLM bool
	// Sticky is nil without the sticky directive.
	Sticky Sticky

	followed   []*followed
	published  published
	methodName string
	serverLine int // how many server directives there were, valid or not
}

// A Set is the groups of one configuration.
type Set struct {
	// Blocks lists the groups in the order they were first named.
	Blocks []*Block
	AdHoc  *upstream.AdHoc
	// Carried, if set before the load, keeps addresses and drains for the next worker.
	Carried *carry.Store

	b           *httpd.Builder
	pools       *pool.Manager
	byScope     map[*conf.Scope]*Block
	byName      map[netaddr.Endpoint]*Block
	dns         *conf.Section[dnsSettings]
	stickyZones map[string]*Block
}

type shared struct {
	pools *pool.Manager
	adHoc *upstream.AdHoc
}

func (*shared) Close() {}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) *Set {
	rt := b.Runtime
	kept := engine.Keep(b, "upstream pools", func() *shared {
		pools := pool.NewManager(rt.Loops, rt.ErrorLog)
		return &shared{pools, upstream.NewAdHoc(pools, len(rt.Loops))}
	})
	s := &Set{b: b, pools: kept.pools, AdHoc: kept.adHoc,
		byScope: map[*conf.Scope]*Block{}, byName: map[netaddr.Endpoint]*Block{}, stickyZones: map[string]*Block{}}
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

// In returns the block that a directive in the upstream context stands in.
func (s *Set) In(scope *conf.Scope) *Block { return s.byScope[scope] }

func (s *Set) add(name string, key netaddr.Endpoint, at conf.Pos) *Block {
	block := &Block{Policy: pool.DefaultPolicy()}
	block.Name, block.Policy.Where = name, at.String()
	block.State = engine.Keep(s.b, "upstream "+name, func() *upstream.State {
		return upstream.NewState(s.pools.NewPool(name))
	})
	s.byName[key], s.Blocks = block, append(s.Blocks, block)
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
		block.Servers = append(block.Servers, upstream.DefaultServer(address, addr))
	}
	return block, nil
}

func hostNotFound(at conf.Pos, address string) *conf.Error {
	return at.Errorf(`host not found in upstream "%s"`, address).Hint("the name must resolve when the configuration loads")
}

func (s *Set) suggest(e *conf.Error, name string) *conf.Error {
	near := conf.Closest(name, func(yield func(string) bool) {
		for _, block := range s.Blocks {
			if block.Scope != nil && !yield(block.Name) {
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

// Locate is Find for an address from variables. The block is nil unless the configuration names the address.
func (s *Set) Locate(r *httpd.Request, address string, defaultPort uint16, cancel loop.Canceller) (*upstream.Group, *Block, error) {
	e, err := netaddr.ParseEndpoint(address)
	if err != nil {
		return nil, nil, err
	}
	e.Host = r.Arena.Lower(e.Host)
	var block *Block
	if e.Port == 0 { // with a port it is a host, even if a block has its name
		block = s.named(e.Host)
	}
	if e.Path == "" && block == nil {
		e.Port = cmp.Or(e.Port, defaultPort)
		if e.Port == 0 {
			return nil, nil, ErrNoPort
		}
	}
	block = cmp.Or(block, s.byName[e])
	if block != nil {
		return &block.Group, block, nil
	}
	if addr, ok := e.Literal(); ok {
		return s.AdHoc.Group(r.Loop, address, []netaddr.Addr{addr}), nil, nil
	}
	addrs, err := s.resolve(r, e, cancel)
	if err != nil {
		return nil, nil, err
	}
	return s.AdHoc.Group(r.Loop, r.Arena.Join(e.Host, ":", r.Arena.Int(int64(e.Port))), addrs), nil, nil
}
