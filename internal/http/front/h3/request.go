package h3

import (
	"context"
	"io"

	"github.com/quic-go/quic-go"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/http3"
)

// A stream is the [httpd.Stream] of an HTTP/3 request, its [httpd.Sink], and the job that serves it.
type stream struct {
	conn   *conn
	quic   *quic.Stream
	remote netaddr.Addr
	in     inbound
	out    outbound
	frames http3.RequestReader

	r            *httpd.Request
	webSocket    *mux.WebSocket
	headDeadline loop.Instant
	// blocked tells that the header waits for QPACK's table; decoded, that it has been read.
	blocked, decoded bool
	// received counts the body's bytes.
	received int64
	// unsent is how much of the body was written but not yet framed; last, that no more follows.
	unsent int64
	last   bool
	// unwatch ends the wait for the client's STOP_SENDING.
	unwatch func() bool
}

// scratchFields is a loop's room for decoding, which never parks.
type scratchFields struct{ list header.List }

func (s *scratchFields) Trim() bool {
	s.list = nil
	return false
}

var scratch = engine.NewLocal(func() *scratchFields { return new(scratchFields) })

func (s *stream) onArrival() {
	if c := s.conn; c.add(s) {
		s.out.init(c.Loop, s.quic, s)
		c.Loop.Go(s)
	}
}

// OnEvent passes on what happens to the stream.
func (s *stream) OnEvent() {
	switch {
	case s.r == nil:
	case s.webSocket.IsOpen():
		s.webSocket.OnEvent()
	default:
		s.r.Outbox.OnEvent()
	}
}

// Run serves the request, which makes a stream a [loop.Job].
func (s *stream) Run(t *loop.Task) {
	defer func() {
		if !s.webSocket.IsOpen() {
			s.release()
		}
	}()
	if s.quic.Context().Err() != nil {
		return // it was reset in the same breath
	}
	c := s.conn
	service := c.service()
	s.unwatch = context.AfterFunc(s.quic.Context(), func() { c.home.Post(s.OnEvent) })
	r := service.NewRequest(&c.Client, t, c.Loop.Now())
	s.r = r
	r.Attach(s, s)
	r.Version = http1.Version3
	r.Protocol = "HTTP/3.0"
	res := s.readHead()
	if res == httpd.Next && !service.settings[r.Server].enabled {
		res = mux.Misdirected(r)
	}
	if res == httpd.Abort {
		return
	}
	_, _ = s.in.peek() // only a read can notice a reset
	r.Serve(res)
	if s.webSocket.TakeOver() {
		return
	}
	_ = r.Outbox.Drain() // a failure leaves the stream without its end
	r.Log()
}

func (s *stream) release() {
	c := s.conn
	defer c.remove(s)
	if s.unwatch != nil {
		s.unwatch()
	}
	if s.out.state != ended {
		code := http3.InternalError
		if s.Cancelled() != nil {
			code = http3.RequestCancelled
		}
		s.quic.CancelWrite(quic.StreamErrorCode(code))
	}
	s.out.release()
	if !s.in.ended() {
		s.quic.CancelRead(quic.StreamErrorCode(http3.NoError)) // the rest of the body is not wanted
	}
	if !s.in.ended() || !s.decoded || s.frames.HasTrailer() {
		c.sendFeedback(c.decoder.AppendAbandoned(c.side.scratch[:0], int64(s.quic.StreamID())))
	}
	s.quic.ReleaseStreamCredit()
	if r := s.r; r != nil {
		s.r = nil
		r.Release()
	}
}

// readHead fills in the request. It returns httpd.Next, the status that refuses it, or httpd.Abort if there is to be no answer.
func (s *stream) readHead() httpd.Result {
	c, r := s.conn, s.r
	var block loop.Buffer
	defer block.Release(c.Loop)
	section, err := s.awaitSection(&block)
	if err != nil {
		return s.refuseHead(err)
	}
	room := scratch.On(c.Shard)
	room.list, err = c.decoder.Decode(room.list[:0], section, &r.Arena, c.limits)
	if err != nil {
		return s.refuseHead(err)
	}
	s.decoded = true
	c.sendFeedback(c.decoder.AppendDecoded(c.side.scratch[:0], int64(s.quic.StreamID()), section))
	// Choosing a server may park, and another request use the room meanwhile.
	head := mux.Head{Fields: room.list, Bodiless: s.in.ended()}
	room.list = nil
	res := head.Parse(r)
	room.list = head.Fields
	if head.WebSocket {
		s.webSocket = mux.NewWebSocket(r, (*carrier)(s))
	}
	return res
}

