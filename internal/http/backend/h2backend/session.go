// Package h2backend speaks HTTP/2 to backends, for proxy_pass and grpc_pass.
//
// The pool lends each request a stream of a shared connection, which the relay
// uses like a socket: it writes a header block and then the body, and reads
// the response's body. Header blocks go from the stream straight to the [Codec].
package h2backend

import (
	"io"
	"time"

	"warmline/internal/h2conn"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/http2"
)

// Protocol is the name for ALPN, and in the pool's key.
const Protocol = "h2"

const (
	// streamWindow is the most that waits here for a slow client. The
	// connection's window is larger than all streams' together, so none holds up another.
	streamWindow = 256 << 10
	mostStreams  = 1024
	// leastBlock is the longest header block that only fails its own stream, whatever *_buffer_size says.
	leastBlock = 256 << 10
)

// A backendConn is the HTTP/2 state of one connection to a backend.
type backendConn struct {
	h2conn.Session
	conn *pool.Conn
	// sharedConn is nil while the connection is idle.
	sharedConn *pool.SharedConn
	nextID     uint32
	// answered tells that the pool knows that the backend has spoken since it lent the connection.
	answered  bool
	lent      loop.Instant
	gotGoAway bool
	trial     trial
}

func backendConnOf(c *pool.Conn) *backendConn {
	if c.Session == nil {
		s := &backendConn{conn: c, nextID: 1}
		s.Start(&c.Conn, s, h2conn.Options{StreamWindow: streamWindow, Window: http2.MaxWindow, Block: leastBlock, SendTimeout: time.Second}, nil)
		c.Session = s
	}
	return c.Session.(*backendConn)
}

// SendPrefaceEarly makes a relay's connections that are opened ahead of need send the preface, after any TLS handshake.
func SendPrefaceEarly(rl *relay.Relay) { rl.Handshake = prefaceSender{rl.Handshake} }

type prefaceSender struct{ tls pool.Handshaker }

// Handshake implements [pool.Handshaker].
func (g prefaceSender) Handshake(t *loop.Task, c *pool.Conn, deadline loop.Instant) error {
	if g.tls != nil {
		if err := g.tls.Handshake(t, c, deadline); err != nil {
			return err
		}
	}
	if !c.Fresh && !backendConnOf(c).Tend() {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (s *backendConn) adopt(k *pool.SharedConn) {
	s.sharedConn = k
	s.answered = false
	s.lent = s.conn.Loop.Now()
	s.conn.Handler = s
	s.Wake()
	s.Schedule()
}

// Tend implements [pool.Session].
func (s *backendConn) Tend() bool { return s.Session.Tend() && !s.gotGoAway }

// Capacity implements [pool.Multiplexer].
func (s *backendConn) Capacity() (streams int, final bool) {
	switch {
	case s.Err() != nil || s.Congested() || s.onTrial():
		return 0, true
	case !s.Greeted:
		return 1, false
	}
	return min(s.PeerStreams, mostStreams), true
}

// Heard implements [pool.Multiplexer].
func (s *backendConn) Heard() loop.Instant { return s.Session.Heard }

// Abandon implements [pool.Multiplexer].
func (s *backendConn) Abandon() { s.Fail(io.EOF) }

// OnHead implements [h2conn.Owner].
func (s *backendConn) OnHead(h h2conn.Head, block []byte) error {
	if h.Stream != nil && h.Stream.Err() == nil && !h.Stream.GotEnd() {
		return h.Stream.Handler().(*stream).takeHead(block, h.End)
	}
	var scratch loop.Arena
	scratch.Init(s.conn.Loop)
	defer scratch.Reset()
	_, err := s.Decoder.Decode(nil, block, &scratch, http2.Limits{Field: s.Block, Total: s.Block})
	return err
}

// OnGoAway implements [h2conn.Owner].
func (s *backendConn) OnGoAway(last uint32, code http2.Code) {
	s.gotGoAway = true
	s.FailAbove(last, relay.ErrUnprocessed)
	switch {
	case s.sharedConn == nil:
	case code != http2.NoError:
		s.sharedConn.Retire(pool.ClosedFailed)
	case s.conn.Requests > 1:
		s.sharedConn.Retire(pool.ClosedBackendLimit)
	default:
		s.sharedConn.Retire(pool.ClosedByResponse)
	}
}

// OnTurnEnd implements [h2conn.Owner].
func (s *backendConn) OnTurnEnd() {
	k := s.sharedConn
	if !s.answered && s.Heard() >= s.lent {
		s.answered = true
		s.conn.Answered()
	}
	switch err := s.Err(); {
	case err == io.EOF && k.Streams() == 0:
		k.Retire(pool.ClosedByPeer)
	case err != nil && !s.answered && !s.conn.Fresh:
		k.Retire(pool.ClosedStale)
	case err != nil:
		k.Retire(pool.ClosedFailed)
	case s.nextID > http2.MaxStreamID/2:
		k.Retire(pool.ClosedRequests)
	case s.Greeted:
		if s.Ponged {
			s.trial.timer.Cancel()
		}
		k.Changed()
	}
	if k.Streams() > 0 || !k.Retired() && (s.awaitsTrial() || !s.Flushed()) {
		return
	}
	s.trial.timer.Cancel()
	s.sharedConn = nil
	if k.Retired() {
		s.Release()
	} else {
		s.Sleep()
	}
	k.Release()
}
