package relay

import (
	"warmline/internal/http/httpd"
	"warmline/internal/metric"
)

// This file tells the status how each attempt went, in the tally of its server.

// A FailureReader is a [Protocol] whose responses can report a failure under status 200, as gRPC's do.
type FailureReader interface {
	ReportsFailure(*Response) bool
}

// An attemptTally is what the current attempt has yet to tell.
type attemptTally struct {
	outcome metric.Outcome
	waiting bool
}

func (x *Exchange) tallyBegin() {
	// While a body is being passed on, the backend may be waiting for the client.
	keepsClientWaiting := !x.R.Body.Streaming() && !x.R.InBackground()
	x.tally = attemptTally{outcome: metric.Uncounted, waiting: keepsClientWaiting}
	if !x.R.InBackground() {
		x.R.Sheet().Upstream = x.upstreamName()
	}
	if x.tally.waiting {
		x.attempts.Counters().Tally.BeginWait(x.R.Loop.Now())
	}
}

// tallyHeader is called when the header has come, or will not.
func (x *Exchange) tallyHeader(f failure) {
	tally := &x.attempts.Counters().Tally
	now := x.R.Loop.Now()
	x.endWait(tally)
	switch a := x.attempts.Current(); {
	case f.kind == abandoned && f.status == httpd.StatusClientClosed && now-a.Began >= metric.Patience:
		x.tally.outcome = metric.GaveUp
	case f.kind == abandoned, f.kind == stale, f.kind == ofProxy: // none of these is the server's doing
	case f.kind == noFailure:
		tally.Answered(now)
		x.tally.outcome = metric.OutcomeOfStatus(x.Response.Status)
	case a.Connected < 0:
		x.tally.outcome = metric.Unreachable
	default:
		x.tally.outcome = metric.NoAnswer
	}
}

func (x *Exchange) endWait(tally *metric.Tally) {
	if x.tally.waiting {
		x.tally.waiting = false
		tally.EndWait()
	}
}

// tallyShortBody is called when a body ends early, because of the client or else the backend.
func (x *Exchange) tallyShortBody(byClient bool) {
	// A stream of events may pause for long, but a body with a length has no reason to.
	stalled := x.receiver.left > 0 && x.R.Loop.Now()-x.progress >= 2*metric.Patience
	switch {
	case !byClient:
		x.tally.outcome = metric.Cut
	case stalled:
		x.tally.outcome = metric.GaveUp
		x.R.CountAs(metric.GaveUp)
	}
}

func (x *Exchange) tallyEnd() {
	tally := &x.attempts.Counters().Tally
	x.endWait(tally)
	if reader := x.Relay.failureReader; reader != nil && x.receiver.state == ended && reader.ReportsFailure(&x.Response) {
		x.tally.outcome = metric.ServerError
		x.R.CountAs(metric.ServerError)
	}
	tally.Count(x.tally.outcome, x.R.Loop.Now())
	if x.tally.outcome != metric.Served && x.tally.outcome != metric.Uncounted {
		x.blameUpstream()
	}
}

func (x *Exchange) blameUpstream() {
	x.R.Blame(metric.Culprit{Source: metric.Backend, Name: x.upstreamName()})
}

func (x *Exchange) upstreamName() string { return x.to.Group.State.Pool.Name }
