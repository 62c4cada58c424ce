package stream

import (
	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A byteRelay joins a TCP client to its backend. It runs on the loop's events, so a quiet one holds no task and no buffer.
type byteRelay struct {
	s        *Session
	up, down flow
	// active is when bytes last moved, or when a pause for a rate ends.
	active loop.Instant
}

func newByteRelay(s *Session, header []byte, uploadRate, downloadRate int64) *byteRelay {
	client, backend := &s.Client.Conn, &s.backend.Conn
	r := &byteRelay{
		s: s, active: s.Loop.Now(),
		up:   flow{from: client, to: backend, pace: pace{perSecond: uploadRate}},
		down: flow{from: backend, to: client, pace: pace{perSecond: downloadRate}},
	}
	r.up.pending.Append(s.Loop, header)
	r.up.pending.Append(s.Loop, s.early.Bytes())
	s.early.Release(s.Loop)
	if s.Server.core.noDelay {
		backend.SetNoDelay()
	}
	return r
}

// OnEvent is called for both sockets, and by the timer.
func (r *byteRelay) OnEvent() {
	s := r.s
	if s.aborted {
		r.end("shutdown timeout")
		return
	}
	more := r.pump()
	if why := r.reasonToEnd(); why != "" {
		r.end(why)
		return
	}
	now := s.Loop.Now()
	next := r.active + s.Server.proxy.timeout
	if now >= next {
		r.end("connection timed out (" + conf.Cause(loop.ErrTimeout) + ") while proxying connection")
		return
	}
	for _, f := range [...]*flow{&r.up, &r.down} {
		if f.pace.paused(now) {
			next = min(next, f.pace.paidUntil)
		}
	}
	if more {
		next = now + 1 // in the next turn
	}
	s.Client.Timer.Set(next)
}

func (r *byteRelay) pump() (more bool) {
	const smallestBuffer = 512
	s := r.s
	size := int(min(max(s.Server.proxy.bufferSize, smallestBuffer), largestBuffer))
	up, down := r.up.pump(s.Loop, size), r.down.pump(s.Loop, size)
	if up.read+up.written > 0 {
		s.countReceived(up.read)
		s.attempts.Current().Sent += int64(up.written)
	}
	if down.read > 0 {
		s.noteFromBackend(down.read)
	}
	if down.written > 0 {
		s.countSent(down.written)
	}
	if up.read+up.written+down.read+down.written > 0 {
		r.active = max(s.Loop.Now(), r.up.pace.paidUntil, r.down.pace.paidUntil)
	}
	return up.more || down.more
}

// reasonToEnd returns "" while the session goes on. A backend that takes no more may still have something to say.
func (r *byteRelay) reasonToEnd() string {
	const byClient, byBackend = "client disconnected", "upstream disconnected"
	halfClose := r.s.Server.proxy.halfClose
	switch {
	case r.down.writeErr != nil:
		return byClient
	case r.up.drained() && (!halfClose || r.up.failed()):
		return byClient
	case r.down.drained() && (!halfClose || r.down.failed() || r.up.writeErr != nil):
		return byBackend
	case !r.down.shut && !r.up.to.Writable() && r.s.Cancelled() != nil: // it was reset, while the backend is not reading
		return byClient
	case !halfClose:
		return ""
	}
	r.up.passEnd()
	r.down.passEnd()
	if r.up.shut && r.down.shut {
		return byClient
	}
	return ""
}

func (r *byteRelay) end(why string) {
	s := r.s
	if r.down.failed() {
		s.Logf(logging.Error, "recv() failed (%s) while proxying and reading from upstream", conf.Cause(r.down.readErr))
	}
	if s.logs(logging.Info) {
		s.Logf(logging.Info, "%s", why)
	}
	r.up.pending.Release(s.Loop)
	r.down.pending.Release(s.Loop)
	s.finish(StatusOK)
}
