package relay

import (
	"cmp"
	"errors"
	"io"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/ssl"
	"warmline/internal/upstream"
	"warmline/internal/upstream/pool"
)

// An attempt is the record of one server that was tried. Times that were not reached are negative.
type attempt struct {
	address                      string
	began                        loop.Instant
	connected, answered, ended   time.Duration
	status                       int
	length, received, sent       int64
	connectionRequests           int
	reused, startsGroup, noPeers bool
	// retryReason says why the request was sent again after this attempt began.
	retryReason string
}

func (a *attempt) end(now loop.Instant) { a.ended = now - a.began }

func (x *Exchange) current() *attempt { return &x.attempts[len(x.attempts)-1] }

func (x *Exchange) record(address string, first bool) *attempt {
	x.attempts = append(x.attempts, attempt{
		address: address, began: x.R.Loop.Now(), connected: -1, answered: -1, ended: -1, startsGroup: first,
	})
	return x.current()
}

// A failure is how an attempt went wrong. The zero failure is success.
type failure struct {
	condition Condition
	// verdict ends the request whatever the retry rules say, as when the client has left.
	verdict httpd.Result
	// stale tells that a reused connection was dead, which says nothing against the server.
	stale bool
	local bool
	// late tells that a reused connection ended after the backend had had the request for a while.
	late bool
	// withheld is the status of an answer that may have been about another request's body.
	withheld int
	// unprocessed tells that the backend refused a stream without acting on it.
	unprocessed bool
}

// Fetch sends the request, to one server after another if need be, until a
// response's header has arrived. It returns Next, or the status to answer with.
func (x *Exchange) Fetch() httpd.Result {
	if err := x.Cancelled(); err != nil && !x.isFreshDelivery() {
		return x.R.Refuse(httpd.StatusClientClosed, "%v before its request was passed on", err)
	}
	if x.group == nil {
		if res := x.locate(); res != httpd.Next {
			return res
		}
	}
	if res := x.prepare(); res != httpd.Next {
		return res
	}
	r, began := x.R, x.R.Loop.Now()
	var err error
	x.member, err = x.pick.Await(r.Task, x)
	x.queued = r.Loop.Now() - began
	if x.Relay.NextTries > 0 {
		x.pick.Tries = min(x.pick.Tries, x.Relay.NextTries-1)
	}
	for first := true; x.member != nil; first = false {
		x.record(x.member.Label, first)
		x.reportBegun()
		x.tallyBegin()
		f := x.tryServer()
		x.tallyHeader(f)
		if res, final := x.judge(f, began); final {
			return res
		}
		x.member = x.pick.Next(r.Loop.Now())
	}
	if err == session.ErrClientGone {
		return httpd.StatusClientClosed
	}
	a := x.record(x.group.Name, err != nil)
	a.status = httpd.StatusBadGateway
	a.ended = 0
	a.noPeers = true
	x.Failure = OnError
	r.Logf(logging.Error, "%v while connecting to upstream", cmp.Or(err, upstream.ErrNoLiveServers))
	return httpd.StatusBadGateway
}

// tryServer asks the chosen server, and once more on a new connection if a reused one failed.
func (x *Exchange) tryServer() failure {
	a, delivered := x.current(), x.delivered
	f := x.try(false)
	if refusesUnrun(f.withheld) {
		x.delivered = delivered
	}
	// After any error on a connection from an upstream block, nginx allows one more try.
	extraTry := f.late && x.InBlock() && x.Relay.NextUpstream&OnError != 0 && x.pick.Tries == 0
	if !f.stale && !extraTry {
		return f
	}
	withheld := f.withheld
	if x.mayResendStale() {
		x.closeConn(pool.ClosedFailed)
		a.retryReason = "stale"
		if extraTry {
			a.retryReason = OnError.name()
		}
		a.sent = 0
		a.received = 0
		x.account().Retries[f.fault()]++
		f = x.try(true)
	}
	if withheld != 0 && withheld != a.status {
		x.member.Dest.SawBodyLeft(x.R.Loop.Now())
	}
	if f.withheld != 0 {
		f.verdict = httpd.Result(f.withheld) // it may be the right status, so only the page is ours
	}
	return f
}

// isFreshDelivery tells a body that has only just come, from a client that never meant to wait for the answer.
func (x *Exchange) isFreshDelivery() bool {
	if !x.R.Body.Pending() || x.R.Cancelled() != nil {
		return false
	}
	waited, _ := loop.Silence(x.R.Client.FD())
	return waited < 50*time.Millisecond
}

