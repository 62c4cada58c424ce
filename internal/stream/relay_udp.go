package stream

import (
	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/shared/upstreams"
)

// A datagramRelay joins a UDP client to its backend. It never queues: a datagram that does not fit is lost, as on any link.
type datagramRelay struct {
	s *Session
	// header is the PROXY header, until it has gone with the first datagram.
	header           []byte
	upload, download pace
	responses        int
	active           loop.Instant
	// backendErr is why the backend cannot be reached.
	backendErr error
}

func newDatagramRelay(s *Session, header []byte, uploadRate, downloadRate int64) *datagramRelay {
	r := &datagramRelay{s: s, header: header, upload: pace{perSecond: uploadRate}, download: pace{perSecond: downloadRate}}
	p := s.peer
	p.relay = r
	for p.queue.Len() > 0 {
		r.forward(p.takeQueued())
	}
	p.queue.Release(s.Loop)
	if p.requests == 1 {
		// Anybody can send one datagram from any address, so such a session gives way when room is short.
		s.Client.Enter(engine.Idle)
	}
	return r
}

// receive passes on one of the client's later datagrams.
func (r *datagramRelay) receive(datagram []byte) {
	r.s.Client.Enter(engine.Streaming)
	r.forward(datagram)
	r.settle()
}

func (r *datagramRelay) forward(datagram []byte) {
	s := r.s
	n, err := s.backend.WriteSocket(r.header, datagram, false)
	r.active = s.Loop.Now()
	r.upload.spend(r.active, len(datagram))
	s.attempts.Current().Sent += int64(n)
	switch {
	case err == nil:
		r.header = nil
	case !isLoss(err):
		r.backendErr = err
	}
}

// OnEvent is called for the backend's socket, and by the timer.
func (r *datagramRelay) OnEvent() {
	more := !r.s.aborted && r.passReplies()
	r.settle()
	if more && r.s.relay != nil {
		r.s.Client.Timer.Set(r.s.Loop.After(1)) // in the next turn
	}
}

// passReplies tells whether it stopped only to let others run.
func (r *datagramRelay) passReplies() (more bool) {
	s := r.s
	var buffer loop.Buffer
	defer buffer.Release(s.Loop)
	for range datagramsPerTurn {
		if !s.backend.Readable() || r.download.paused(s.Loop.Now()) || r.backendErr != nil {
			return false
		}
		room := buffer.Room(s.Loop, loop.MaxDatagram)
		n, err := s.backend.ReadDatagram(room)
		if err != nil {
			if !isLoss(err) {
				r.backendErr = err
			}
			return err != loop.ErrAgain
		}
		r.reply(room[:n])
		if r.complete() {
			return false
		}
	}
	return true
}

func (r *datagramRelay) reply(datagram []byte) {
	s := r.s
	r.responses++
	r.download.spend(s.Loop.Now(), len(datagram))
	r.active = max(s.Loop.Now(), r.download.paidUntil)
	s.noteFromBackend(len(datagram))
	if err := s.peer.send(datagram); err == nil {
		s.countSent(len(datagram))
	} else if !isLoss(err) {
		s.Logf(logging.Info, "sendmsg() failed (%s) while proxying and sending to client", conf.Cause(err))
	}
}

// answered tells that no reply is missing, as far as proxy_responses says.
func (r *datagramRelay) answered() bool {
	p := r.s.Server.proxy
	return !p.countsResponses || r.responses/r.s.peer.requests >= p.responses
}

func (r *datagramRelay) complete() bool {
	p := r.s.Server.proxy
	return p.countsResponses && r.s.peer.requests >= p.requests && r.answered()
}

// settle ends the session, or sets its timer.
func (r *datagramRelay) settle() {
	s := r.s
	now, retiresAt := s.Loop.Now(), s.peer.retiresAt
	next := r.active + s.Server.proxy.timeout
	switch {
	case r.backendErr != nil:
		s.Logf(logging.Error, "recv() failed (%s) while proxying and reading from upstream", conf.Cause(r.backendErr))
		s.judge(failureByError, metric.Unreachable)
		s.CountAs(metric.ServerError)
		r.finish(StatusOK) // as in nginx
	case r.complete():
		r.succeed("udp done")
	case s.aborted || retiresAt != loop.Never && now >= retiresAt:
		r.succeed("udp session closed")
	case now >= next && r.answered():
		r.succeed("udp timed out")
	case now >= next:
		s.Logf(logging.Error, "upstream timed out (%s) while proxying connection", conf.Cause(loop.ErrTimeout))
		s.judge(failureByTimeout, metric.NoAnswer)
		r.finish(StatusBadGateway)
	default:
		if r.download.paused(now) {
			next = min(next, r.download.paidUntil)
		}
		if retiresAt != loop.Never {
			next = min(next, retiresAt)
		}
		if due := s.Client.Timer.Due(); due != loop.Never { // it may be set for replies that are still unread
			next = min(next, due)
		}
		s.Client.Timer.Set(next)
	}
}

func (r *datagramRelay) succeed(why string) {
	s := r.s
	if s.logs(logging.Info) {
		s.Logf(logging.Info, "%s, packets from/to client:%d/%d", why, s.peer.requests, r.responses)
	}
	s.judge(upstreams.Failure{}, metric.Served)
	r.finish(StatusOK)
}

func (r *datagramRelay) finish(status Status) {
	r.s.peer.relay = nil
	r.s.Client.Enter(engine.Streaming)
	r.s.finish(status)
}

// isLoss tells an error that costs one datagram, and says nothing about the peer.
func isLoss(err error) bool {
	return err == loop.ErrAgain || err == unix.EMSGSIZE || err == unix.ENOBUFS
}
