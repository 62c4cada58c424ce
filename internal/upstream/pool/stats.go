package pool

import (
	"syscall"
	"time"

	"warmline/internal/loop"
	"warmline/internal/metric"
)

// A DialReason says why a request did not reuse a connection.
type DialReason uint8

// The reasons for a dial.
const (
	DialedEmpty      DialReason = iota // none was idle
	DialedUnproven                     // those idle were not known to be safe for a request that cannot be replayed
	DialedRetry                        // a reused one had failed
	DialedUnpooled                     // pooling is off
	DialedWarm                         // ahead of need, for min=
	DialedNoUpstream                   // only an upstream block would have let it reuse one
	DialReasons
)

func (r DialReason) String() string {
	return [DialReasons]string{"none_idle", "unproven_age", "retry", "unpooled", "prewarm", "no_upstream"}[r]
}

// unpooled tells that a connection made for this reason is not kept.
func (r DialReason) unpooled() bool { return r == DialedUnpooled || r == DialedNoUpstream }

// A CloseReason says why a connection ended.
type CloseReason uint8

// The reasons for a close.
const (
	ClosedUnpooled     CloseReason = iota // pooling is off, or the protocol has none
	ClosedAsked                           // our request said "Connection: close", or was HTTP/1.0
	ClosedByResponse                      // the response said so, or had no length
	ClosedBackendLimit                    // the same after earlier responses, or its Keep-Alive max= was reached
	ClosedUnsafe                          // the exchange may have left bytes behind
	ClosedIncomplete                      // the response was not read to its end
	ClosedFailed                          // an error or timeout
	ClosedStale                           // it failed on reuse
	ClosedUpgraded                        // it was a tunnel
	ClosedByPeer                          // the backend closed it while idle
	ClosedStray                           // the backend sent bytes out of turn
	ClosedPoolFull                        // keepalive N, or max=
	ClosedSurplus                         // demand has fallen
	ClosedIdleTimeout                     // keepalive_timeout
	ClosedIdleLimit                       // before the backend's idle timeout
	ClosedRequests                        // keepalive_requests
	ClosedLifetime                        // keepalive_time
	ClosedPinned                          // to free a process or thread of the backend
	ClosedShortage                        // to free a descriptor or port
	ClosedRetired                         // its server was removed, its client left, or a reload replaced it
	CloseReasons
)

func (r CloseReason) String() string {
	return [CloseReasons]string{"unpooled", "request_close", "response_close", "backend_request_limit", "unsafe",
		"incomplete", "error", "stale", "upgrade", "backend_idle_close", "stray_bytes", "pool_full", "surplus",
		"keepalive_timeout", "backend_idle_limit", "keepalive_requests", "keepalive_time", "pinned_workers",
		"shortage", "retired"}[r]
}

// Counters are one loop's account of a Dest. Over all loops, dials minus
// closes is the number of open connections.
type Counters struct {
	// Requests counts connections lent; Reused, those that were open already.
	Requests, Reused, Borrowed int64
	// Dials counts the connections made, and FailedDials the attempts that made none.
	Dials       [DialReasons]int64
	FailedDials int64
	// LocalFaults counts the times that ports or descriptors ran out; PortFaults, those for ports.
	LocalFaults, PortFaults int64
	// Queued counts the requests that waited for a connection.
	Queued int64
	Closes [CloseReasons]int64
	// UntilLimit adds up the requests on the connections that ended as ClosedBackendLimit.
	UntilLimit int64
	// Failures counts the attempts that failed, and Retries those after which the request was sent again.
	Failures, Retries [Faults]int64
	// ConnectTime includes any handshake. ResponseTime runs from the attempt's start to the response's header.
	ConnectTime, ResponseTime metric.Histogram
	// Duration runs to the attempt's end.
	Duration       metric.Histogram
	Responses      metric.Codes
	Sent, Received int64
}

// An Account is one loop's [Counters] for a Dest, with what cannot simply be added up.
type Account struct {
	Counters
	// Tally is how the attempts ended.
	Tally metric.Tally
	// Times and Pace have the same observations as ResponseTime.
	Times metric.Spread
	Pace  metric.Pace
	// DialErrno is why the last connection was not made, or 0 if it was its handshake that failed.
	DialErrno syscall.Errno
}

// ObserveAnswer records how long an answer took to begin.
func (a *Account) ObserveAnswer(took time.Duration, now loop.Instant) {
	a.ResponseTime.Observe(took)
	a.Times.Observe(took)
	a.Pace.Observe(took, now)
}

// PeekAccount returns a loop's account, or nil if it has none yet. Only that loop may read it.
func (d *Dest) PeekAccount(l *loop.Loop) *Account {
	if local := d.locals[l.ID].Load(); local != nil {
		return local.counters
	}
	return nil
}

// Counters returns a loop's counters, which only that loop may read.
func (d *Dest) Counters(l *loop.Loop) Counters {
	if local := d.locals[l.ID].Load(); local != nil {
		return local.counters.Counters
	}
	return Counters{}
}

// A Status is the state of a Dest at one moment.
type Status struct {
	Open, Active, Idle, Waiting int
	// Needed is how many connections recent demand calls for.
	Needed int
	// IdleLimit is the age at which the backend was seen to close, and Announced what it says. 0 is unknown.
	IdleLimit, Announced time.Duration
	// IdleLimitRecurs tells that the backend has closed at that age on two occasions, so that it was not just a stop.
	IdleLimitRecurs bool
	// Capacity is how many connections the backend serves at once, or 0.
	Capacity int
	Quirks   []Quirk
}

// Status may be called from any goroutine.
func (d *Dest) Status() Status {
	s := d.server
	status := Status{Open: int(d.open.Load()), Active: int(d.active.Load()), Announced: time.Duration(s.announced.Load())}
	for i := range d.locals {
		status.Idle += d.idleOn(i)
	}
	for q := range quirkKinds {
		if s.has(q, loop.Clock()) {
			status.Quirks = append(status.Quirks, q)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Needed = d.demand.Need()
	status.Waiting = s.waiters.Len()
	status.IdleLimit = s.ages.limit
	status.Capacity = s.capacity.limit
	status.IdleLimitRecurs = s.ages.recurs
	return status
}
