package balance

import (
	"math/rand/v2"
	"sync/atomic"

	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
)

// A Peer is what is known of a server, across reloads.
type Peer struct {
	Dest *pool.Dest
	// Label is the address as text.
	Label string

	active atomic.Int32
	fails  atomic.Int32
	// failed is the time of the last failure; checked, of that or of the last trial since.
	failed, checked atomic.Int64
	recovered       atomic.Int64
	// unhealthy counts the health checks that it fails.
	unhealthy atomic.Int32
	drained   atomic.Bool
	times     responseTimes

	key   peerKey
	users int // under State.mu
}

// Active returns how many requests the server has.
func (p *Peer) Active() int { return int(p.active.Load()) }

// Healthy tells whether the server passes its health checks.
func (p *Peer) Healthy() bool { return p.unhealthy.Load() == 0 }

// ReportHealth is called by a health check each time its verdict changes. Checks begin as passing.
func (p *Peer) ReportHealth(healthy bool, now loop.Instant) {
	if !healthy {
		p.unhealthy.Add(1)
	} else if p.unhealthy.Add(-1) == 0 {
		p.recovered.Store(int64(now))
	}
}

// Drained tells whether the operator has taken the server out.
func (p *Peer) Drained() bool { return p.drained.Load() }

// SetDrained takes the server out of the balancing, or puts it back.
func (p *Peer) SetDrained(drained bool) { p.drained.Store(drained) }

// A Member is a server of a group.
type Member struct {
	Server
	*Peer

	group *Group
	index int
	// lone tells the only server, which is never given up on.
	lone bool
}

// Suspended tells whether the server is being skipped for max_fails.
func (m *Member) Suspended(now loop.Instant) bool {
	return m.exhausted() && now-loop.Instant(m.checked.Load()) <= m.FailTimeout
}

func (m *Member) exhausted() bool {
	return m.MaxFails > 0 && int(m.fails.Load()) >= m.MaxFails && !m.lone
}

// available tells whether the server may get a request.
func (m *Member) available(now loop.Instant) bool {
	return !m.Down && !m.Suspended(now) && m.Healthy() && !m.Drained() && (m.MaxConns == 0 || m.Active() < m.MaxConns)
}

// holdsBack tells whether to pass over a server that is still in its slow start.
func (m *Member) holdsBack(now loop.Instant) bool {
	if m.SlowStart == 0 || m.recovered.Load() == 0 {
		return false
	}
	since := now - loop.Instant(m.recovered.Load())
	return since < m.SlowStart && rand.N(m.SlowStart) >= since
}

// claim counts a request, unless another loop has just taken the last of max_conns.
func (m *Member) claim(now loop.Instant) bool {
	if n := m.active.Add(1); m.MaxConns > 0 && int(n) > m.MaxConns {
		m.active.Add(-1)
		return false
	}
	if m.fails.Load() > 0 && now-loop.Instant(m.checked.Load()) > m.FailTimeout {
		m.checked.Store(int64(now)) // one trial for each fail_timeout
	}
	return true
}

// Succeeded notes that the server has answered. As in nginx, its failures are
// forgotten only if fail_timeout has passed since the last one.
func (m *Member) Succeeded(now loop.Instant) {
	if m.fails.Load() > 0 && m.failed.Load() < m.checked.Load() {
		if m.exhausted() {
			m.recovered.Store(int64(now))
		}
		m.fails.Store(0)
	}
}

// Failed counts a failure, and tells whether the server is now suspended.
func (m *Member) Failed(now loop.Instant) bool {
	m.checked.Store(int64(now))
	m.failed.Store(int64(now))
	m.fails.Add(1)
	return m.exhausted()
}

// Release ends a request that [Pick.Next] gave the server.
func (m *Member) Release() {
	m.active.Add(-1)
	if q := &m.group.State.queue; q.length.Load() > 0 {
		q.wakeFirst()
	}
}
