package relay

import (
	"errors"
	"io"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/ssl"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// A failure is why no response's header came. The zero failure is success.
type failure struct {
	kind failureKind
	// condition is its case of *_next_upstream.
	condition Condition
	// status goes with the kinds withheld and abandoned.
	status httpd.Result
}

type failureKind uint8

const (
	noFailure failureKind = iota
	// ofServer is an error, a timeout or an invalid header.
	ofServer
	// ofProxy is a lack of ports or descriptors.
	ofProxy
	// stale is a reused connection that the backend had given up before it read the request.
	stale
	// closedLate is a reused connection that ended after the backend had had the request for a while.
	closedLate
	// withheld is an answer that may have been about another request's body.
	withheld
	// unprocessed is a stream that the backend refused without acting on it.
	unprocessed
	// abandoned ends the request whatever the retry rules say, as when the client has left.
	abandoned
)

func abandon(status httpd.Result) failure { return failure{kind: abandoned, status: status} }

// forJudging describes the failure to [upstreams.Attempts.Judge].
func (f failure) forJudging() upstreams.Failure {
	fault := pool.FaultError
	switch {
	case f.kind == stale || f.kind == withheld:
		fault = pool.FaultStale
	case f.kind == ofProxy:
		fault = pool.FaultLocal
	case f.condition == OnTimeout:
		fault = pool.FaultTimeout
	case f.condition == OnInvalidHeader:
		fault = pool.FaultHeader
	}
	return upstreams.Failure{Condition: f.condition, Name: nameOf(f.condition), Fault: fault}
}

// statusFailure returns the zero Failure unless *_next_upstream lists the response's status.
func (x *Exchange) statusFailure() upstreams.Failure {
	listed := ConditionOf(x.Response.Status) & x.Relay.NextUpstream.On
	if listed == 0 {
		return upstreams.Failure{}
	}
	return upstreams.Failure{Condition: listed, Name: nameOf(listed), Fault: pool.FaultStatus, Harmless: listed == On403 || listed == On404}
}

// gatewayStatus returns the status that tells a client of the failure.
func (f failure) gatewayStatus() httpd.Result {
	if f.condition == OnTimeout {
		return httpd.StatusGatewayTimeout
	}
	return httpd.StatusBadGateway
}

// connectFailure logs and classifies an error of [pool.Dest.Get].
func (x *Exchange) connectFailure(err error) failure {
	r := x.R
	f := failure{kind: ofServer, condition: OnError}
	if handshake, failed := errors.AsType[ssl.HandshakeError](err); failed {
		r.Logf(logging.Error, "%v", handshake)
		if handshake.Err == loop.ErrTimeout {
			f.condition = OnTimeout
		}
		return f
	}
	if _, local := errors.AsType[pool.LocalError](err); local {
		f.kind = ofProxy
	}
	switch _, binding := errors.AsType[loop.BindError](err); {
	case err == session.ErrClientGone:
		return abandon(r.Refuse(httpd.StatusClientClosed, "%v while connecting to upstream", err))
	case errors.Is(err, loop.ErrTimeout):
		r.Logf(logging.Error, "upstream timed out (%s) while connecting to upstream", conf.Cause(err))
		f.condition = OnTimeout
	case binding:
		r.Logf(logging.Crit, "bind(%s) failed (%s) while connecting to upstream", x.Want.Key.Dial.Bind, conf.Cause(err))
		return abandon(httpd.StatusInternalServerError)
	default:
		r.Logf(logging.Error, "connect() failed (%s) while connecting to upstream", conf.Cause(err))
	}
	return f
}

// A clientError is a failure to read the client's body while sending it on.
type clientError struct{ status httpd.Result }

func (clientError) Error() string { return "the client's body failed" }

// An InvalidResponse is a codec's error for a response that breaks its protocol.
type InvalidResponse struct {
	// Message follows "upstream sent " in the log.
	Message string
	// Foreign tells bytes that on a reused connection are left over from another exchange.
	Foreign bool
}

func (e InvalidResponse) Error() string { return e.Message }

const whileReadingHeader = "while reading response header from upstream"

// headerFailure logs and classifies an error that came between the connect and the end of the response's header.
func (x *Exchange) headerFailure(err error) failure {
	r := x.R
	switch client, ofClient := errors.AsType[clientError](err); {
	case ofClient:
		return abandon(client.status)
	case err == session.ErrClientGone:
		return abandon(r.Refuse(httpd.StatusClientClosed, "%v, so upstream connection is closed too %s", err, whileReadingHeader))
	case err == ErrUnprocessed:
		return failure{kind: unprocessed, condition: OnError}
	}
	f, what := x.backendFailure(err)
	switch {
	case f.kind != stale && f.kind != withheld:
		r.Logf(logging.Error, "%s %s", what, whileReadingHeader)
	case x.mayResendStale() || refusesUnrun(int(f.status)):
		r.Logf(logging.Info, "%s %s; the connection had been idle for %v, and a new one is tried", what, whileReadingHeader, x.conn.IdleAge)
	default:
		r.Logf(logging.Error, "%s %s; the connection had been idle for %v, and the request is not sent again: "+
			"the backend may have run it (see non_idempotent and off in the next_upstream directive)", what, whileReadingHeader, x.conn.IdleAge)
	}
	return f
}

// backendFailure classifies an error of the backend or its connection, and words it for the log.
func (x *Exchange) backendFailure(err error) (f failure, what string) {
	reused := !x.conn.Fresh
	switch invalid, isInvalid := errors.AsType[InvalidResponse](err); {
	case err == errTimedOut:
		return failure{kind: ofServer, condition: OnTimeout}, "upstream timed out (" + conf.Cause(loop.ErrTimeout) + ")"
	case isInvalid && invalid.Foreign && reused:
		x.conn.SawStrayBytes()
		return failure{kind: stale, condition: OnError}, "upstream sent " + invalid.Message
	case isInvalid:
		return failure{kind: ofServer, condition: OnInvalidHeader}, "upstream sent " + invalid.Message
	case err == errCrossed408:
		return failure{kind: stale, condition: OnError}, err.Error()
	case err == errLeftover:
		return failure{kind: withheld, condition: OnError, status: httpd.Result(x.Response.Status)}, err.Error()
	}
	what = "recv() failed (" + conf.Cause(err) + ")"
	if err == io.EOF {
		what = "upstream prematurely closed connection"
	}
	f = failure{kind: ofServer, condition: OnError}
	if reused && x.attempts.Current().Received == 0 {
		f.kind = closedLate
		if x.wasStale(err) {
			f.kind = stale
		}
	}
	return f, what
}
