package pool

import (
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// A waiter is a request that waits for a connection to be returned, or for leave to dial.
type waiter struct {
	link list.Link[waiter]
	task *loop.Task
	dest *Dest
	want *Want
	// short tells that it waits because ports or descriptors ran out, not for a worker.
	short bool

	// What follows is set on the waiter's loop.
	grant   grant
	granted bool
}

// A grant is a connection, or else a reserved place for a new one.
type grant struct {
	conn   *Conn
	dialed uint64
}

func (w *waiter) give(from *loop.Loop, g grant) {
	deliver := func() {
		w.grant = g
		w.granted = true
		w.task.Wake()
	}
	if from == w.task.Loop {
		deliver()
		return
	}
	if g.conn != nil {
		g.conn.Detach()
	}
	w.task.Loop.Post(deliver)
}

// admitWaiters lets queued requests dial while there is room. s.mu is held.
func (s *site) admitWaiters(now loop.Instant) {
	for w := s.waiters.Oldest(); w != nil && !w.short && s.workers.hasRoom(); w = s.waiters.Oldest() {
		s.waiters.Remove(&w.link)
		s.moved = now
		w.give(nil, grant{dialed: s.workers.reserve()})
	}
}

// offer gives a returned connection to whoever needs it, or its worker. It tells whether it did.
func (s *site) offer(c *Conn, now loop.Instant) bool {
	s.mu.Lock()
	w := s.waiters.Oldest()
	mustClose := s.workers.owesClose(now) && (c.key.Owner == 0 || s.workers.need() == proven)
	if w != nil && !mustClose {
		if w.dest == c.dest && w.want.Key == c.key && !w.want.Fresh {
			s.waiters.Remove(&w.link)
			s.moved = now
			c.idleSince = now
			w.give(c.Loop, grant{conn: c})
			s.unlock()
			return true
		}
		mustClose = !w.short && c.key.Owner == 0
	}
	s.unlock()
	if mustClose {
		c.close(ClosedPinned)
	}
	return mustClose
}

// shortageRetry is how often a request tries again for a port or descriptor.
const shortageRetry = 50 * time.Millisecond

// reserve returns leave to dial, at once unless the backend's workers are all
// held or short is set. While it waits it may be given a connection instead.
func (l *local) reserve(t *loop.Task, want *Want, short bool) (grant, error) {
	s, now := l.dest.site, l.loop.Now()
	s.mu.Lock()
	if !short && s.workers.admit(now) {
		defer s.unlock()
		return grant{dialed: s.workers.reserve()}, nil
	}
	w := &waiter{task: t, dest: l.dest, want: want, short: short}
	w.link.Item = w
	s.waiters.Push(&w.link)
	s.unlock()
	l.counters.Queued++
	if !short {
		// What is idle is of no use to this request, but holds a worker.
		var closed atomic.Bool
		s.closeIdleWhile(l.loop, ClosedPinned, proven, func() bool { return !closed.Swap(true) })
	}
	return l.await(w, now)
}

// await gives up on a queue that has stopped moving: the capacity may be
// wrong, and waiting in the backend's accept queue is no worse.
func (l *local) await(w *waiter, since loop.Instant) (grant, error) {
	s, stuckAfter := l.dest.site, 2*patience(l.typical, true)
	if w.short {
		stuckAfter = shortageRetry
	}
	for check := since + stuckAfter; !w.granted; {
		err := w.want.cancelled()
		if err == nil && w.task.Park(min(check, w.want.Deadline)) {
			continue
		}
		now := l.loop.Now()
		if err == nil && now >= w.want.Deadline {
			err = LocalError{loop.ErrTimeout}
		}
		s.mu.Lock()
		if !w.link.Linked() {
			s.unlock()
			for !w.granted { // it is on its way
				w.task.Park(loop.Never)
			}
			break
		}
		check = max(s.moved, since) + stuckAfter
		if err == nil && check > now {
			s.unlock()
			continue
		}
		s.waiters.Remove(&w.link)
		if err == nil {
			w.grant.dialed = s.workers.reserve()
		}
		s.unlock()
		return w.grant, err
	}
	return w.grant, nil
}
