// Package pool keeps connections to backends for reuse.
//
// A [Pool] belongs to an upstream block, and has a [Dest] for each address in
// it. Idle connections belong to one loop; Get takes the one used last, so that
// the surplus ages out, and borrows from another loop before it dials. What is
// learned about an address (how long it keeps idle connections, how many
// it serves at once) is shared by every block that names it.
//
// Where nginx would keep nothing, the pool is [Policy.Implicit]. quirks.go has
// what is learned of backends that make reuse unsafe.
//
// The decisions are plain functions of counters and a clock, in demand.go,
// ages.go and capacity.go. A peer may still close an idle connection at any
// moment; whether to retry then is the caller's decision.
package pool

import (
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// A Policy is an upstream block's keepalive directives.
type Policy struct {
	// Auto sizes the pool by demand, between Min and Max idle connections for
	// the whole block. A Max of 0 is no limit.
	Auto     bool
	Min, Max int
	// Size is the written "keepalive N": idle connections for each loop.
	Size int
	// Implicit tells that no upstream block is written, so that nginx would keep
	// nothing. Such a pool gives way wherever keeping could change an outcome.
	Implicit bool
	// Sessions tells a pool of the stream block, where each connection is one client's and none is kept.
	Sessions bool
	// PerLocation keeps locations from sharing connections.
	PerLocation bool

	IdleTimeout time.Duration
	Requests    int
	Lifetime    time.Duration
	// Where is the file and line to name in advice.
	Where string
}

// DefaultPolicy applies where nothing is written.
func DefaultPolicy() Policy {
	return Policy{Auto: true, IdleTimeout: time.Minute, Requests: 1000, Lifetime: time.Hour}
}

// Keeps tells whether any connection is kept.
func (p *Policy) Keeps() bool { return p.Auto || p.Size > 0 }

// A Key says which connections to an address are interchangeable.
type Key struct {
	// Protocol names what is spoken, such as "http" or "fastcgi".
	Protocol string
	// TLS identifies the certificate and verification settings, and TLSName the server's name.
	TLS, TLSName string
	Dial         loop.DialOptions
	// Exclusive tells that each connection occupies a process of the backend, as with FastCGI.
	Exclusive bool
	// Location is set under "keepalive N local".
	Location string
	// Owner is the client connection whose identity the connection carries, or 0.
	Owner uint64

	onTrial bool
}

// A Manager ties the pools of a process to its loops.
type Manager struct {
	loops     []loopState
	log       func() logging.ErrorLog
	portRules atomic.Pointer[portRules]

	mu      sync.Mutex
	servers map[netaddr.Addr]*server
}

type loopState struct {
	*loop.Loop
	buckets list.List[bucket]
	_       [64]byte
}

// NewManager returns a manager whose idle connections give way when the loops run short of sockets. A process has one.
func NewManager(loops []*loop.Loop, log func() logging.ErrorLog) *Manager {
	m := NewSessionManager(loops, log)
	for i, l := range loops {
		state := &m.loops[i]
		l.Post(func() {
			l.OnShortage(loop.IdleBackends, func() bool { return closeOldest(&state.buckets, ClosedShortage, proven) })
		})
	}
	return m
}

// NewSessionManager returns a manager for connections that are never idle, as under [Policy.Sessions].
func NewSessionManager(loops []*loop.Loop, log func() logging.ErrorLog) *Manager {
	m := &Manager{loops: make([]loopState, len(loops)), log: log, servers: map[netaddr.Addr]*server{}}
	m.ReadPortRules()
	for i, l := range loops {
		m.loops[i].Loop = l
	}
	return m
}

// ReadPortRules looks at the kernel's settings for local ports, which an operator may have changed before a reload.
func (m *Manager) ReadPortRules() { m.portRules.Store(readPortRules()) }

// A Pool is the connections of one upstream block.
type Pool struct {
	Name string

	manager *Manager
	policy  atomic.Pointer[Policy]
	shards  []shard
	// summed, if set, has the counters of all addresses, for each loop.
	summed []Account
	// idle is kept only while the policy has a Max.
	idle     atomic.Int64
	lastWarn atomic.Int64

	mu    sync.Mutex
	dests map[netaddr.Addr]*Dest
}

// A shard is one loop's part of a pool.
type shard struct {
	buckets list.List[bucket]
	idle    int
	churn   churn
	causes  []CloseCause
	_       [32]byte
}

// NewPool returns an empty pool with the default policy.
func (m *Manager) NewPool(name string) *Pool {
	p := &Pool{Name: name, manager: m, shards: make([]shard, len(m.loops))}
	p.SetPolicy(DefaultPolicy())
	return p
}

// SetPolicy changes the rules. Open connections stay, as far as the new ones allow.
func (p *Pool) SetPolicy(policy Policy) { p.policy.Store(&policy) }

// Policy returns the rules in force. Callers must not change them.
func (p *Pool) Policy() *Policy { return p.policy.Load() }

// Reloaded replaces the connections that a reload must not keep. The path of
// a Unix socket may lead to another server now, and so may an address for
// which nobody asked for a pool. Any goroutine may call it.
func (p *Pool) Reloaded() {
	for _, d := range p.Dests() {
		if p.Policy().Implicit || d.Addr.IsUnix() {
			d.generation.Add(1)
			d.closeIdle(func(b *bucket) bool { return b.key.Owner == 0 })
		}
	}
}

// PeakPerLoop returns the most requests that a loop has lately had in flight,
// which is the "keepalive N" that they need. Call it on that loop.
func (p *Pool) PeakPerLoop(l *loop.Loop) int { return p.shards[l.ID].churn.needed() }

func (p *Pool) warnOfChurn(now loop.Instant, needed int) {
	const interval = 10 * time.Minute
	last := p.lastWarn.Load()
	if now-loop.Instant(last) < interval || !p.lastWarn.CompareAndSwap(last, int64(now)) {
		return
	}
	policy := p.Policy()
	p.manager.log().Printf(logging.Warn, `upstream "%s" closes connections that it then has to open again: `+
		`"keepalive %d" is too small; write "keepalive %d" or "keepalive auto" in %s`, p.Name, policy.Size, needed, policy.Where)
}
