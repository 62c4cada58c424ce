package relay

import (
	"errors"

	"warmline/internal/logging"
	"warmline/internal/upstream/pool"
)

// ErrUnprocessed is a stream's error when the backend has promised that it did not act on the request.
var ErrUnprocessed = errors.New("upstream refused the stream, or is going away")

const (
	// mostRefusals limits how often one server is asked again after ErrUnprocessed.
	mostRefusals = 3
	// replayLimit is how much of a streaming body is kept for that.
	replayLimit = 64 << 10
)

// CountReceived is for a codec that gets part of a response without the relay reading it.
func (x *Exchange) CountReceived(n int) { x.attempts.Current().Received += int64(n) }

// askUntilProcessed asks the chosen server, and asks again while it leaves the
// request unprocessed. That is safe for any method, and is no failure of the server's.
func (x *Exchange) askUntilProcessed() failure {
	deliveredBefore := x.sender.delivered
	for refusals := 0; ; refusals++ {
		f := x.ask()
		if f.kind != unprocessed {
			return f
		}
		x.sender.delivered = deliveredBefore
		if refusals == mostRefusals || x.sender.consumedStream {
			x.R.Logf(logging.Error, "%v %s", ErrUnprocessed, whileReadingHeader)
			return f
		}
		x.closeConn(pool.ClosedIncomplete)
		x.attempts.Repeat(pool.FaultStale, "unprocessed")
	}
}

// keepForReplay adds a part of a streaming body to what was read ahead, and tells whether it did.
func (x *Exchange) keepForReplay(part []byte) bool {
	if !x.conn.Shared() || x.sender.consumedStream || x.Response.Status != 0 || len(x.R.Body.Memory())+len(part) > replayLimit {
		return false
	}
	x.R.KeepBody(part)
	return true
}
