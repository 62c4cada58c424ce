package h2backend

import (
	"errors"
	"fmt"
	"io"

	"warmline/internal/h2conn"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// mostInterim limits the 1xx responses that wait to be read.
const mostInterim = 32

// A stream is a request's [pool.Stream], for one attempt after another.
type stream struct {
	asConn       pool.Conn
	x            *relay.Exchange
	passesCancel bool
	attempt
	// fields has those of every header block received, one block after another.
	fields header.List
	heads  []head
}

type attempt struct {
	h2conn.Stream
	session *backendConn
	task    *loop.Task
	// block is the length of the header block, which the relay writes first.
	// unsent is what it has yet to write; last, that nothing follows that.
	block, unsent int
	last, started bool
	// taken counts the heads that the codec has seen.
	taken   int
	final   bool
	trailer header.List
	// err is a failure from before the stream had an ID.
	err error
}

// A head is one response header, interim or final.
type head struct {
	status, from, to int
	size             int
	end              bool
}

// AsConn implements [pool.Stream].
func (s *stream) AsConn() *pool.Conn { return &s.asConn }

// Adopt implements [pool.Stream].
func (s *stream) Adopt(k *pool.SharedConn) pool.Multiplexer {
	conn := backendConnOf(k.Conn)
	conn.adopt(k)
	if k.Conn.Readable() {
		conn.OnEvent()
	}
	return conn
}

// Open implements [pool.Stream].
func (s *stream) Open(m pool.Multiplexer, t *loop.Task) {
	conn, rl := m.(*backendConn), s.x.Relay
	s.attempt = attempt{session: conn, task: t}
	s.fields = s.fields[:0]
	s.heads = s.heads[:0]
	conn.trial.needed = s.asConn.Requests == 1 && !s.x.InBlock() && s.asConn.Keepable()
	conn.SendTimeout = max(conn.SendTimeout, rl.SendTimeout)
	conn.Block = max(conn.Block, int(rl.BufferSize))
}

// Close implements [pool.Stream].
func (s *stream) Close() {
	if s.started {
		s.Stream.Close(http2.Cancel)
	}
	s.session.Schedule()
	s.attempt = attempt{}
}

// OnEvent wakes the request.
func (s *stream) OnEvent() { s.task.Wake() }

// TryWrite implements [loop.Layer].
func (s *stream) TryWrite(a, b []byte) (n int, err error) {
	if !s.started {
		if s.session.gotGoAway || s.session.Err() != nil && !s.asConn.Fresh {
			s.err = relay.ErrUnprocessed
			return 0, s.err
		}
		// IDs must rise in the order that headers are sent, so it gets one only now.
		s.session.Add(&s.Stream, s.session.nextID, s)
		s.session.nextID += 2
		s.started = true
		err = s.SendHead(a[:s.block], s.last && s.unsent == s.block)
		if err != nil {
			return 0, err
		}
		a = a[s.block:]
		n = s.block
	}
	s.unsent -= n
	sent, err := s.Send(a, b, http2.DefaultFrameSize, s.last && s.unsent == len(a)+len(b))
	s.unsent -= sent
	return n + sent, err
}

// expect announces n more bytes from the relay.
func (s *stream) expect(n int, last bool) {
	s.unsent += n
	s.last = last
	if last && s.unsent == 0 {
		_, _ = s.TryWrite(nil, nil) // a failure is met when reading
	}
}

// Flush implements [loop.Layer].
func (s *stream) Flush() error { return nil }

// CloseWrite implements [loop.Layer].
func (s *stream) CloseWrite() {}

// Buffered implements [loop.Layer].
func (s *stream) Buffered() bool {
	return s.taken < len(s.heads) || s.Unread() > 0 || s.GotEnd() || s.Err() != nil || s.err != nil
}

// TryRead implements [loop.Layer]. It returns no bytes and no error when only a header, or the end, is new.
func (s *stream) TryRead(p []byte) (int, error) {
	switch {
	case s.err != nil:
		return 0, s.err
	case !s.started:
		return 0, loop.ErrAgain
	case !s.final && (s.Received > 0 || s.GotEnd()):
		return 0, relay.InvalidResponse{Message: "DATA frame before the response's header"}
	}
	n, err := s.Stream.TryRead(p)
	if err == nil || err == io.EOF || s.taken < len(s.heads) {
		return n, nil
	}
	return 0, s.explain(err)
}

// explain puts a stream's failure in the relay's terms.
func (s *stream) explain(err error) error {
	if v, ok := errors.AsType[*http2.Violation](err); ok {
		return relay.InvalidResponse{Message: v.What}
	}
	switch code, reset := errors.AsType[h2conn.ResetError](err); {
	case reset && http2.Code(code) == http2.RefusedStream:
		return relay.ErrUnprocessed
	case reset && http2.Code(code) == http2.Cancel && s.passesCancel && s.x.R.CancelStream():
		return session.ErrClientGone
	case reset:
		return relay.InvalidResponse{Message: fmt.Sprintf("RST_STREAM with error %d", uint32(code))}
	case err == io.ErrUnexpectedEOF:
		return io.EOF
	}
	return err
}

// takeHead is called on the connection's event. A fault in the fields fails only this stream.
func (s *stream) takeHead(block []byte, end bool) (err error) {
	from, most := len(s.fields), int(s.x.Relay.BufferSize)
	limits := http2.Limits{Field: s.session.Block, Total: s.session.Block, Count: from + most}
	s.fields, err = s.session.Decoder.Decode(s.fields, block, &s.x.R.Arena, limits)
	if err != nil {
		return err
	}
	h := head{from: from, to: len(s.fields), size: http2.HeaderSize + len(block), end: end}
	if fault := s.check(&h, len(block) > most || len(s.fields) == limits.Count); fault != "" {
		s.Reject(&http2.Violation{Code: http2.ProtocolError, What: fault})
		return nil
	}
	if s.final {
		s.trailer = s.fields[from:]
	} else {
		s.heads = append(s.heads, h)
		s.final = h.status >= 200
	}
	if end {
		s.EndReceiving()
	}
	s.task.Wake()
	return nil
}

// check says what is wrong with a header or trailer, or takes the status off its front.
func (s *stream) check(h *head, tooBig bool) (fault string) {
	switch {
	case tooBig:
		return relay.ErrHeaderTooBig.Error()
	case s.final && !h.end:
		return "unexpected HEADERS frame"
	case s.final:
	case s.Received > 0:
		return "DATA frame before the response's header"
	case h.from == h.to || s.fields[h.from].Name != ":status":
		return "no :status header"
	default:
		text := s.fields[h.from].Value
		status, ok := header.ParseLength(text)
		if !ok || len(text) != 3 || status < 100 || status == 101 || status < 200 && h.end {
			return fmt.Sprintf("invalid :status %.16q", text)
		}
		h.status = int(status)
		h.from += 1
		if len(s.heads) > mostInterim {
			return "too many interim responses"
		}
	}
	for i := h.from; i < h.to; i++ {
		if _, ok := http2.CheckField(&s.fields[i]); !ok {
			return fmt.Sprintf("invalid header: %.64q", s.fields[i].Name)
		}
	}
	return ""
}
