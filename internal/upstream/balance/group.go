// Package balance chooses the server for a request, and keeps track of which ones fail.
//
// A [Group] is an upstream block of one configuration. What it knows of its
// servers lives in a [State], which outlives reloads and is shared by all loops
// without locks. Connections are left to package pool, and the directives to package upstreams.
package balance

import (
	"crypto/md5"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/netaddr"
	"warmline/internal/upstream/pool"
)

// A Server is one address of a server directive.
type Server struct {
	// Name is the directive's argument, which may stand for several addresses.
	Name                       string
	Addr                       netaddr.Addr
	Weight, MaxFails, MaxConns int
	FailTimeout, SlowStart     time.Duration
	Backup, Down               bool
	// Route names the server for sticky sessions. In a Routed group it defaults to a hash of the address.
	Route string
	// Draining leaves the server only the requests that are bound to its route.
	Draining bool
}

// DefaultServer returns a server without parameters.
func DefaultServer(name string, addr netaddr.Addr) Server {
	return Server{Name: name, Addr: addr, Weight: 1, MaxFails: 1, FailTimeout: 10 * time.Second}
}

// A State is the part of an upstream block that survives reloads.
type State struct {
	Pool *pool.Pool

	turns [2]atomic.Uint64 // of the round robin: primary and backup servers
	queue queue

	mu    sync.Mutex
	peers map[peerKey]*Peer
}

// A peerKey tells apart servers that are listed twice.
type peerKey struct {
	addr       netaddr.Addr
	occurrence int
}

// NewState returns the state for a block.
func NewState(p *pool.Pool) *State { return &State{Pool: p, peers: map[peerKey]*Peer{}} }

// Close does nothing: a group lets go of its peers in [Group.Stop].
func (s *State) Close() {}

// Reloaded forgets the servers' failures, as nginx's new workers have none, and tells the pool.
func (s *State) Reloaded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		p.fails.Store(0)
	}
	s.Pool.Reloaded()
}

func (s *State) acquire(key peerKey) *Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.peers[key]
	if p == nil {
		p = &Peer{Dest: s.Pool.Dest(key.addr), Label: key.addr.String(), key: key}
		s.peers[key] = p
	}
	p.users++
	return p
}

func (s *State) release(p *Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.users--
	if p.users == 0 {
		delete(s.peers, p.key)
		p.Dest.Release()
	}
}

// A Group is a set of servers and the way to choose among them.
type Group struct {
	Name  string
	State *State
	// Method builds the balancer for a list of servers. nil is round robin.
	Method Method
	// QueueLimit requests may wait up to QueueTimeout when no server is available.
	QueueLimit   int
	QueueTimeout time.Duration
	// Routed tells that requests may be bound to servers.
	Routed bool
	// Copies is how many of nginx's workers would each count max_conns for themselves. 0 is as 1.
	Copies int
	Timing Timing
	// OnMembers are given each new list of members before any request is. They must not call the group.
	OnMembers []func([]*Member)

	memberList atomic.Pointer[memberList]

	mu      sync.Mutex
	stopped bool
	warm    *prewarmKind
}

type prewarmKind struct {
	key       pool.Key
	handshake pool.Handshaker
}

// A memberList is a group's servers at one time. It does not change.
type memberList struct {
	members []*Member
	tiers   []tier // the primary servers, then any backups
	// tries is how many of the members are neither down nor draining.
	tries int
}

type tier struct {
	Balancer
	byRoute map[string][]*Member
}

// Members returns the current servers. Any goroutine may call it.
func (g *Group) Members() []*Member {
	if r := g.memberList.Load(); r != nil {
		return r.members
	}
	return nil
}

// SetServers replaces the servers. Those that stay keep their connections and
// their record; requests to the others finish. Any goroutine may call it.
func (g *Group) SetServers(servers []Server) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return
	}
	r := &memberList{}
	var tiers [2][]*Member
	seen := map[netaddr.Addr]int{}
	for i, s := range servers {
		m := &Member{Server: s, Peer: g.State.acquire(peerKey{s.Addr, seen[s.Addr]}), index: i, group: g, lone: len(servers) == 1}
		seen[s.Addr]++
		m.MaxConns *= max(g.Copies, 1)
		if g.Routed && m.Route == "" {
			m.Route = fmt.Sprintf("%x", md5.Sum([]byte(m.Label))) // as in nginx, so that a switch keeps sessions
		}
		r.members = append(r.members, m)
		if !s.Down && !s.Draining {
			r.tries++
		}
		if s.Backup {
			tiers[1] = append(tiers[1], m)
		} else {
			tiers[0] = append(tiers[0], m)
		}
	}
	for i, members := range tiers {
		if len(members) > 0 {
			r.tiers = append(r.tiers, g.newTier(newRotation(members, &g.State.turns[i])))
		}
	}
	for _, notify := range g.OnMembers {
		notify(r.members)
	}
	g.releaseAll(g.memberList.Swap(r))
	g.divideMin()
}

func (g *Group) newTier(rotation *Rotation) tier {
	t := tier{Balancer: rotation}
	if g.Method != nil {
		t.Balancer = g.Method(rotation)
	}
	if g.Routed {
		t.byRoute = map[string][]*Member{}
		for _, m := range rotation.Members {
			t.byRoute[m.Route] = append(t.byRoute[m.Route], m)
		}
	}
	return t
}

func (g *Group) releaseAll(r *memberList) {
	if r != nil {
		for _, m := range r.members {
			g.State.release(m.Peer)
		}
	}
}

// Stop lets go of the servers, once a newer group has taken those that it wants.
func (g *Group) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.stopped {
		g.stopped = true
		g.releaseAll(g.memberList.Load())
	}
}

// WarmWith says what kind of connection min= opens. The first caller decides, before SetServers.
func (g *Group) WarmWith(key pool.Key, handshake pool.Handshaker) {
	if g.warm == nil {
		g.warm = &prewarmKind{key, handshake}
	}
}

// divideMin divides min= evenly among the primary servers.
func (g *Group) divideMin() {
	shares := map[*pool.Dest]int{}
	var active []*Member
	for _, m := range g.Members() {
		shares[m.Dest] = 0
		if !m.Down && !m.Backup && !m.Draining {
			active = append(active, m)
		}
	}
	warm := prewarmKind{}
	if g.warm != nil && len(active) > 0 {
		warm = *g.warm
		for i := range g.State.Pool.Policy().Min {
			shares[active[i%len(active)].Dest]++
		}
	}
	for dest, n := range shares {
		dest.KeepWarm(n, warm.key, warm.handshake)
	}
}
