package front

import (
	"io"

	"warmline/internal/engine"
	"warmline/internal/h2conn"
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/http2"
)

// An http2Stream is the [httpd.Stream] of an HTTP/2 request, its [httpd.Sink], and the job that serves it.
type http2Stream struct {
	h2conn.Stream
	conn    *http2Conn
	service *service
	r       *httpd.Request
	// fields is the decoded header, whose strings are in arena until the request takes that over.
	fields   header.List
	arena    loop.Arena
	headSize int
	began    loop.Instant
	bodiless bool
	// webSocket is nil unless the request asks for one.
	webSocket *mux.WebSocket

	// head is the response's header block until it is sent.
	head []byte
	// unsent is how much of the body was written but not yet framed; last, that no more follows.
	unsent int64
	last   bool
}

// loopStreams is what the streams of one loop share.
type loopStreams struct {
	loop.Spares[http2Stream]
	// A WebSocket may keep its grown window for hours, so it must not be at the cost of uploads.
	windows, tunnelWindows h2conn.WindowFund
}

func (s *loopStreams) Trim() bool { return s.Spares.Trim(nil) }

var http2Streams = engine.NewLocal(func() *loopStreams { return new(loopStreams) })

func takeStream(shard *engine.Shard) *http2Stream {
	s := http2Streams.On(shard).Take()
	if s == nil {
		s = new(http2Stream)
		s.arena.Init(shard.Loop)
		shard.ExpectSurplus()
	}
	return s
}

func (s *http2Stream) recycle(shard *engine.Shard) {
	s.arena.Reset()
	fields, arena := s.fields[:0], s.arena
	if cap(fields) > httpd.TypicalFields {
		fields = nil
	}
	*s = http2Stream{fields: fields, arena: arena}
	http2Streams.On(shard).Put(s)
}

// OnEvent passes on what happens to the stream.
func (s *http2Stream) OnEvent() {
	if s.webSocket.IsOpen() {
		s.webSocket.OnEvent()
	} else if s.r != nil {
		s.r.Outbox.OnEvent()
	}
}

// Run serves the request, which makes a stream a [loop.Job].
func (s *http2Stream) Run(t *loop.Task) {
	defer func() {
		if !s.webSocket.IsOpen() {
			s.release()
		}
	}()
	if s.Err() != nil {
		return // it was reset in the same breath
	}
	s.service = s.conn.c.service()
	r := s.service.NewRequest(&s.conn.c.Client, t, s.began)
	loop.Uses(t, s.conn.c)
	loop.Uses(t, s)
	s.r, r.Arena, s.arena = r, s.arena, r.Arena
	r.Attach(s, s)
	r.Version = http1.Version2
	r.Protocol = "HTTP/2.0"
	r.Received = int64(s.headSize)
	r.Serve(s.parseHead())
	if s.webSocket.TakeOver() {
		return
	}
	_ = r.Outbox.Drain() // a failure leaves the stream without its end
	if v, ok := s.Err().(*http2.Violation); ok && s.conn.Err() == nil {
		r.Logf(logging.Info, "client sent %v", v)
	}
	r.Received += s.Received
	r.Log()
}

func (s *http2Stream) release() {
	code := http2.InternalError
	if s.SentEnd() {
		code = http2.NoError // the rest of the body is not wanted
	} else if s.r != nil && s.r.TimedOut() && s.r.Out.Status != httpd.StatusClose {
		code = http2.ProtocolError
	}
	s.Close(code)
	if r := s.r; r != nil {
		defer r.Release()
	}
	s.recycle(s.conn.c.Shard)
}

// parseHead fills in the request. It returns httpd.Next, or the status that refuses it.
func (s *http2Stream) parseHead() httpd.Result {
	head := mux.Head{Fields: s.fields, Overflowed: len(s.fields) == s.conn.limits.Count, Bodiless: s.bodiless}
	res := head.Parse(s.r)
	if head.WebSocket {
		s.webSocket = mux.NewWebSocket(s.r, (*http2Carrier)(s))
	}
	if res == httpd.Next && !s.service.offersHTTP2(s.r.Server) {
		return mux.Misdirected(s.r)
	}
	return res
}

// TryReadBody implements [httpd.Stream].
func (s *http2Stream) TryReadBody(p []byte) (int, error) {
	body := &s.r.Body
	switch declared := body.Declared; {
	case s.Err() != nil:
		return 0, io.ErrUnexpectedEOF
	case declared >= 0 && (s.Received > declared || s.GotEnd() && s.Received < declared):
		return 0, httpd.ErrBodyLength
	case body.Discarded():
		return 0, io.EOF // the stream is reset once it is answered
	case declared >= 0 && declared <= s.conn.StreamWindow && s.conn.StreamWindow >= http2.DefaultWindow:
	default:
		least := int64(readSize)
		if body.Storing() {
			least = storingWindow
		}
		s.Widen(min(max(s.r.Core().BodyBufferSize, least), uploadWindow), &http2Streams.On(s.conn.c.Shard).windows)
	}
	return s.TryRead(p)
}

// Cancelled implements [httpd.Stream].
func (s *http2Stream) Cancelled() error {
	if s.Err() != nil {
		return session.ErrClientGone
	}
	return nil
}