// prepare reads the client's body as far as it must be, and encodes the request.
func (x *Exchange) prepare() httpd.Result {
	r, rl := x.R, x.Relay
	stream := !rl.RequestBuffering && !x.Upload.Omit && (!x.Upload.NeedsLength || !r.Body.Unsized)
	if res := r.ReadBody(stream); res != httpd.Next {
		return res
	}
	x.Upload.Method = cmp.Or(x.Method, r.Method)
	x.Upload.HasBody = !x.Upload.Omit && (r.Body.Streaming() || r.Body.Size() > 0)
	const ownFields = 384
	x.head = loop.Bytes(r.Arena.End(x.codec.AppendRequest(r.Arena.Begin(r.HeadSize + ownFields))))
	x.pick.Begin(x.group)
	x.pick.Client = r.Remote.IP.Addr()
	if x.block != nil && x.block.HashKey != nil {
		x.pick.Key = r.Expand(x.block.HashKey)
	}
	if x.block != nil && x.block.Sticky != nil {
		x.pick.Route = x.block.Sticky.Route(r)
	}
	if x.block != nil && x.block.Policy.PerLocation {
		x.Want.Key.Location = rl.location
	}
	if rl.Bind != nil && !rl.Bind.IsConstant() {
		text := r.Expand(rl.Bind)
		var ok bool
		x.Want.Key.Dial.Bind, ok = netaddr.ParseIPPort(text)
		if !ok && text != "" {
			r.Logf(logging.Error, `invalid local address "%s"`, text)
		}
	}
	x.chooseReuse()
	x.secure()
	x.returnToOwnServer()
	if r.Failed() {
		return httpd.StatusInternalServerError
	}
	return httpd.Next
}

// mayResend tells whether sending the request again can do no harm.
func (x *Exchange) mayResend() bool {
	return !x.sender.consumedStream && (!x.delivered || !x.Upload.Unreplayable || x.Relay.NextUpstream&NonIdempotent != 0)
}

// judge settles an attempt. Unless the result is final, the next server is tried.
func (x *Exchange) judge(f failure, began loop.Instant) (res httpd.Result, final bool) {
	r, rl, a := x.R, x.Relay, x.current()
	now := r.Loop.Now()
	if f.verdict != httpd.Next {
		x.endAttempt(pool.ClosedIncomplete)
		return f.verdict, true
	}
	res = httpd.StatusBadGateway
	if f.condition == OnTimeout {
		res = httpd.StatusGatewayTimeout
	} else if f.condition == 0 {
		res = httpd.Next
		f.condition = ConditionOf(x.Response.Status) & rl.NextUpstream
	}
	again := f.condition&rl.NextUpstream != 0 && rl.NextUpstream&Off == 0 && x.pick.Tries > 0 &&
		(rl.NextTimeout == 0 || now-began < rl.NextTimeout) && x.mayResend()
	// As in nginx, a status counts against the server only if the request moves on because of it.
	if f.condition&^(On403|On404) == 0 || res == httpd.Next && !again {
		x.member.Succeeded(now)
	} else if !f.stale && !f.local {
		if suspended := x.member.Failed(now); suspended {
			r.Logf(logging.Warn, "upstream server temporarily disabled")
		}
	}
	if f.condition != 0 {
		x.countFailure(f, again)
	}
	if res == httpd.Next && !again {
		x.reportAnswered()
		return res, true
	}
	if res == httpd.Next {
		x.SkipBody()
	} else {
		a.status = int(res)
	}
	x.Failure = f.condition
	if again {
		a.retryReason = f.condition.name()
	}
	x.endAttempt(pool.ClosedFailed)
	return res, !again
}

func (c Condition) name() string {
	for name, condition := range Conditions {
		if condition == c {
			return name
		}
	}
	return ""
}

// tryOnce takes a connection to the chosen server, sends the request and reads the response's header.
func (x *Exchange) tryOnce(fresh bool) failure {
	r, a := x.R, x.current()
	x.Want.Fresh = fresh
	x.Want.Deadline = r.Loop.After(x.Relay.ConnectTimeout)
	x.Want.QueueTimeout = x.Relay.ReadTimeout
	x.Want.Key.Owner = x.ownerAt(x.member.Dest)
	var err error
	x.conn, err = x.member.Dest.Get(r.Task, &x.Want)
	if err != nil {
		return x.connectFailure(err)
	}
	a.connected = r.Loop.Now() - a.began
	a.reused = !x.conn.Fresh
	a.connectionRequests = x.conn.Requests
	x.rewind()
	loop.Uses(r.Task, x.conn)
	loop.UsesAll(r.Task, x.Response.Header)
	loop.UsesAll(r.Task, x.attempts)
	err = x.readHead()
	if err == nil {
		a.answered = r.Loop.Now() - a.began
		a.status = x.Response.Status
		x.account().ResponseTime.Observe(a.answered)
		return failure{}
	}
	f := x.exchangeFailure(err)
	if f.stale {
		x.closeConn(pool.ClosedStale)
	}
	return f
}

