package upstreams

import (
	"time"

	"warmline/internal/logging"
	"warmline/internal/upstream/pool"
)

// A Condition is a case of a directive such as proxy_next_upstream, or a set of them.
type Condition uint16

// The cases that every protocol has.
const (
	OnError Condition = 1 << iota
	OnTimeout
	// Off overrides all others.
	Off
	// FirstOwnCondition is the lowest bit that is free for a protocol's own cases.
	FirstOwnCondition
)

// A RetryPolicy is the *_next_upstream directives.
type RetryPolicy struct {
	On Condition
	// Tries limits the servers that are tried, and Timeout the time in which another may be. 0 is no limit.
	Tries   int
	Timeout time.Duration
}

// IsOff tells that nothing may be sent twice, not even on a new connection to the same server.
func (p *RetryPolicy) IsOff() bool { return p.On&Off != 0 }

// Covers tells whether a failure calls for another server.
func (p *RetryPolicy) Covers(c Condition) bool { return p.On&c != 0 && !p.IsOff() }

// A Failure is how an attempt went wrong. The zero Failure is success.
type Failure struct {
	Condition Condition
	// Name is the condition's, for $upstream_retry_reason.
	Name  string
	Fault pool.Fault
	// Harmless tells an answer that sends the session on without counting against the server, as a 404 does.
	Harmless bool
}

// A Decision is what follows an attempt.
type Decision uint8

// The decisions.
const (
	// Accept passes the server's answer on to the client.
	Accept Decision = iota
	TryNext
	// GiveUp ends the session with the failure.
	GiveUp
)

// HasTriesLeft tells whether the policy and the group leave another server to try.
func (a *Attempts) HasTriesLeft() bool { return a.pick.Tries > 0 }

func (a *Attempts) inTime() bool {
	return a.policy.Timeout == 0 || a.Session.Loop.Now()-a.began < a.policy.Timeout
}

// Judge counts the current attempt for or against its server, and decides what
// follows. resendable tells that sending everything again can do no harm.
func (a *Attempts) Judge(f Failure, resendable bool) Decision {
	now := a.Session.Loop.Now()
	if f.Condition == 0 {
		a.server.Succeeded(now)
		a.accept()
		return Accept
	}
	retry := a.policy.Covers(f.Condition) && a.HasTriesLeft() && a.inTime() && resendable
	a.count(f, retry)
	// As in nginx, an answer counts against its server only if the session moves on because of it.
	passedOn := f.Fault == pool.FaultStatus && !retry
	switch {
	case f.Harmless || passedOn:
		a.server.Succeeded(now)
	case f.Fault != pool.FaultStale && f.Fault != pool.FaultLocal:
		if suspended := a.server.Failed(now); suspended {
			a.Session.Logf(logging.Warn, "upstream server temporarily disabled")
		}
	}
	switch {
	case retry:
		return TryNext
	case passedOn:
		a.accept()
		return Accept
	}
	return GiveUp
}

func (a *Attempts) count(f Failure, retry bool) {
	attempt, counters := a.Current(), a.Counters()
	attempt.Failure = f
	if retry {
		attempt.RetryReason = f.Name
		counters.Retries[f.Fault]++
	}
	if !f.Harmless {
		counters.Failures[f.Fault]++
	}
}
