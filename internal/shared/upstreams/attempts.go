package upstreams

import (
	"time"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
)

// A Target is where a session is passed.
type Target struct {
	// Group has the servers. It is the Block's own, unless the address came from variables.
	Group *balance.Group
	// Block has the settings. All addresses from variables share one.
	Block *Block
}

// An Attempt is the record of one server that was tried. The relay fills in all that it measures.
type Attempt struct {
	// Address is the server's, or the group's name if no server was available.
	Address string
	Began   loop.Instant
	// Connected, Answered and Ended count from Began. They are negative until they happen.
	Connected, Answered, Ended time.Duration
	// Status is the server's, or the one that its failure calls for.
	Status int
	// Length is that of the response's body. Received and Sent count all bytes.
	Length, Received, Sent int64
	// ConnectionRequests is [pool.Conn.Requests], and Reused the opposite of [pool.Conn.Fresh].
	ConnectionRequests int
	Reused             bool
	// Failure is the zero Failure unless the attempt has failed.
	Failure Failure
	// RetryReason says why the session was passed on again after this attempt began.
	RetryReason string

	// startsGroup tells the first attempt at a Target, and noServer one for which none was available.
	startsGroup, noServer bool
}

// An Observer watches attempts, to count, trace or learn from them. It is
// called on the session's loop, while [Attempts.Server] and [Attempts.Current] describe the attempt.
type Observer interface {
	// Accepted is called when a server's answer is the one that the client will get.
	Accepted(*Attempts)
	// Ended is called at the end of every attempt that had a server.
	Ended(*Attempts)
}

// Attempts takes one session through the servers of its targets: it picks a
// server, judges how that did, decides whether to try another, and keeps the
// record behind the $upstream_* variables. It never touches a connection, so it
// serves any protocol. A relay embeds one, and calls:
//
//	a.Begin(session, target, policy)
//	for err := a.First(cancel); err == nil; err = a.Next() {
//		// take a connection from a.Server().Dest, and use it
//		if a.Judge(failure, resendable) != TryNext {
//			break // and call a.End once the answer has been passed on
//		}
//		a.End(false)
//	}
type Attempts struct {
	Session *session.Session
	Target  Target
	// Record has the attempts at all the session's targets so far.
	Record []Attempt
	// Queued is how long the session waited for its latest target's first server.
	Queued time.Duration

	policy *RetryPolicy
	pick   balance.Pick
	began  loop.Instant
	// server is nil between attempts.
	server *balance.Member
	// counters are that server's on this loop.
	counters *pool.Account
	// accepted tells that the current server's answer goes to the client.
	accepted bool
}

// Reset forgets the session, and keeps memory for the next. No attempt may be under way.
func (a *Attempts) Reset() {
	a.pick.Reset()
	a.Session = nil
	a.Target = Target{}
	a.Record = a.Record[:0]
	a.policy = nil
}

// Begin turns to a target. Attempts at earlier ones stay in the record.
func (a *Attempts) Begin(s *session.Session, target Target, policy *RetryPolicy) {
	a.Session = s
	a.Target = target
	a.Queued = 0
	a.policy = policy
	a.pick.Begin(target.Group)
	a.pick.Client = s.Remote.IP.Addr()
	if key := target.Block.HashKey; key != nil {
		a.pick.Key = s.Expand(key)
	}
	if route := target.Block.Route; route != nil {
		a.pick.Route = route(s)
	}
}

// Prefer has a server tried first, if it is available.
func (a *Attempts) Prefer(peer *balance.Peer) { a.pick.Preferred = peer }

// First begins the first attempt, waiting in the block's queue if it has one.
// It returns cancel's error, or else one that it has logged.
func (a *Attempts) First(cancel loop.Canceller) error {
	l := a.Session.Loop
	a.began = l.Now()
	server, err := a.pick.Await(a.Session.Task, cancel)
	a.Queued = l.Now() - a.began
	if a.policy.Tries > 0 {
		a.pick.Tries = min(a.pick.Tries, a.policy.Tries-1)
	}
	if err == session.ErrClientGone {
		return err
	}
	a.start(server, err)
	a.Current().startsGroup = true
	return err
}

