package pool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// A server is what is known of one backend address. Reusing a connection reads
// only its atomics; the lock is for dials, closes and queueing.
type server struct {
	addr    netaddr.Addr
	manager *Manager

	retireAge, safeAge, survived, announced atomic.Int64
	// connsWanted tells that requests are stalled or queued, so returned connections are wanted.
	connsWanted atomic.Bool
	// limited tells that the backend's capacity is known.
	limited atomic.Bool
	// pooled counts the open connections that may be kept.
	pooled          atomic.Int32
	portsShortUntil atomic.Int64
	quirks          quirks

	mu       sync.Mutex
	ages     ages
	portUse  portUse
	capacity capacityFinder
	waiters  list.List[waiter]
	// moved is when the queue last advanced.
	moved                         loop.Instant
	dests                         []*Dest
	lastFaultLog, lastCapacityLog loop.Instant
}

func (m *Manager) join(d *Dest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.servers[d.Addr]
	if s == nil {
		s = &server{addr: d.Addr, manager: m}
		s.safeAge.Store(int64(presumedSafe))
		m.servers[d.Addr] = s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d.server = s
	s.dests = append(s.dests, d)
}

func (m *Manager) leave(d *Dest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := d.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dests = slices.DeleteFunc(s.dests, func(other *Dest) bool { return other == d })
	if len(s.dests) == 0 {
		delete(m.servers, d.Addr)
	}
}

// unlock publishes what the lock-free paths read.
func (s *server) unlock() {
	s.connsWanted.Store(s.capacity.stalled > 0 || s.waiters.Len() > 0)
	if limited := s.capacity.limit > 0; limited != s.limited.Load() {
		s.limited.Store(limited)
		s.warnOfCapacity()
	}
	s.mu.Unlock()
}

func (s *server) warnOfCapacity() {
	if now := loop.Clock(); s.capacity.limit > 0 && now-s.lastCapacityLog > capacityMemory {
		s.lastCapacityLog = now
		s.manager.log().Printf(logging.Warn, "upstream server %s serves only %d connections at a time; "+
			"further requests wait in the proxy, or without an upstream block none is kept", s.addr, s.capacity.limit)
	}
}

func (s *server) learn(update func(*ages)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	update(&s.ages)
	s.retireAge.Store(int64(s.ages.retire()))
	s.safeAge.Store(int64(s.ages.safe()))
	s.survived.Store(int64(s.ages.survived))
}

func (s *server) sawOpen(age time.Duration) {
	if age > presumedSafe && age > time.Duration(s.survived.Load()) {
		s.learn(func(a *ages) { a.open(age) })
	}
}

func (s *server) sawClose(age time.Duration, onTrial bool) {
	if age < presumedSafe {
		return
	}
	var news bool
	s.learn(func(a *ages) {
		news = a.limit == 0
		a.noteOccasion(age, loop.Clock())
		a.closed(age, onTrial)
	})
	if news {
		s.manager.log().Printf(logging.Notice, "upstream server %s closed a connection that was idle for %v; "+
			"connections to it will be retired sooner", s.addr, age.Round(time.Millisecond))
	}
}

func (s *server) answered(c *Conn, now loop.Instant) {
	s.mu.Lock()
	defer s.unlock()
	s.capacity.answered(&c.firstWait, now, stallTime(c.local.typical, s.waiters.Len() > 0))
	s.admitWaiters(now)
}

// watch is a local's timer while new connections to the server await their first answer.
type watch local

func (w *watch) OnEvent() {
	l := (*local)(w)
	s, now := l.dest.server, l.loop.Now()
	s.mu.Lock()
	l.watch.Set(s.capacity.review(now, stallTime(l.typical, s.waiters.Len() > 0)))
	owed, n := s.capacity.owesClose(now), s.capacity.need()
	s.unlock()
	if owed {
		s.closeIdleWhile(l.loop, ClosedPinned, n, s.owesClose)
	}
}

func (s *server) owesClose() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.capacity.owesClose(loop.Clock())
}

// closeIdleWhile closes idle connections to the server, of any pool and on any loop, while wanted says so.
func (s *server) closeIdleWhile(here *loop.Loop, reason CloseReason, n need, wanted func() bool) {
	s.mu.Lock()
	dests := slices.Clone(s.dests)
	s.mu.Unlock()
	for _, d := range dests {
		for i := range d.locals {
			if d.idleOn(i) == 0 {
				continue
			}
			l := d.locals[i].Load()
			closeSome := func() {
				for l.idle.Load() > 0 && wanted() && closeOldest(&l.buckets, reason, n) {
				}
			}
			if l.loop == here {
				closeSome()
			} else {
				l.loop.Post(closeSome)
			}
		}
	}
}
