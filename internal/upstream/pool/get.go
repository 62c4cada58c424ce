package pool

import (
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A Handshaker prepares a new connection, as TLS does.
type Handshaker interface {
	Handshake(t *loop.Task, c *Conn, deadline loop.Instant) error
}

// Reuse says how far a request may share connections with others.
type Reuse uint8

// The degrees of reuse, from the most to the least.
const (
	// ReuseFreely takes an idle connection, and leaves its own for the next request.
	ReuseFreely Reuse = iota
	// ReuseIfPortsShort is ReuseNever while there are local ports to spare, and ReuseFreely otherwise.
	ReuseIfPortsShort
	// ReuseWhileBusy is for streams: they share a connection, which closes after the last of them.
	ReuseWhileBusy
	// ReuseNever makes a connection for the request alone.
	ReuseNever
)

// A Want describes the connection that a request needs.
type Want struct {
	// Key's strings must outlive the request, except TLSName, which is cloned.
	Key   Key
	Reuse Reuse
	// Replayable tells that the request may be sent again if the connection turns out to be dead.
	Replayable bool
	// Fresh asks for a new connection, which Reuse may still allow to be kept.
	Fresh bool
	// Deadline ends the wait for a connection. Get moves it by any time spent waiting for the backend's capacity.
	Deadline loop.Instant
	// QueueTimeout limits that time. It stands in for a wait in the backend's accept queue, which follows the connect.
	QueueTimeout time.Duration
	Cancel       loop.Canceller
	Handshake    Handshaker
	// Stream, if set, asks for a stream of a shared connection.
	Stream Stream
}

func (w *Want) cancelled() error {
	if w.Cancel == nil {
		return nil
	}
	return w.Cancel.Cancelled()
}

// A LocalError is a failure to connect that is not the backend's fault.
type LocalError struct{ Err error }

func (e LocalError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e LocalError) Unwrap() error { return e.Err }

// Get returns a connection whose events wake t. It ends with [Conn.Return] or [Conn.Discard].
func (d *Dest) Get(t *loop.Task, want *Want) (*Conn, error) {
	l := d.local(t.Loop)
	if want.Stream != nil {
		return l.share(t, want)
	}
	return l.lendWhole(t, want)
}

func (l *local) lendWhole(t *loop.Task, want *Want) (*Conn, error) {
	d := l.dest
	d.notePeak(d.active.Add(1))
	l.shard.churn.lent()
	c, err := l.find(t, want)
	if err != nil {
		l.release()
		return nil, err
	}
	c.lend(t, l)
	return c, nil
}

func (l *local) release() {
	l.dest.active.Add(-1)
	l.shard.churn.active--
}

// reuseFor returns how far a request may reuse connections at this moment.
// ReuseIfPortsShort then means that they are not short.
func (l *local) reuseFor(want *Want) Reuse {
	s, policy, now := l.dest.server, l.dest.Pool.Policy(), l.loop.Now()
	reuse := want.Reuse
	if reuse == ReuseFreely && policy.Implicit && (s.limited.Load() || s.has(SendsExtraBytes, now)) {
		reuse = ReuseIfPortsShort
	}
	switch {
	case reuse == ReuseNever || !policy.Keeps() && want.Key.Owner == 0:
		return ReuseNever
	case reuse == ReuseIfPortsShort && (want.Key.Owner != 0 || s.portsShort(now)):
		return ReuseFreely
	}
	return reuse
}

// takeIdle returns an idle connection of any loop, or else why the request must dial.
func (l *local) takeIdle(t *loop.Task, want *Want) (*Conn, DialReason) {
	switch reuse := l.reuseFor(want); {
	case reuse == ReuseIfPortsShort:
		return nil, DialedNoUpstream
	case reuse != ReuseFreely:
		return nil, DialedUnpooled
	case want.Fresh:
		return nil, DialedRetry
	}
	c, unproven := l.take(&want.Key, want.Replayable)
	if c == nil {
		c = l.borrow(t, want)
	}
	if c == nil && unproven {
		// Those that were passed over must stay, to prove themselves safe.
		l.dest.notePeak(l.dest.open.Load() + 1)
		return nil, DialedUnproven
	}
	return c, DialedEmpty
}

func (l *local) find(t *loop.Task, want *Want) (*Conn, error) {
	cause, began := forCapacity, l.loop.Now()
	for {
		c, reason := l.takeIdle(t, want)
		if c != nil {
			return c, nil
		}
		g, err := l.reserve(t, want, reason, cause)
		if err != nil {
			return nil, err
		}
		if g.conn != nil {
			if l.adopt(g.conn) {
				return g.conn, nil
			}
			continue
		}
		c, err = l.dial(t, want, g.dialed, reason)
		if err == unix.EADDRNOTAVAIL && reason == DialedNoUpstream {
			l.dest.server.notePortsShort(l.loop.Now())
			continue
		}
		if err == nil || !l.relieveShortage(err) {
			return c, err
		}
		if l.loop.Now()+shortageRetry >= want.Deadline || err != unix.EADDRNOTAVAIL && l.loop.MustStopWaiting(began) {
			return nil, LocalError{err}
		}
		cause = forResources
	}
}

// adopt takes over a connection that may come from another loop, and tells whether it is usable.
func (l *local) adopt(c *Conn) bool {
	c.local = l
	if c.Closed() && c.Adopt(l.loop) != nil {
		c.close(ClosedFailed)
		return false
	}
	if c.stillWorking() {
		c.close(ClosedPinned)
		return false
	}
	return true
}

func (l *local) dial(t *loop.Task, want *Want, dialed uint64, reason DialReason) (*Conn, error) {
	d, policy := l.dest, l.dest.Pool.Policy()
	c := &Conn{dest: d, local: l, key: want.Key, unpooled: reason.unpooled(), generation: d.generation.Load()}
	c.link.Item = c
	c.firstWait.dialed = dialed
	c.key.TLSName = strings.Clone(want.Key.TLSName)
	if !c.unpooled {
		d.server.pooled.Add(1)
	}
	began := l.loop.Now()
	err := c.Dial(t, d.Addr, want.Key.Dial, want.Deadline, want.Cancel)
	now := l.loop.Now()
	d.server.mu.Lock()
	d.server.capacity.dialing--
	switch {
	case err != nil:
		d.server.capacity.open--
		d.server.admitWaiters(now)
	case d.server.pooled.Load() == 0: // no connection is kept, so none can be in this one's way
	case want.Handshake != nil:
		d.server.capacity.await(&c.firstWait, now+l.handshakeAllowance())
	case reason != DialedWarm:
		d.server.capacity.await(&c.firstWait, now)
	}
	if err == nil && reason == DialedNoUpstream {
		d.server.spendPort(now)
	}
	d.server.unlock()
	if err != nil && !c.unpooled {
		d.server.pooled.Add(-1)
	}
	if err != nil {
		l.counters.FailedDials++
		l.counters.DialErrno, _ = errors.AsType[syscall.Errno](err)
		if _, binding := errors.AsType[loop.BindError](err); binding {
			err = LocalError{err}
		}
		return nil, err
	}
	d.open.Add(1)
	l.counters.Dials[reason]++
	// Connections opened together should not all end together.
	lifetime := d.lifetime(policy)
	c.expires = now + lifetime - rand.N(lifetime/10+1)
	c.Fresh = reason != DialedWarm
	c.idleSince = now
	if c.firstWait.since != 0 {
		l.startWatch()
	}
	if l.shard.churn.dialed(now) && policy.Size > 0 && l.shard.churn.needed() > policy.Size {
		d.Pool.warnOfChurn(now, l.shard.churn.needed())
	}
	if want.Handshake != nil {
		err = l.handshake(t, c, want)
		if err != nil {
			c.close(ClosedFailed)
			l.counters.DialErrno = 0
			return nil, err
		}
	}
	l.counters.ConnectTime.Observe(l.loop.Now() - began)
	return c, nil
}

func (l *local) startWatch() {
	if l.watch.Due() == loop.Never {
		l.watch.Set(l.loop.After(leastStallTime))
	}
}

// relieveShortage tells whether a dial failed for want of a port or descriptor, and if so frees what it can.
func (l *local) relieveShortage(err error) bool {
	var remedy string
	switch err {
	case unix.EADDRNOTAVAIL:
		l.counters.PortFaults++
		remedy = "widen net.ipv4.ip_local_port_range, set net.ipv4.tcp_tw_reuse=1, or let connections be reused"
		l.dest.server.closeIdleWhile(l.loop, ClosedShortage, proven, func() bool { return true })
	case unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM:
		remedy = "raise worker_rlimit_nofile"
		for i := range l.dest.Pool.manager.loops {
			other := &l.dest.Pool.manager.loops[i]
			other.Post(func() { other.Reclaim() })
		}
	case loop.ErrBudget:
		remedy = "raise worker_connections"
	default:
		return false
	}
	l.counters.LocalFaults++
	s, now := l.dest.server, l.loop.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if now-s.lastFaultLog >= 10*time.Second {
		s.lastFaultLog = now
		s.manager.log().Printf(logging.Crit, "connect() to %s failed (%s); this is not the backend's fault, "+
			"and requests wait for a free connection: %s", s.addr, conf.Cause(err), remedy)
	}
	return true
}
