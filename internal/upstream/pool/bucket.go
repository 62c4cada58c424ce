package pool

import (
	"cmp"
	"strings"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

const (
	sweepInterval = 500 * time.Millisecond
	// briefIdle is how long an implicit pool keeps a connection that occupies a process of the backend, which others may need.
	briefIdle     = 100 * time.Millisecond
	probeInterval = time.Second
	probeCount    = 3
	// probesPerSecond bounds the TCP probes that keep firewalls from forgetting one server's idle connections.
	probesPerSecond = 100
	longestProbeGap = 15 * time.Second
)

// A bucket is one loop's idle connections with one key, oldest first.
type bucket struct {
	conns list.List[Conn]
	key   Key
	local *local
	timer loop.Timer

	inLocal, inShard, inLoop list.Link[bucket]
}

func (l *local) bucketFor(key *Key) *bucket {
	if l.recent != nil {
		if l.recent.key == *key {
			return l.recent
		}
		l.mixedUntil = l.loop.After(peakMemory)
	}
	l.recent = l.byKey[*key]
	return l.recent
}

func (l *local) addBucket(key Key) *bucket {
	key.TLSName = strings.Clone(key.TLSName)
	b := &bucket{key: key, local: l}
	b.inLocal.Item = b
	b.inShard.Item = b
	b.inLoop.Item = b
	b.timer.Init(l.loop, b)
	l.byKey[key] = b
	l.recent = b
	l.buckets.Push(&b.inLocal)
	l.shard.buckets.Push(&b.inShard)
	l.loopState().buckets.Push(&b.inLoop)
	return b
}

func (l *local) loopState() *loopState { return &l.dest.Pool.manager.loops[l.loop.ID] }

func (b *bucket) destroy() {
	l := b.local
	delete(l.byKey, b.key)
	l.recent = nil
	l.buckets.Remove(&b.inLocal)
	l.shard.buckets.Remove(&b.inShard)
	l.loopState().buckets.Remove(&b.inLoop)
	b.timer.Cancel()
}

// shared tells that the connections are for any client, and so count against the pool's size.
func (b *bucket) shared() bool { return b.key.Owner == 0 && !b.key.onTrial }

// take returns the newest usable connection. Failing that, it tells whether
// there was one, but not known to be safe for a request that cannot be replayed.
func (l *local) take(key *Key, replayable bool) (c *Conn, unproven bool) {
	b := l.bucketFor(key)
	if b == nil {
		return nil, false
	}
	for c = b.conns.Newest(); c != nil; c = b.conns.Newest() {
		if !c.checkIdle() {
			continue
		}
		if !replayable && key.Owner == 0 && l.dest.server.mayCloseSilently(l.loop.Now()) {
			return nil, true
		}
		if age := l.loop.Now() - c.idleSince; age > presumedSafe || age > c.keptFor() {
			if b.retireIfDue(c) {
				continue
			}
			if !replayable && key.Owner == 0 && !b.provenSafe(c, age) {
				return nil, true
			}
		}
		if c.key.Exclusive && c.stillWorking() {
			c.close(ClosedPinned)
			continue
		}
		b.remove(c)
		return c, false
	}
	return nil, false
}

func (b *bucket) provenSafe(c *Conn, age time.Duration) bool {
	s := c.dest.server
	if c.announced > 0 && s.retireAge.Load() == 0 {
		return true
	}
	if oldest := b.conns.Oldest(); !oldest.Readable() {
		s.sawOpen(b.local.loop.Now() - oldest.idleSince)
	}
	return age <= time.Duration(s.safeAge.Load())
}

// keep makes a connection idle, closing the oldest if the pool is full.
func (l *local) keep(c *Conn, policy *Policy) {
	b := c.lastBucket
	if b == nil || b != l.recent {
		b = l.bucketFor(&c.key)
	}
	if b == nil {
		b = l.addBucket(c.key)
	}
	c.bucket = b
	c.lastBucket = b
	b.conns.Push(&c.link)
	l.idle.Add(1)
	l.loop.SpareBackends++
	if due := c.idleSince + min(sweepInterval, c.keptFor()); b.timer.Due() == loop.Never || due < b.timer.Due() {
		b.timer.Set(due)
	}
	if !b.shared() {
		return
	}
	l.shard.idle++
	if policy.Max > 0 {
		c.counted = true
		l.dest.Pool.idle.Add(1)
	}
	l.enforceSize(policy)
}

func (l *local) enforceSize(policy *Policy) {
	for !policy.Auto && l.shard.idle > policy.Size ||
		policy.Max > 0 && l.shard.idle > 0 && int(l.dest.Pool.idle.Load()) > policy.Max {
		oldestIn(&l.shard.buckets, (*bucket).shared).close(ClosedPoolFull)
		l.shard.churn.evicted++
	}
}

func (b *bucket) remove(c *Conn) {
	b.conns.Remove(&c.link)
	c.bucket = nil
	b.local.idle.Add(-1)
	b.local.loop.SpareBackends--
	if b.shared() {
		b.local.shard.idle--
	}
	if c.counted {
		c.counted = false
		c.dest.Pool.idle.Add(-1)
	}
}

func (b *bucket) closeAll(reason CloseReason) {
	for c := range b.conns.All {
		c.close(reason)
	}
}

func oldestIn(buckets *list.List[bucket], eligible func(*bucket) bool) (oldest *Conn) {
	for b := range buckets.All {
		if c := b.conns.Oldest(); c != nil && eligible(b) && (oldest == nil || c.idleSince < oldest.idleSince) {
			oldest = c
		}
	}
	return oldest
}

// A need says how sure it is that a connection must go. Closing one that carries
// a client's identity disconnects that client, so a suspicion is not enough.
type need bool

const (
	suspected need = false
	proven    need = true
)

// closeOldest prefers a connection that carries no client's identity.
func closeOldest(buckets *list.List[bucket], reason CloseReason, n need) bool {
	c := oldestIn(buckets, func(b *bucket) bool { return b.key.Owner == 0 })
	if c == nil && n == proven {
		c = oldestIn(buckets, everyBucket)
	}
	if c != nil {
		c.close(reason)
	}
	return c != nil
}

// backendAllows returns the idle age beyond which the backend may close the connection.
func (c *Conn) backendAllows() time.Duration {
	const forever = time.Duration(1 << 62)
	learned := time.Duration(c.dest.server.retireAge.Load())
	if c.key.onTrial {
		return learned * 11 / 4 // just past ages.trialAge
	}
	return min(cmp.Or(learned, forever), cmp.Or(c.announced, forever))
}

// keptFor returns the idle age at which to look at the connection again.
func (c *Conn) keptFor() time.Duration {
	if c.key.onTrial {
		return c.backendAllows()
	}
	return min(c.backendAllows(), c.idleTimeout())
}

// idleTimeout is keepalive_timeout, unless nobody asked for a pool and the connection may be in someone's way.
func (c *Conn) idleTimeout() time.Duration {
	policy := c.dest.Pool.Policy()
	switch {
	case !policy.Implicit || c.key.Owner != 0:
		return policy.IdleTimeout
	case c.key.Exclusive || c.dest.server.limited.Load():
		return briefIdle
	}
	return min(policy.IdleTimeout, c.dest.lifetime(policy))
}

// retireIfDue takes a connection that has been idle too long out of the bucket.
func (b *bucket) retireIfDue(c *Conn) bool {
	d, now := c.dest, b.local.loop.Now()
	age := now - c.idleSince
	switch {
	case age >= c.backendAllows():
		if !b.putOnTrial(c) {
			c.close(ClosedIdleLimit)
		}
	case age >= c.idleTimeout() && !b.key.onTrial && (d.open.Load() > d.floor.Load() || now > c.expires):
		c.close(ClosedIdleTimeout)
	default:
		return false
	}
	return true
}

// putOnTrial leaves a connection open but unused, to see whether the learned limit still holds.
func (b *bucket) putOnTrial(c *Conn) bool {
	s, l := c.dest.server, b.local
	s.mu.Lock()
	send := b.shared() && s.capacity.limit == 0 && s.ages.startTrial(l.loop.Now())
	s.mu.Unlock()
	if send {
		b.remove(c)
		c.key = Key{onTrial: true}
		c.lastBucket = nil
		l.keep(c, c.dest.Pool.Policy())
	}
	return send
}

// OnEvent sweeps the bucket. It runs only while there are idle connections.
func (b *bucket) OnEvent() {
	l, policy := b.local, b.local.dest.Pool.Policy()
	now := l.loop.Now()
	for c := b.conns.Oldest(); c != nil; c = b.conns.Oldest() {
		if !c.checkIdle() {
			continue
		}
		l.dest.server.sawOpen(now - c.idleSince)
		if !b.retireIfDue(c) {
			break
		}
	}
	l.enforceSize(policy)
	if b.shared() {
		for n := (l.surplus() + 1) / 2; policy.Auto && n > 0 && b.conns.Len() > b.reserved(now); n-- {
			b.conns.Oldest().close(ClosedSurplus)
		}
	}
	oldest := b.conns.Oldest()
	if oldest == nil {
		b.destroy()
		return
	}
	b.startProbes(now)
	next := now + sweepInterval
	if now-b.conns.Newest().idleSince > 2*peakMemory {
		next = now + 10*sweepInterval // nothing is left to shed or to probe
	}
	if due := oldest.idleSince + oldest.keptFor(); due > now {
		next = min(next, due)
	}
	b.timer.Set(next)
}

// reserved is how many of a bucket's connections are never surplus. Demand counts
// requests at once, but protocols or TLS names that take turns need a connection each.
func (b *bucket) reserved(now loop.Instant) int {
	const fewKeys = 8 // more are bound to clients' addresses, and cheap to dial without TLS
	l := b.local
	if now < l.mixedUntil && (l.buckets.Len() <= fewKeys || b.key.TLS != "") && b.conns.Len() > 0 && now-b.conns.Newest().idleSince < peakMemory {
		return 1
	}
	return 0
}

// startProbes has the kernel test the connections that have begun to sit idle.
func (b *bucket) startProbes(now loop.Instant) {
	if b.local.dest.Addr.IsUnix() || b.key.Dial.KeepAlive {
		return
	}
	gap := min(time.Second*time.Duration(1+b.local.dest.open.Load()/probesPerSecond), longestProbeGap)
	for c := b.conns.Oldest(); c != nil && now-c.idleSince >= sweepInterval; c = c.link.Newer() {
		if !c.probing {
			c.probing = true
			c.Probe(gap, probeInterval, probeCount)
		}
	}
}
