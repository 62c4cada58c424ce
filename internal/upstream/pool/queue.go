package pool

import (
	"errors"
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// maxWaiters bounds the queue for one address.
const maxWaiters = 16384

var errQueueFull = errors.New("too many requests wait for a connection")

// A waitCause says why a request may have to wait before it dials.
type waitCause uint8

const (
	forCapacity  waitCause = iota // the backend serves only so many connections
	forResources                  // ports or descriptors ran out
)

// A waiter is a request that waits for a connection to be returned, or for leave to dial.
type waiter struct {
	link  list.Link[waiter]
	task  *loop.Task
	dest  *Dest
	want  *Want
	cause waitCause
	// takesUsed tells that a returned connection would do.
	takesUsed bool
	deadline  loop.Instant
	socket    loop.SocketWait

	// What follows is set on the waiter's loop.
	grant   grant
	granted bool
}

// A grant is a connection, or else a reserved place for a new one.
type grant struct {
	conn   *Conn
	dialed uint64
}

func (w *waiter) accepts(c *Conn, now loop.Instant) bool {
	return w.takesUsed && w.dest == c.dest && w.want.Key == c.key &&
		(w.want.Replayable || c.key.Owner != 0 || !c.dest.server.mayCloseSilently(now))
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
func (s *server) admitWaiters(now loop.Instant) {
	for w := s.waiters.Oldest(); w != nil && w.cause == forCapacity && s.capacity.hasRoom(); w = s.waiters.Oldest() {
		s.waiters.Remove(&w.link)
		s.moved = now
		w.give(nil, grant{dialed: s.capacity.reserve()})
	}
}

// offer gives a returned connection to whoever needs it, or closes it for one who needs its place. It tells whether it did.
func (s *server) offer(c *Conn, now loop.Instant) bool {
	s.mu.Lock()
	w := s.waiters.Oldest()
	mustClose := s.capacity.owesClose(now) && (c.key.Owner == 0 || s.capacity.need() == proven)
	if w != nil && !mustClose {
		if w.accepts(c, now) {
			s.waiters.Remove(&w.link)
			s.moved = now
			w.give(c.Loop, grant{conn: c})
			s.unlock()
			return true
		}
		mustClose = w.cause == forCapacity && c.key.Owner == 0
	}
	s.unlock()
	if mustClose {
		c.close(ClosedPinned)
	}
	return mustClose
}

// shortageRetry is how often a request tries again for a port or descriptor.
const shortageRetry = 50 * time.Millisecond

// reserve returns leave to dial, at once unless the backend is at its capacity or
// resources have run out. While it waits it may be given a connection instead.
func (l *local) reserve(t *loop.Task, want *Want, reason DialReason, cause waitCause) (grant, error) {
	s, now := l.dest.server, l.loop.Now()
	// If no connection is kept, each frees its place by itself, and the backend's own queue does as well as
	// ours. An implicit pool stops keeping once it knows a capacity, so that a wrong one holds nobody back.
	nothingKept := reason.unpooled() && (s.pooled.Load() == 0 || l.dest.Pool.Policy().Implicit)
	s.mu.Lock()
	if cause == forCapacity && (s.capacity.admit(now) || nothingKept) {
		defer s.unlock()
		if nothingKept { // its prompt answer would say nothing of what keeping does
			return grant{dialed: s.capacity.reserve()}, nil
		}
		return grant{dialed: s.capacity.reserveAdmitted()}, nil
	}
	if s.waiters.Len() >= maxWaiters {
		s.unlock()
		return grant{}, LocalError{errQueueFull}
	}
	w := &waiter{task: t, dest: l.dest, want: want, cause: cause, deadline: want.Deadline}
	w.link.Item = w
	w.takesUsed = !want.Fresh && !reason.unpooled()
	s.waiters.Push(&w.link)
	s.unlock()
	l.counters.Queued++
	if cause == forResources {
		w.socket.Begin(t)
		defer w.socket.End()
		return l.await(w, now)
	}
	// What is idle is of no use to this request, but takes up a place.
	var closed atomic.Bool
	s.closeIdleWhile(l.loop, ClosedPinned, proven, func() bool { return !closed.Swap(true) })
	w.deadline += want.QueueTimeout
	g, err := l.await(w, now)
	want.Deadline += l.loop.Now() - now
	return g, err
}

// await gives up on a queue that has stopped moving: the capacity may be
// wrong, and waiting in the backend's accept queue is no worse.
func (l *local) await(w *waiter, since loop.Instant) (grant, error) {
	s, stuckAfter := l.dest.server, 2*stallTime(l.typical, true)
	if w.cause == forResources {
		stuckAfter = shortageRetry
	}
	for check := since + stuckAfter; !w.granted; {
		err := w.want.cancelled()
		if err == nil && !w.socket.Offered && w.task.Park(min(check, w.deadline)) {
			continue
		}
		now := l.loop.Now()
		if err == nil && now >= w.deadline {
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
		if err == nil && check > now && !w.socket.Offered {
			s.unlock()
			continue
		}
		s.waiters.Remove(&w.link)
		if err == nil {
			w.grant.dialed = s.capacity.reserve()
		}
		s.unlock()
		return w.grant, err
	}
	return w.grant, nil
}
