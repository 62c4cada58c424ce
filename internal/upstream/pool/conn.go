package pool

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// A Session is protocol state that stays with a connection, as for HTTP/2.
type Session interface {
	// Tend handles what arrived while idle, and tells whether the connection is still good.
	Tend() bool
}

// A Conn is a connection to a backend.
type Conn struct {
	loop.Conn
	// Fresh tells that the connection was made for this request, so that a failure is the backend's.
	Fresh bool
	// Requests counts the times it was lent, this one included.
	Requests int
	// IdleAge is how long it had been idle when it was lent.
	IdleAge time.Duration
	// Residue is what the last exchange may have left behind. The borrower sets it before [Conn.Return].
	Residue Residue
	Session Session
	// OnLost, if set, is called when the connection is closed while idle.
	OnLost func()

	dest   *Dest
	local  *local
	bucket *bucket
	// lastBucket had the connection's key, unless it is nil. It saves comparing keys.
	lastBucket *bucket
	link       list.Link[Conn]
	idleSince  loop.Instant
	lent       loop.Instant
	expires    loop.Instant
	// generation is its Dest's when it was made.
	generation uint32
	// announced is the age to stay under because of the backend's Keep-Alive field, or 0.
	announced  time.Duration
	firstMax   int
	lastOfMax  bool
	answered   bool
	unpooled   bool
	probing    bool
	counted    bool // in Pool.idle
	closed     bool
	strayProbe [1]byte
	key        Key
	firstWait  firstWait
	// These are set if the Conn stands for a stream.
	sharedConn *SharedConn
	stream     Stream
}

// Key returns what the connection may be reused for.
func (c *Conn) Key() Key { return c.key }

// Own makes the connection one client's alone, from now on.
func (c *Conn) Own(owner uint64) {
	c.key.Owner = owner
	c.lastBucket = nil
}

func (c *Conn) lend(t *loop.Task, l *local) {
	now := l.loop.Now()
	c.Handler = t
	c.lent = now
	c.IdleAge = now - c.idleSince
	c.Requests++
	l.requests++
	l.counters.Requests++
	if c.Fresh {
		return
	}
	l.counters.Reused++
	if c.probing {
		c.probing = false
		c.StopProbing()
	}
	if c.firstWait.since == 0 && !c.answered { // opened ahead of need, and perhaps never accepted
		s := c.dest.server
		s.mu.Lock()
		s.capacity.await(&c.firstWait, now)
		s.unlock()
		l.startWatch()
	}
}

// Answered tells the pool that a response has begun to arrive.
func (c *Conn) Answered() {
	if c.Shared() {
		return // its shared connection tells
	}
	l, now := c.local, c.Loop.Now()
	if took := now - c.lent; l.typical == 0 {
		l.typical = took
	} else if c.answered || took < stallTime(l.typical, false) { // else it may have waited in the accept queue
		l.typical += (took - l.typical) / 16
	}
	if !c.answered {
		c.answered = true
		c.dest.server.answered(c, now)
	}
	if !c.Fresh {
		c.dest.server.sawReuse()
	}
	if !c.Fresh && c.IdleAge > presumedSafe {
		c.dest.server.sawOpen(c.IdleAge)
	}
}

// Announce takes the timeout= and max= of a response's Keep-Alive field; each is -1 if absent.
func (c *Conn) Announce(timeout time.Duration, most int) {
	if timeout >= 0 {
		c.announced = max(belowAnnounced(timeout), 1)
		if c.dest.server.announced.Load() != int64(timeout) {
			c.dest.server.announced.Store(int64(timeout))
		}
	}
	if c.Requests == 1 {
		c.firstMax = most
	}
	// Some servers count down; others repeat their total.
	c.lastOfMax = most >= 0 && (most <= 1 || most == c.firstMax && c.Requests >= most)
}

// Discard closes a lent connection.
func (c *Conn) Discard(reason CloseReason) {
	if c.Shared() {
		c.endStream(false, reason)
		return
	}
	if reason == ClosedStale {
		c.learnFromStale()
	}
	if reason == ClosedStale || reason == ClosedFailed || reason == ClosedIncomplete {
		// After an ordinary close the kernel would go on trying to deliver the request.
		if pending, _ := c.Unacknowledged(); pending {
			c.Reset()
		}
	}
	c.local.release()
	c.close(reason)
}

// learnFromStale notes what a failure on reuse says about the backend.
func (c *Conn) learnFromStale() {
	s := c.dest.server
	if c.Requests == 2 {
		s.sawCloseAfterOne(c.IdleAge, c.Loop.Now())
	}
	if c.IdleAge >= presumedSafe && c.CrossedRequest() { // a later close was no idle timeout
		s.sawClose(c.IdleAge, false)
	}
}

// Keepable tells whether the connection was made to outlast its request.
func (c *Conn) Keepable() bool { return !c.unpooled || c.key.Owner != 0 }

