package relay

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// errTimedOut is our own timeout, as opposed to the kernel's ETIMEDOUT for a dead path.
var errTimedOut = errors.New("timed out")

// A receiver is the state of reading one response.
type receiver struct {
	in loop.Buffer
	// left is how much of a body with a length is still to come, or -1.
	left int64
	// nextPathCheck is when to see whether the request has been acknowledged, or 0.
	nextPathCheck loop.Instant
	state         receiveState
	// acknowledged tells that [Exchange.acknowledge] has done its work.
	acknowledged bool
}

type receiveState uint8

const (
	reading    receiveState = iota
	ended                   // the response was read to its exact end
	tunnelling              // a tunnel has taken the connection over
)

func (rc *receiver) rewind(c *pool.Conn) {
	rc.in.Release(c.Loop)
	*rc = receiver{}
	if !c.Fresh {
		rc.nextPathCheck = c.Loop.After(pathCheckInterval)
	}
}

// wait parks until something may have changed. It keeps the request moving meanwhile.
func (x *Exchange) wait() error {
	r, s := x.R, &x.sender
	if err := x.Cancelled(); err != nil {
		return err
	}
	x.receiver.in.Shrink(r.Loop)
	deadline := x.progress + x.Relay.ReadTimeout
	if s.state == awaitingClient {
		deadline = x.progress + r.Core().BodyTimeout
	} else if s.busy() {
		deadline = x.progress + x.Relay.SendTimeout
	}
	wake := deadline
	if x.attempts.Current().Received > 0 {
		x.acknowledge()
	} else if x.receiver.nextPathCheck != 0 {
		if r.Loop.Now() >= x.receiver.nextPathCheck {
			if err := x.checkPath(); err != nil {
				return err
			}
		}
		wake = min(wake, cmp.Or(x.receiver.nextPathCheck, wake))
	}
	before := x.progress
	if s.busy() {
		// The request may have been able to go on while the task waited for something else.
		if err := x.push(); err != nil || x.progress != before || x.conn.Readable() {
			return err
		}
	}
	r.Task.Park(wake)
	if s.busy() {
		if err := x.push(); err != nil {
			return err
		}
	}
	if x.progress != before || r.Loop.Now() < deadline || x.conn.Readable() {
		return nil
	}
	if s.state == awaitingClient {
		return clientError{r.BodyFailure(loop.ErrTimeout)}
	}
	return errTimedOut
}

// acknowledge is called before waiting for the rest of a response, which the backend may be holding back.
func (x *Exchange) acknowledge() {
	if !x.receiver.acknowledged {
		x.receiver.acknowledged = true
		x.conn.Acknowledge()
	}
}

// fill waits for bytes from the backend, and reads at most limit of them.
func (x *Exchange) fill(limit int) error {
	x.progress = x.R.Loop.Now()
	for {
		if x.conn.Readable() {
			if err := x.tryFill(limit); err != loop.ErrAgain {
				return err
			}
		}
		if err := x.wait(); err != nil {
			return err
		}
	}
}

func (x *Exchange) tryFill(limit int) error {
	if !x.conn.Readable() {
		return loop.ErrAgain
	}
	n, err := x.conn.TryRead(x.receiver.in.Room(x.R.Loop, limit)[:limit])
	x.receiver.in.Grew(n)
	x.attempts.Current().Received += int64(n)
	return err
}

// firstRead returns how much to read before the body's size is known. What is
// read cannot be spliced, and cannot be held to a rate.
func (x *Exchange) firstRead() int {
	if rl := x.Relay; rl.lastWasLarge.Load() || !rl.LimitRate.IsZero() {
		return 1024
	}
	return x.R.FirstReadSize(chunkSize)
}

// readHead sends the request and reads up to the end of the final response's header.
func (x *Exchange) readHead() error {
	if x.Relay.ConnectOnly {
		x.conn.Answered()
		x.Response.Status = httpd.StatusOK
		return nil
	}
	if err := x.push(); err != nil {
		return err
	}
	resp := &x.Response
	for limit := x.firstRead(); ; limit = min(2*limit, chunkSize) {
		silent := x.attempts.Current().Received == 0
		if err := x.fill(limit); err != nil {
			return err
		}
		if silent {
			x.conn.Answered()
		}
		for x.receiver.in.Len() > 0 || x.conn.Shared() {
			consumed, done, err := x.codec.ParseHead(x.receiver.in.Bytes())
			x.receiver.in.Consume(consumed)
			if err != nil {
				return err
			}
			if !done {
				break
			}
			if resp.Status >= 200 || resp.Status == httpd.StatusSwitchingProtocols {
				return x.beginBody()
			}
			x.R.Task.Spend(consumed)
			if err := x.Cancelled(); err != nil {
				return err // interim responses may come without end
			}
			x.passEarlyHints()
			resp.Header = resp.Header[:0]
		}
	}
}

// ErrHeaderTooBig is a codec's error for a header that does not fit *_buffer_size.
var ErrHeaderTooBig error = InvalidResponse{Message: "too big header"}

