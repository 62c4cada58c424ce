package relay

import (
	"cmp"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// Fetch sends the request, to one server after another if need be, until a
// response's header has arrived. It returns Next, or the status to answer with.
func (x *Exchange) Fetch() httpd.Result {
	if err := x.Cancelled(); err != nil && !x.isFreshDelivery() {
		return x.R.Refuse(httpd.StatusClientClosed, "%v before its request was passed on", err)
	}
	if x.to.Group == nil {
		if res := x.locate(); res != httpd.Next {
			return res
		}
	}
	if res := x.prepare(); res != httpd.Next {
		return res
	}
	err := x.attempts.First(x)
	for ; err == nil; err = x.attempts.Next() {
		x.tallyBegin()
		f := x.tryServer()
		x.tallyHeader(f)
		if res, final := x.judgeAttempt(f); final {
			return res
		}
	}
	if err == session.ErrClientGone {
		return httpd.StatusClientClosed
	}
	x.attempts.Current().Status = httpd.StatusBadGateway
	x.Failure = OnError
	x.blameUpstream()
	return httpd.StatusBadGateway
}

// isFreshDelivery tells a body that has only just come, from a client that never meant to wait for the answer.
func (x *Exchange) isFreshDelivery() bool {
	if !x.R.Body.Pending() || x.R.Cancelled() != nil {
		return false
	}
	waited, _ := loop.Silence(x.R.Client.FD())
	return waited < 50*time.Millisecond
}

// prepare reads the client's body as far as it must be, encodes the request, and settles what connection it needs.
func (x *Exchange) prepare() httpd.Result {
	r, rl := x.R, x.Relay
	stream := !rl.RequestBuffering && !x.Upload.Omit && (!x.Upload.NeedsLength || !r.Body.Unsized)
	if res := r.ReadBody(stream); res != httpd.Next {
		return res
	}
	x.Upload.Method = cmp.Or(x.Method, r.Method)
	x.Upload.HasBody = !x.Upload.Omit && (r.Body.Streaming() || r.Body.Size() > 0)
	const ownFields = 384
	x.sender.head = loop.Bytes(r.Arena.End(x.codec.AppendRequest(r.Arena.Begin(r.HeadSize + ownFields))))
	x.attempts.Begin(&r.Session, x.to.Target, &rl.NextUpstream)
	if x.to.Block.Policy.PerLocation {
		x.Want.Key.Location = rl.location
	}
	rl.Bind.Complete(&r.Session, &x.Want.Key.Dial)
	x.chooseReuse()
	if x.to.tlsScheme != "" || x.to.tlsHost != "" || rl.tlsHost != "" {
		x.secure()
	}
	x.returnToOwnServer()
	if r.Failed() {
		return httpd.StatusInternalServerError
	}
	return httpd.Next
}

// mayResend tells whether sending the request again can do no harm.
func (x *Exchange) mayResend() bool {
	repeatable := !x.Upload.Unreplayable || x.Relay.NextUpstream.On&NonIdempotent != 0
	return !x.sender.consumedStream && (!x.sender.delivered || repeatable)
}

// judgeAttempt has an attempt judged. Unless the result is final, the next server is tried.
func (x *Exchange) judgeAttempt(f failure) (res httpd.Result, final bool) {
	if f.kind == abandoned {
		x.endAttempt(pool.ClosedIncomplete)
		return f.status, true
	}
	if f.kind == noFailure {
		listed := x.statusFailure()
		if x.attempts.Judge(listed, x.mayResend()) == upstreams.Accept {
			return httpd.Next, true
		}
		x.Failure = listed.Condition
		x.SkipBody()
		return httpd.Next, false
	}
	decision := x.attempts.Judge(f.forJudging(), x.mayResend())
	x.attempts.Current().Status = int(f.gatewayStatus())
	x.Failure = f.condition
	x.endAttempt(pool.ClosedFailed)
	return f.gatewayStatus(), decision == upstreams.GiveUp
}

// tryServer asks the chosen server, and once more on a new connection if a reused one failed.
func (x *Exchange) tryServer() failure {
	deliveredBefore := x.sender.delivered
	x.Want.Fresh = false
	first := x.askUntilProcessed()
	switch first.kind {
	case stale:
		return x.askAgain(first, "stale")
	case closedLate:
		// After any error on a connection from an upstream block, nginx allows one more try.
		if x.InBlock() && x.Relay.NextUpstream.Covers(OnError) && !x.attempts.HasTriesLeft() {
			return x.askAgain(first, nameOf(OnError))
		}
	case withheld:
		if refusesUnrun(int(first.status)) {
			x.sender.delivered = deliveredBefore
		}
		return x.askAfterWithholding(first)
	}
	return first
}

// askAgain sends the request on a new connection. If that is not allowed, the first failure stands.
func (x *Exchange) askAgain(first failure, reason string) failure {
	if !x.mayResendStale() {
		return first
	}
	x.closeConn(pool.ClosedFailed)
	x.attempts.Repeat(first.forJudging().Fault, reason)
	x.Want.Fresh = true
	return x.askUntilProcessed()
}

// askAfterWithholding is askAgain, and learns from it: the withheld answer
// was about the request itself only if a new connection gives the same.
func (x *Exchange) askAfterWithholding(first failure) failure {
	second := x.askAgain(first, "stale")
	if second.kind != noFailure || x.Response.Status != int(first.status) {
		x.attempts.Server().Dest.SawBodyLeft(x.R.Loop.Now())
	}
	if second.kind == withheld {
		return abandon(first.status) // it may be the right status, so only the page is ours
	}
	return second
}

// ask takes a connection to the chosen server, sends the request and reads the response's header.
func (x *Exchange) ask() failure {
	r, dest := x.R, x.attempts.Server().Dest
	x.Want.Deadline = r.Loop.After(x.Relay.ConnectTimeout)
	x.Want.QueueTimeout = x.Relay.ReadTimeout
	x.Want.Key.Owner = x.ownerAt(dest)
	conn, err := dest.Get(r.Task, &x.Want)
	if err != nil {
		return x.connectFailure(err)
	}
	x.conn = conn
	x.attempts.Connected(conn)
	x.rewind()
	loop.Uses(r.Task, conn)
	loop.UsesAll(r.Task, x.Response.Header)
	loop.UsesAll(r.Task, x.attempts.Record)
	err = x.readHead()
	if err == nil {
		x.attempts.Answered(x.Response.Status)
		return failure{}
	}
	f := x.headerFailure(err)
	if f.kind == stale || f.kind == withheld {
		x.closeConn(pool.ClosedStale)
	}
	return f
}

// rewind prepares for sending the request on the connection that was just taken.
func (x *Exchange) rewind() {
	resp := &x.Response
	*resp = Response{Header: resp.Header[:0], Trailer: resp.Trailer[:0], Length: -1}
	x.receiver.rewind(x.conn)
	x.sender.rewind(x)
	x.codec.Rewind()
}