// Return takes a connection back after a complete, exactly framed exchange.
func (c *Conn) Return() {
	if c.Shared() {
		c.endStream(true, 0)
		return
	}
	l, policy, now := c.local, c.dest.Pool.Policy(), c.Loop.Now()
	l.release()
	c.Fresh = false
	c.Handler = (*idleConn)(c)
	c.idleSince = now
	if reason, reasonToClose := c.reasonToClose(policy, now); reasonToClose {
		c.close(reason)
		return
	}
	if s := c.dest.server; s.connsWanted.Load() && s.offer(c, now) {
		return
	}
	l.keep(c, policy)
}

func (c *Conn) reasonToClose(policy *Policy, now loop.Instant) (CloseReason, bool) {
	if (c.unpooled || !policy.Keeps()) && c.key.Owner == 0 {
		return ClosedUnpooled, true
	}
	if reason, usedUp := c.usedUp(policy, now); usedUp {
		return reason, true
	}
	if err := c.idleEvent(); err != nil {
		c.learnFromDisturbance(err, 0)
		return reasonFor(err), true
	}
	switch {
	case c.key.Owner != 0:
	case c.Residue != NoResidue && c.unsafeToKeep(now):
		return ClosedUnsafe, true
	case c.dest.server.has(ClosesSilently, now) && c.local.idle.Load() >= silentSample:
		return ClosedByResponse, true
	}
	return 0, false
}

// usedUp tells that the connection may take no more requests.
func (c *Conn) usedUp(policy *Policy, now loop.Instant) (CloseReason, bool) {
	switch owned := c.key.Owner != 0; {
	case c.dest.retired.Load(), c.generation != c.dest.generation.Load() && !owned:
		return ClosedRetired, true
	case c.lastOfMax:
		return ClosedBackendLimit, true
	case c.Requests >= policy.Requests && !owned:
		return ClosedRequests, true
	case now > c.expires && !owned:
		return ClosedLifetime, true
	}
	return 0, false
}

var errStray = errors.New("bytes out of turn")

// idleEvent returns what has happened to a connection that should be silent.
func (c *Conn) idleEvent() error {
	switch {
	case !c.Readable():
		return nil
	case c.Session != nil && c.Session.Tend():
		return nil
	case c.Session != nil:
		return io.EOF
	}
	switch _, err := c.TryRead(c.strayProbe[:]); err {
	case loop.ErrAgain:
		return nil
	case nil:
		return errStray
	default:
		return err
	}
}

func reasonFor(idleEvent error) CloseReason {
	if idleEvent == errStray {
		return ClosedStray
	}
	return ClosedByPeer
}

// idleConn is a Conn as the handler of its events while it is idle.
type idleConn Conn

func (i *idleConn) OnEvent() {
	if c := (*Conn)(i); c.bucket != nil {
		c.checkIdle()
	}
}

// checkIdle closes an idle connection that is no longer silent, and tells whether it is still good.
func (c *Conn) checkIdle() bool {
	err := c.idleEvent()
	if err == nil {
		return true
	}
	age, b := c.Loop.Now()-c.idleSince, c.bucket
	if err == unix.ETIMEDOUT {
		age -= probeCount * probeInterval // it died before the probes began
	}
	c.learnFromDisturbance(err, age)
	c.close(reasonFor(err))
	if age >= presumedSafe {
		b.timer.Set(c.Loop.Now()) // for others of the same age
	}
	return false
}

// learnFromDisturbance notes what a close or bytes, at an idle age, say about the backend.
func (c *Conn) learnFromDisturbance(err error, age time.Duration) {
	s := c.dest.server
	if err == errStray && age < presumedSafe {
		c.SawStrayBytes()
	} else if err != errStray && c.Requests == 1 {
		s.sawCloseAfterOne(age, c.Loop.Now())
	}
	// Later bytes teach as a close does: some servers send a 408 when they time out.
	s.sawClose(age, c.key.onTrial)
}

func (c *Conn) close(reason CloseReason) {
	if c.closed {
		return
	}
	wasIdle := c.bucket != nil
	if wasIdle {
		c.bucket.remove(c)
	}
	c.closed = true
	c.Close()
	d, l := c.dest, c.local
	l.counters.Closes[reason]++
	if reason == ClosedBackendLimit {
		l.counters.UntilLimit += int64(c.Requests)
	}
	if !c.unpooled {
		d.server.pooled.Add(-1)
	}
	open := d.open.Add(-1)
	d.server.mu.Lock()
	d.server.capacity.closed(&c.firstWait, l.loop.Now())
	d.server.admitWaiters(l.loop.Now())
	d.server.unlock()
	if open < d.floor.Load() {
		d.warm.Load().start()
	}
	if wasIdle && c.OnLost != nil {
		c.OnLost()
	}
}
