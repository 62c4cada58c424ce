package pool

import (
	"slices"

	"warmline/internal/loop"
)

// A Stream is one request's part of a connection that carries many at once.
// Get lends it as a [Conn] without a socket, which is used like any other.
type Stream interface {
	loop.Layer
	// AsConn returns the memory for that Conn.
	AsConn() *Conn
	// Adopt puts a connection that has just been dialled, or was idle, in the hands of its protocol.
	Adopt(k *SharedConn) Multiplexer
	// Open begins the stream. Its events wake t.
	Open(m Multiplexer, t *loop.Task)
	// Close ends the stream, whatever its state.
	Close()
}

// A Multiplexer runs a [SharedConn]. When no stream is left it calls [SharedConn.Release].
type Multiplexer interface {
	// Capacity returns how many streams the connection takes at once. Until the backend has said, it is not final.
	Capacity() (streams int, final bool)
	// Heard returns when the backend last sent anything.
	Heard() loop.Instant
	// Abandon fails every stream, as the connection is dead.
	Abandon()
}

// A SharedConn is a connection while streams share it. It belongs to one loop. For
// the rest of the pool it is one lent connection, and between uses an idle one.
type SharedConn struct {
	// Conn is nil while it is being dialled.
	Conn *Conn

	local       *local
	key         Key
	multiplexer Multiplexer
	streams     int
	waiters     []*loop.Task
	// proven tells that a stream has been completed, so that a failure no longer counts as a new connection's.
	proven  bool
	retired bool
	reason  CloseReason
}

// share lends a stream. While a connection is being made the others wait for it, so that a burst dials once.
func (l *local) share(t *loop.Task, want *Want) (*Conn, error) {
	want.Key.Owner = 0 // a request that authenticates its connection shares none
	for {
		k, ready := l.sharedConnFor(want)
		if k == nil {
			return l.openShared(t, want)
		}
		if ready {
			k.Conn.Requests++
			l.counters.Requests++
			l.counters.Reused++
			return k.lend(t, want), nil
		}
		if err := k.await(t, want); err != nil {
			return nil, err
		}
	}
}

func (l *local) mayShare(want *Want) bool {
	reuse := l.reuseFor(want)
	return reuse == ReuseFreely || reuse == ReuseWhileBusy
}

// sharedConnFor returns the oldest shared connection with room, or failing that one that may soon have some.
func (l *local) sharedConnFor(want *Want) (pending *SharedConn, ready bool) {
	if !l.mayShare(want) {
		return nil, false
	}
	for _, k := range l.sharedConns {
		if k.key != want.Key {
			continue
		}
		if k.Conn == nil {
			pending = k
		} else if capacity, final := k.multiplexer.Capacity(); !k.suits(want) {
			continue
		} else if k.streams < capacity {
			return k, true
		} else if !final {
			pending = k
		}
	}
	return pending, false
}

// suits applies the rules that an idle connection is taken and returned under.
func (k *SharedConn) suits(want *Want) bool {
	c := k.Conn
	if reason, usedUp := c.usedUp(c.dest.Pool.Policy(), c.Loop.Now()); usedUp {
		k.retire(reason)
	}
	switch {
	case k.retired:
		return false
	case want.Fresh:
		return c.Fresh && !k.proven || c.Loop.Now()-k.multiplexer.Heard() <= presumedSafe
	}
	return want.Replayable || c.Fresh || k.multiplexer.Heard() >= c.lent || int64(c.IdleAge) <= c.dest.server.safeAge.Load()
}

func (k *SharedConn) await(t *loop.Task, want *Want) error {
	if err := want.cancelled(); err != nil {
		return err
	}
	k.waiters = append(k.waiters, t)
	inTime := t.Park(want.Deadline)
	if i := slices.Index(k.waiters, t); i >= 0 {
		k.waiters = slices.Delete(k.waiters, i, i+1)
	}
	if !inTime {
		return loop.ErrTimeout
	}
	return nil
}

// Changed tells the requests that wait for the connection to look at it again.
func (k *SharedConn) Changed() {
	for _, t := range k.waiters {
		t.Wake()
	}
	clear(k.waiters)
	k.waiters = k.waiters[:0]
}

// openShared takes a connection of its own for a stream, and offers it to others.
func (l *local) openShared(t *loop.Task, want *Want) (*Conn, error) {
	k := l.spareShared
	l.spareShared = nil
	if k == nil {
		k = &SharedConn{local: l}
	}
	k.key = want.Key
	if l.mayShare(want) {
		l.sharedConns = append(l.sharedConns, k)
	}
	defer func() {
		if k.Conn == nil {
			k.destroy()
		}
	}()
	c, err := l.lendWhole(t, want)
	if err != nil {
		return nil, err
	}
	k.Conn = c
	k.key.TLSName = c.key.TLSName // the request's string dies with it
	k.multiplexer = want.Stream.Adopt(k)
	k.Changed()
	return k.lend(t, want), nil
}

func (k *SharedConn) lend(t *loop.Task, want *Want) *Conn {
	c, asConn := k.Conn, want.Stream.AsConn()
	*asConn = Conn{
		Fresh: c.Fresh && !k.proven, Requests: c.Requests, dest: c.dest, local: c.local, key: c.key,
		lent: t.Loop.Now(), sharedConn: k, stream: want.Stream, unpooled: c.unpooled,
	}
	if !asConn.Fresh {
		asConn.IdleAge = t.Loop.Now() - max(k.multiplexer.Heard(), c.idleSince)
	}
	asConn.Virtualize(t.Loop, want.Stream)
	k.streams++
	want.Stream.Open(k.multiplexer, t)
	return asConn
}

// Shared tells a stream from a whole connection.
func (c *Conn) Shared() bool { return c.sharedConn != nil }

// endStream is Return and Discard for a stream.
func (c *Conn) endStream(complete bool, reason CloseReason) {
	k := c.sharedConn
	c.stream.Close()
	k.streams--
	switch {
	case complete:
		k.proven = true
	case reason == ClosedStale:
		k.Retire(reason)
		k.multiplexer.Abandon()
	case reason == ClosedFailed && k.multiplexer.Heard() < c.lent:
		k.Retire(reason) // it may be dead, but its other streams may only be slow
	}
}

// Streams counts the streams lent.
func (k *SharedConn) Streams() int { return k.streams }

// Retire keeps new streams off the connection, which closes after its last. The first reason stands.
func (k *SharedConn) Retire(reason CloseReason) {
	k.retire(reason)
	k.Changed()
}

func (k *SharedConn) retire(reason CloseReason) {
	if !k.retired {
		k.retired = true
		k.reason = reason
	}
}

// Retired tells that the connection will not be kept.
func (k *SharedConn) Retired() bool { return k.retired }

// Release gives a connection without streams back to the pool, or closes it if it was retired.
func (k *SharedConn) Release() {
	c, retired, reason := k.Conn, k.retired, k.reason
	k.destroy()
	if retired {
		c.Discard(reason)
	} else {
		c.Return()
	}
}

func (k *SharedConn) destroy() {
	l := k.local
	if i := slices.Index(l.sharedConns, k); i >= 0 {
		l.sharedConns = slices.Delete(l.sharedConns, i, i+1)
	}
	k.Changed()
	*k = SharedConn{local: l, waiters: k.waiters}
	l.spareShared = k
}
