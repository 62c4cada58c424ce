package pool

import (
	"errors"
	"math/rand/v2"
	"strings"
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

// A Want describes the connection that a request needs.
type Want struct {
	// Key's strings must outlive the request, except TLSName, which is cloned.
	Key Key
	// Replayable tells that the request may be sent again if the connection turns out to be dead.
	Replayable bool
	// Fresh asks for a new connection.
	Fresh bool
	// Unpooled asks for a new connection that will not be kept.
	Unpooled  bool
	Deadline  loop.Instant
	Cancel    loop.Canceller
	Handshake Handshaker
	// Stream, if set, asks for a stream of a shared connection. With Transient set that is not kept idle.
	Stream    Stream
	Transient bool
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

func (l *local) find(t *loop.Task, want *Want) (*Conn, error) {
	reason := DialedEmpty
	switch {
	case want.Unpooled || want.Transient || !l.dest.Pool.Policy().Keeps() && want.Key.Owner == 0:
		want.Fresh = true
		reason = DialedUnpooled
	case want.Fresh:
		reason = DialedRetry
	}
	for short := false; ; short = true {
		if !want.Fresh {
			c, tooOld := l.take(&want.Key, want.Replayable)
			if c == nil {
				c = l.borrow(t, want)
			}
			if c != nil {
				return c, nil
			}
			if tooOld {
				// The old ones must stay, to prove their age safe.
				reason = DialedUnproven
				l.dest.notePeak(l.dest.open.Load() + 1)
			}
		}
		g, err := l.reserve(t, want, short)
		if err != nil {
			return nil, err
		}
		if g.conn != nil {
			if l.adopt(g.conn) {
				return g.conn, nil
			}
			continue
		}
		c, err := l.dial(t, want, g.dialed, reason)
		if err == nil || !l.relieveShortage(err) {
			return c, err
		}
		if l.loop.Now()+shortageRetry >= want.Deadline {
			return nil, LocalError{err}
		}
	}
}

// adopt takes over a connection that may come from another loop, and tells whether it is usable.
func (l *local) adopt(c *Conn) bool {
	c.local = l
	if c.Closed() && c.Adopt(l.loop) != nil {
		c.close(ClosedFailed)
		return false
	}
	return true
}

func (l *local) dial(t *loop.Task, want *Want, dialed uint64, reason DialReason) (*Conn, error) {
	d, policy := l.dest, l.dest.Pool.Policy()
	c := &Conn{dest: d, local: l, key: want.Key, unpooled: reason == DialedUnpooled}
	c.link.Item, c.ticket.dialed, c.key.TLSName = c, dialed, strings.Clone(want.Key.TLSName)
	began := l.loop.Now()
	err := c.Dial(t, d.Addr, want.Key.Dial, want.Deadline, want.Cancel)
	now := l.loop.Now()
	d.site.mu.Lock()
	d.site.workers.dialing--
	if err != nil {
		d.site.workers.open--
		d.site.admitWaiters(now)
	} else if want.Handshake != nil {
		d.site.workers.await(&c.ticket, now+l.handshakeAllowance())
	} else if reason != DialedWarm {
		d.site.workers.await(&c.ticket, now)
	}
	d.site.unlock()
	if err != nil {
		l.counters.FailedDials++
		if _, binding := errors.AsType[loop.BindError](err); binding {
			err = LocalError{err}
		}
		return nil, err
	}
	d.open.Add(1)
	l.counters.Dials[reason]++
	// Connections opened together should not all end together.
	c.expires = now + policy.Lifetime - rand.N(policy.Lifetime/10+1)
	c.Fresh = reason != DialedWarm
	c.idleSince = now
	if c.ticket.since != 0 {
		l.startWatch()
	}
	if l.shard.churn.dialed(now) && policy.Size > 0 && l.shard.churn.needed() > policy.Size {
		d.Pool.warnOfChurn(now, l.shard.churn.needed())
	}
	if want.Handshake != nil {
		err = l.handshake(t, c, want)
		if err != nil {
			c.close(ClosedFailed)
			return nil, err
		}
	}
	l.counters.ConnectTime.Observe(l.loop.Now() - began)
	return c, nil
}

func (l *local) startWatch() {
	if l.watch.Due() == loop.Never {
		l.watch.Set(l.loop.After(leastPatience))
	}
}

// relieveShortage tells whether a dial failed for want of a port or descriptor, and if so frees what it can.
func (l *local) relieveShortage(err error) bool {
	var remedy string
	switch err {
	case unix.EADDRNOTAVAIL:
		l.counters.PortFaults++
		remedy = "widen net.ipv4.ip_local_port_range, set net.ipv4.tcp_tw_reuse=1, or let connections be reused"
		l.dest.site.closeIdleWhile(l.loop, ClosedShortage, proven, func() bool { return true })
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
	s, now := l.dest.site, l.loop.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if now-s.lastFaultLog >= 10*time.Second {
		s.lastFaultLog = now
		s.manager.log().Printf(logging.Crit, "connect() to %s failed (%s); this is not the backend's fault, "+
			"and requests wait for a free connection: %s", s.addr, conf.Cause(err), remedy)
	}
	return true
}