func (x *Exchange) passEarlyHints() {
	const statusEarlyHints = 103
	if x.Response.Status != statusEarlyHints || !x.R.AnyTrue(x.Relay.earlyHints) {
		return
	}
	fields := slices.DeleteFunc(x.Response.Header, func(f header.Field) bool { return x.Relay.hidden.Has(&f) })
	_ = x.R.SendInterim(statusEarlyHints, fields) // the response's write fails too
}

func (x *Exchange) beginBody() error {
	resp := &x.Response
	if !x.conn.Fresh && !x.conn.Shared() {
		if err := x.checkAnswer(); err != nil {
			return err
		}
	}
	x.receiver.left = resp.Length
	if resp.Framing == UntilClose {
		resp.CloseAfter(pool.ClosedByResponse)
	}
	if resp.Status >= 300 && x.sender.busy() {
		x.sender.state = sentPart // the rest of the body is not wanted
	}
	return nil
}

// decode returns the payload in what has arrived, which stays valid until the
// next read. At the body's end it lets go of the backend.
func (x *Exchange) decode() (payload []byte, err error) {
	resp, consumed, done := &x.Response, 0, true
	switch resp.Framing {
	case Bodiless:
	case Decoded:
		payload, consumed, done, err = x.codec.Decode(x.receiver.in.Bytes())
		if err != nil {
			return nil, err
		}
		if x.receiver.left >= 0 && int64(len(payload)) > x.receiver.left {
			x.R.Logf(logging.Warn, `upstream sent more data than specified in "Content-Length" header`)
			resp.CloseAfter(pool.ClosedStray)
			payload = payload[:x.receiver.left]
			done = true
		}
	default:
		payload = x.receiver.in.Bytes()
		if x.receiver.left >= 0 {
			payload = payload[:min(x.receiver.left, int64(len(payload)))]
		}
		consumed = len(payload)
		done = int64(len(payload)) == x.receiver.left
	}
	x.receiver.in.Consume(consumed)
	x.attempts.Current().Length += int64(len(payload))
	if x.receiver.left >= 0 {
		x.receiver.left -= int64(len(payload))
	}
	if done && x.receiver.left > 0 && resp.Framing == Decoded {
		return payload, io.ErrUnexpectedEOF
	}
	if done {
		x.complete(x.receiver.in.Len())
	}
	return payload, nil
}

// SkipBody gives up on the response's body. If that has all arrived, the connection is still reused.
func (x *Exchange) SkipBody() {
	if x.conn != nil && x.receiver.state != ended && x.Response.Status != httpd.StatusSwitchingProtocols {
		_, _ = x.decode() // whatever is wrong with it no longer matters
	}
	x.Close()
}

// A body that nobody wants is read to its end within these bounds, so that its connection can be kept.
const (
	drainSize = 64 << 10
	drainTime = 50 * time.Millisecond
)

// drainBody is SkipBody, but waits a little for the rest of a small body.
func (x *Exchange) drainBody() {
	worthwhile := x.conn != nil && x.conn.Keepable() && !x.conn.Shared() && !x.Response.Closes &&
		!x.Upload.HasBody && x.receiver.left <= drainSize
	if !worthwhile {
		x.SkipBody()
		return
	}
	defer x.Close()
	deadline := x.R.Loop.After(drainTime)
	for x.attempts.Current().Received <= drainSize+x.Relay.BufferSize {
		if _, err := x.decode(); err != nil || x.receiver.state == ended {
			return
		}
		err := x.tryFill(chunkSize)
		if err == loop.ErrAgain {
			x.acknowledge()
			if !x.R.Task.Park(deadline) {
				return
			}
		} else if err != nil {
			return
		}
	}
}

// closedAtEnd tells that a read's error is the close that ends the body.
func (x *Exchange) closedAtEnd(err error) bool {
	if err != io.EOF {
		return false
	}
	return x.Response.Framing == UntilClose && x.receiver.left < 0 || x.Response.MayClose && x.receiver.left <= 0
}

// bodyFailure logs why a body ended early.
func (x *Exchange) bodyFailure(err error) {
	const doing = "while reading upstream"
	r := x.R
	reason := pool.ClosedFailed
	_, fromClient := errors.AsType[clientError](err)
	switch invalid, isInvalid := errors.AsType[InvalidResponse](err); {
	case fromClient || err == session.ErrClientGone:
		reason = pool.ClosedIncomplete
	case err == errTimedOut:
		r.Logf(logging.Error, "upstream timed out (%s) %s", conf.Cause(loop.ErrTimeout), doing)
	case isInvalid:
		r.Logf(logging.Error, "upstream sent %s %s", invalid.Message, doing)
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		r.Logf(logging.Error, "upstream prematurely closed connection %s", doing)
	default:
		r.Logf(logging.Error, "recv() failed (%s) %s", conf.Cause(err), doing)
	}
	x.tallyShortBody(reason == pool.ClosedIncomplete)
	x.endAttempt(reason)
}
