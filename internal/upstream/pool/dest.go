package pool

import (
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// A Dest is one address of a pool.
type Dest struct {
	Addr netaddr.Addr
	Pool *Pool

	server  *server
	locals  []atomic.Pointer[local]
	retired atomic.Bool
	// generation rises when the open connections are to be replaced.
	generation atomic.Uint32
	// active counts requests that have or await a connection; peak, the most since the last update of demand.
	active, peak atomic.Int32
	open         atomic.Int32
	// floor is its share of min=.
	floor atomic.Int32
	warm  atomic.Pointer[prewarmer]

	users int // under Pool.mu
	// These are under server.mu.
	demand   Demand
	requests int64
}

// A local is one loop's part of a Dest.
type local struct {
	dest  *Dest
	loop  *loop.Loop
	shard *shard
	// recent is the bucket used last, which is nearly always the one wanted.
	recent *bucket
	idle   atomic.Int32
	// typical is a moving average of the time to a response's first byte.
	typical time.Duration
	// typicalHandshake is the same for handshakes.
	typicalHandshake time.Duration
	counters         *Account
	requests         int64 // its own, as the counters may be shared

	byKey    map[Key]*bucket
	buckets  list.List[bucket]
	reported int64 // the requests that demand knows of
	watch    loop.Timer
	loans    loop.Spares[loan]
	// mixedUntil remembers that keys take turns, as one whose connections are all busy has no bucket.
	mixedUntil loop.Instant

	sharedConns []*SharedConn // those open to more streams, oldest first
	spareShared *SharedConn
}

// Dest returns the pool's part for an address. Each call needs a [Dest.Release].
func (p *Pool) Dest(addr netaddr.Addr) *Dest {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.dests[addr]
	if d == nil {
		d = &Dest{Addr: addr, Pool: p, locals: make([]atomic.Pointer[local], len(p.shards))}
		p.manager.join(d)
		if p.dests == nil {
			p.dests = map[netaddr.Addr]*Dest{}
		}
		p.dests[addr] = d
	}
	d.users++
	return d
}

// Release retires the Dest once nothing uses it: idle connections close, and busy ones when they are done.
func (d *Dest) Release() {
	p := d.Pool
	p.mu.Lock()
	defer p.mu.Unlock()
	d.users--
	if d.users > 0 {
		return
	}
	delete(p.dests, d.Addr)
	p.manager.leave(d)
	d.retired.Store(true)
	d.closeIdle(everyBucket)
}

// lifetime is keepalive_time, but short for a Unix socket in an implicit pool:
// its path may be switched to a new release at any time, which nginx follows at once.
func (d *Dest) lifetime(policy *Policy) time.Duration {
	if policy.Implicit && d.Addr.IsUnix() {
		return time.Second
	}
	return policy.Lifetime
}

func everyBucket(*bucket) bool { return true }

// closeIdle closes the chosen idle connections on every loop. Any goroutine may call it.
func (d *Dest) closeIdle(chosen func(*bucket) bool) {
	for i := range d.locals {
		if l := d.locals[i].Load(); l != nil {
			l.loop.Post(func() {
				for b := range l.buckets.All {
					if chosen(b) {
						b.closeAll(ClosedRetired)
					}
				}
			})
		}
	}
}

// Disown closes the idle connections that carry a client's identity, when that client has left.
func (d *Dest) Disown(l *loop.Loop, key Key) {
	if b := d.local(l).byKey[key]; b != nil {
		b.closeAll(ClosedRetired)
	}
}

func (d *Dest) local(on *loop.Loop) *local {
	if l := d.locals[on.ID].Load(); l != nil {
		return l
	}
	return d.addLocal(on)
}

func (d *Dest) addLocal(on *loop.Loop) *local {
	l := &local{dest: d, loop: on, shard: &d.Pool.shards[on.ID], byKey: map[Key]*bucket{}, counters: d.Pool.newCounters(on)}
	l.watch.Init(on, (*watch)(l))
	d.locals[on.ID].Store(l)
	return l
}

func (d *Dest) idleOn(loopID int) int {
	if l := d.locals[loopID].Load(); l != nil {
		return int(l.idle.Load())
	}
	return 0
}

func (d *Dest) notePeak(n int32) {
	for peak := d.peak.Load(); n > peak && !d.peak.CompareAndSwap(peak, n); {
		peak = d.peak.Load()
	}
}

// surplus returns how many connections are open beyond what demand calls for.
func (l *local) surplus() int {
	d, now := l.dest, l.loop.Now()
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	d.requests += l.requests - l.reported
	l.reported = l.requests
	if now-d.demand.updated >= DemandInterval {
		d.demand.Update(now, int(d.peak.Swap(d.active.Load())), d.requests)
		d.requests = 0
	}
	return int(d.open.Load()) - max(d.demand.Need(), int(d.peak.Load()), int(d.floor.Load()))
}