// Next begins another attempt, after [TryNext]. It returns an error, which it has logged, if no server is left.
func (a *Attempts) Next() (err error) {
	server := a.pick.Next(a.Session.Loop.Now())
	if server == nil {
		err = balance.ErrNoLiveServers
	}
	a.start(server, err)
	return err
}

// start records an attempt at a server, or that there was none and why.
func (a *Attempts) start(server *balance.Member, whyNone error) {
	now := a.Session.Loop.Now()
	a.Record = append(a.Record, Attempt{Began: now, Connected: -1, Answered: -1, Ended: -1})
	attempt := a.Current()
	if server == nil {
		attempt.Address = a.Target.Group.Name
		attempt.Ended = 0
		attempt.noServer = true
		a.Session.Logf(logging.Error, "%v while connecting to upstream", whyNone)
		return
	}
	attempt.Address = server.Label
	a.server = server
	a.counters = server.Dest.Account(a.Session.Loop)
	if a.Target.Group.Timing.Until != balance.Untimed {
		server.StartTiming(now)
	}
}

// Server returns the server of the attempt that is under way, or nil.
func (a *Attempts) Server() *balance.Member { return a.server }

// Current returns the latest attempt. There must be one.
func (a *Attempts) Current() *Attempt { return &a.Record[len(a.Record)-1] }

// Counters returns this loop's counters for the current server.
func (a *Attempts) Counters() *pool.Account { return a.counters }

// WasAccepted tells whether the current server's answer goes to the client.
func (a *Attempts) WasAccepted() bool { return a.accepted }

// Connected notes the connection that the current attempt has got.
func (a *Attempts) Connected(c *pool.Conn) {
	attempt := a.Current()
	attempt.Connected = a.Session.Loop.Now() - attempt.Began
	attempt.Reused = !c.Fresh
	attempt.ConnectionRequests = c.Requests
}

// Answered notes that the current server's answer has begun. For HTTP that is the whole header.
func (a *Attempts) Answered(status int) {
	attempt := a.Current()
	attempt.Answered = a.Session.Loop.Now() - attempt.Began
	attempt.Status = status
	a.Counters().ObserveAnswer(attempt.Answered, a.Session.Loop.Now())
	if a.Target.Group.Timing.Until == balance.FirstByte {
		a.server.StopTiming(attempt.Began, a.Session.Loop.Now(), true)
	}
}

// Repeat notes that the current server is asked again within the same attempt, which costs no try.
func (a *Attempts) Repeat(fault pool.Fault, reason string) {
	attempt := a.Current()
	attempt.RetryReason = reason
	attempt.Sent = 0
	attempt.Received = 0
	a.Counters().Retries[fault]++
}

func (a *Attempts) accept() {
	a.accepted = true
	if a.Target.Group.Timing.Until == balance.Header {
		a.server.StopTiming(a.Current().Began, a.Session.Loop.Now(), true)
	}
	for _, o := range a.Target.Block.observers {
		o.Accepted(a)
	}
}

func (a *Attempts) countEnded(ended *Attempt) {
	c := a.Counters()
	c.Duration.Observe(ended.Ended)
	c.Sent += ended.Sent
	c.Received += ended.Received
	if ended.Status != 0 {
		c.Responses.Count(ended.Status, 1)
	}
}

// End ends the attempt that is under way, if there is one. whole tells that the server's answer was read to its end.
func (a *Attempts) End(whole bool) {
	if a.server == nil {
		return
	}
	attempt, now := a.Current(), a.Session.Loop.Now()
	attempt.Ended = now - attempt.Began
	a.countEnded(attempt)
	// An answer that was passed over says nothing of the time that a good one takes.
	switch until := a.Target.Group.Timing.Until; {
	case until == balance.LastByte:
		a.server.StopTiming(attempt.Began, now, whole && a.accepted)
	case until == balance.Header && !a.accepted, until == balance.FirstByte && attempt.Answered < 0:
		a.server.StopTiming(attempt.Began, now, false)
	}
	for _, o := range a.Target.Block.observers {
		o.Ended(a)
	}
	a.server.Release()
	a.server = nil
	a.counters = nil
	a.accepted = false
}
