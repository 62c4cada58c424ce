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
func (x *Exchange) CountReceived(n int) { x.current().received += int64(n) }

// try asks the chosen server, and asks again while it leaves the request
// unprocessed. That is safe for any method, and is no failure of the server's.
func (x *Exchange) try(fresh bool) failure {
	for refusals := 0; ; refusals++ {
		delivered := x.delivered
		f := x.tryOnce(fresh)
		if !f.unprocessed {
			return f
		}
		x.delivered = delivered
		if refusals == mostRefusals || x.sender.consumedStream {
			x.R.Logf(logging.Error, "%v while reading response header from upstream", ErrUnprocessed)
			return f
		}
		x.closeConn(pool.ClosedIncomplete)
		a := x.current()
		a.retryReason = "unprocessed"
		a.sent = 0
		a.received = 0
		x.account().Retries[pool.FaultStale]++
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

// InBlock tells that the destination is a written upstream block.
func (x *Exchange) InBlock() bool { return x.block != nil && x.block.Scope != nil }