// awaitSection parks until the header has arrived, and the table has all that it refers to.
func (s *stream) awaitSection(block *loop.Buffer) (section http3.Section, err error) {
	c := s.conn
	for err == nil && !s.frames.HasHead() {
		err = s.readSection(block)
		if err == loop.ErrAgain {
			err = s.awaitHead()
		}
	}
	if err == nil {
		section, err = c.decoder.Open(block.Bytes())
	}
	for err == nil && c.decoder.Blocks(section) {
		s.blocked = true
		_, _ = s.in.peek() // only a read can notice a reset
		err = s.awaitHead()
		s.blocked = false
	}
	return section, err
}

func (s *stream) readSection(block *loop.Buffer) error {
	const perField = 8 // the most that a field's line takes beside its text
	p, err := s.in.peek()
	if err != nil {
		return err
	}
	part, n, err := s.frames.Read(p)
	if part == http3.Head {
		block.Append(s.conn.Loop, p[:n])
	}
	s.consume(n)
	if limits := s.conn.limits; int64(block.Len())+s.frames.Awaits(http3.Head) > int64(limits.Total+perField*limits.Count) {
		return http3.ErrTooLarge
	}
	return err
}

func (s *stream) consume(n int) {
	s.in.consume(n)
	if s.webSocket == nil { // a tunnel does its own counting
		s.r.Received += int64(n)
	}
}

func (s *stream) awaitHead() error {
	if err := s.Cancelled(); err != nil {
		return err
	}
	if !s.r.Task.Park(s.headDeadline) {
		return loop.ErrTimeout
	}
	return nil
}

func (s *stream) refuseHead(err error) httpd.Result {
	r := s.r
	_, violated := err.(*http3.Violation)
	switch {
	case violated:
		s.conn.reject(err)
	case err == http3.ErrTooLarge:
		return r.Refuse(httpd.StatusHeaderTooLarge, "client sent too large header")
	case err == loop.ErrTimeout:
		r.Logf(logging.Info, "client timed out (%s) while reading client request headers", conf.Cause(err))
	case s.conn.failure == nil && s.quic.Context().Err() == nil:
		return r.Refuse(httpd.StatusBadRequest, "client prematurely closed stream")
	}
	return httpd.Abort
}

// TryReadBody implements [httpd.Stream].
func (s *stream) TryReadBody(p []byte) (int, error) {
	body := &s.r.Body
	if body.Discarded() {
		return 0, io.EOF // the stream is stopped once it is answered
	}
	n, err := s.readContent(p)
	s.received += int64(n)
	if declared := body.Declared; declared >= 0 && (s.received > declared || err == io.EOF && s.received < declared) {
		return 0, httpd.ErrBodyLength
	}
	return n, err
}

// readContent returns the payload of DATA frames. The trailer is dropped, as that of a chunked body is.
func (s *stream) readContent(p []byte) (total int, err error) {
	for err == nil && s.conn.failure == nil {
		var arrived []byte
		arrived, err = s.in.peek()
		if err != nil {
			break
		}
		if s.frames.Awaits(http3.Body) > 0 {
			if total == len(p) {
				return total, nil
			}
			arrived = arrived[:min(len(arrived), len(p)-total)]
		}
		part, n, violation := s.frames.Read(arrived)
		if violation != nil {
			s.conn.reject(violation)
		}
		if part == http3.Body {
			total += copy(p[total:], arrived[:n])
		}
		s.consume(n)
	}
	switch {
	case err == loop.ErrAgain && total > 0:
		return total, nil
	case err == loop.ErrAgain && s.Cancelled() == nil, err == io.EOF && s.frames.MayEnd():
		return total, err
	}
	return 0, io.ErrUnexpectedEOF
}

// Cancelled implements [httpd.Stream].
func (s *stream) Cancelled() error {
	if s.conn.failure != nil || s.in.failed() || s.out.state != ended && s.quic.Context().Err() != nil {
		return session.ErrClientGone
	}
	return nil
}

// Cancel implements [httpd.Canceller].
func (s *stream) Cancel() { s.quic.CancelWrite(quic.StreamErrorCode(http3.RequestCancelled)) }