func (x *Exchange) rewind() {
	resp := &x.Response
	*resp = Response{Header: resp.Header[:0], Trailer: resp.Trailer[:0], Length: -1}
	x.in.Release(x.R.Loop)
	x.ended = false
	x.nextPathCheck = 0
	if !x.conn.Fresh {
		x.nextPathCheck = x.R.Loop.After(pathCheckInterval)
	}
	x.sender.rewind(x)
	x.codec.Rewind()
}

func (x *Exchange) connectFailure(err error) failure {
	r := x.R
	_, local := errors.AsType[pool.LocalError](err)
	if handshake, failed := errors.AsType[ssl.HandshakeError](err); failed {
		r.Logf(logging.Error, "%v", handshake)
		if handshake.Err == loop.ErrTimeout {
			return failure{condition: OnTimeout}
		}
		return failure{condition: OnError}
	}
	switch {
	case err == session.ErrClientGone:
		return failure{verdict: r.Refuse(httpd.StatusClientClosed, "%v while connecting to upstream", err)}
	case errors.Is(err, loop.ErrTimeout):
		r.Logf(logging.Error, "upstream timed out (%s) while connecting to upstream", conf.Cause(err))
		return failure{condition: OnTimeout, local: local}
	}
	if _, binding := errors.AsType[loop.BindError](err); binding {
		r.Logf(logging.Crit, "bind(%s) failed (%s) while connecting to upstream", x.Want.Key.Dial.Bind, conf.Cause(err))
		return failure{verdict: httpd.StatusInternalServerError}
	}
	r.Logf(logging.Error, "connect() failed (%s) while connecting to upstream", conf.Cause(err))
	return failure{condition: OnError, local: local}
}

// A clientError is a failure to read the client's body while sending it on.
type clientError struct{ verdict httpd.Result }

func (clientError) Error() string { return "the client's body failed" }

// An InvalidResponse is a codec's error for a response that breaks its protocol.
type InvalidResponse struct {
	// Message follows "upstream sent " in the log.
	Message string
	// Foreign tells bytes that on a reused connection are left over from another exchange.
	Foreign bool
}

func (e InvalidResponse) Error() string { return e.Message }

func (x *Exchange) exchangeFailure(err error) failure {
	const doing = "while reading response header from upstream"
	r := x.R
	if client, ok := errors.AsType[clientError](err); ok {
		return failure{verdict: client.verdict}
	}
	f := failure{condition: OnError}
	var what string
	switch invalid, isInvalid := errors.AsType[InvalidResponse](err); {
	case err == session.ErrClientGone:
		return failure{verdict: r.Refuse(httpd.StatusClientClosed, "%v, so upstream connection is closed too %s", err, doing)}
	case err == ErrUnprocessed:
		return failure{condition: OnError, unprocessed: true}
	case err == errTimedOut:
		r.Logf(logging.Error, "upstream timed out (%s) %s", conf.Cause(loop.ErrTimeout), doing)
		return failure{condition: OnTimeout}
	case isInvalid:
		what = "upstream sent " + invalid.Message
		f.stale = invalid.Foreign && !x.conn.Fresh
		if f.stale {
			x.conn.SawStrayBytes()
		} else {
			f.condition = OnInvalidHeader
		}
	case err == errCrossed408:
		what = err.Error()
		f.stale = true
	case err == errLeftover:
		what = err.Error()
		f.stale = true
		f.withheld = x.Response.Status
	default:
		what = "recv() failed (" + conf.Cause(err) + ")"
		if err == io.EOF {
			what = "upstream prematurely closed connection"
		}
		if !x.conn.Fresh && x.current().received == 0 {
			f.stale = x.wasStale(err)
			f.late = !f.stale
		}
	}
	switch {
	case !f.stale:
		r.Logf(logging.Error, "%s %s", what, doing)
	case x.mayResendStale() || refusesUnrun(f.withheld):
		r.Logf(logging.Info, "%s %s; the connection had been idle for %v, and a new one is tried", what, doing, x.conn.IdleAge)
	default:
		r.Logf(logging.Error, "%s %s; the connection had been idle for %v, and the request is not sent again: "+
			"the backend may have run it (see non_idempotent and off in the next_upstream directive)", what, doing, x.conn.IdleAge)
	}
	return f
}
