package h3

import (
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http3"
)

// A connection's responses share sendBuffer, but each may queue leastQueue. As much again may be on its way to quic-go.
const (
	sendBuffer = 256 << 10
	leastQueue = 16 << 10
)

var qpack = mux.Encoder{
	Prefix:       http3.BeginSection(nil),
	AppendStatus: http3.AppendStatus, AppendLength: http3.AppendLength, AppendField: http3.AppendField,
}

func (s *stream) queueSection(section []byte) {
	var room [http3.MaxHeaderSize]byte
	frame := http3.AppendHeader(room[:0], http3.Headers, len(section))
	s.out.queue(frame)
	s.out.queue(section)
	size := len(frame) + len(section)
	s.r.Outbox.HeadBytes += int64(size)
	_, _ = s.r.Outbox.Account(size, nil)
}

// WriteInterim implements [httpd.Stream].
func (s *stream) WriteInterim(status int, fields header.List) error {
	if s.out.queued.Len() >= leastQueue {
		return nil // a client that does not read them has no use for more
	}
	s.queueSection(qpack.Interim(s.r, status, fields))
	return s.push()
}

// WriteHead implements [httpd.Stream]. The section waits for the first write, to share its packet.
func (s *stream) WriteHead() error {
	s.queueSection(qpack.Head(s.r, s.webSocket))
	return nil
}

// Write implements [httpd.BodyWriter].
func (s *stream) Write(p []byte, mode httpd.Mode) error {
	s.announce(int64(len(p)), mode)
	out := &s.r.Outbox
	if len(p) > 0 && mode != httpd.More {
		p = out.Bypass(p)
	}
	return s.afterPut(out.Put(p, mode), mode)
}

// WriteFile implements [httpd.FileWriter].
func (s *stream) WriteFile(f loop.File, offset, n int64, mode httpd.Mode) error {
	s.announce(n, mode)
	return s.afterPut(s.r.Outbox.PutFile(f, offset, n, mode), mode)
}

func (s *stream) announce(n int64, mode httpd.Mode) {
	s.unsent += n
	s.last = mode == httpd.Last
}

func (s *stream) afterPut(err error, mode httpd.Mode) error {
	if err != nil || mode == httpd.More {
		return err
	}
	return s.push()
}

// SendRoom tells about how much of n bytes a write would take now.
func (s *stream) SendRoom(n int) int {
	share := max(sendBuffer/len(s.conn.streams), leastQueue)
	return max(min(n, share-http3.MaxHeaderSize-s.out.queued.Len()), 0)
}

// AwaitsTurn tells the outbox that some of what is queued has left since it last asked.
func (s *stream) AwaitsTurn(loop.Instant) bool { return s.out.moved.Swap(false) }

// TryWrite implements [httpd.Sink].
func (s *stream) TryWrite(a, b []byte, _ bool) (int, error) {
	n := s.SendRoom(len(a) + len(b))
	if n > 0 {
		var room [http3.MaxHeaderSize]byte
		s.out.queued.Room(s.conn.Loop, len(room)+n)
		s.out.queue(http3.AppendHeader(room[:0], http3.Data, n))
		s.out.queue(a[:min(n, len(a))])
		s.out.queue(b[:max(n-len(a), 0)])
		s.unsent -= int64(n)
	}
	err := s.Flush()
	switch {
	case err != nil && err != loop.ErrAgain:
		return 0, err
	case n > 0 || len(a)+len(b) == 0:
		return n, nil
	case s.SendRoom(1) > 0: // the flush has made room
		return s.TryWrite(a, b, false)
	}
	return 0, loop.ErrAgain
}

// Flush implements [httpd.Sink]. It ends the stream once the whole body is framed.
func (s *stream) Flush() error {
	if r := s.r; s.last && s.unsent == 0 && s.out.state == sending {
		s.out.state = ending
		if len(r.Out.Trailer) > 0 && !r.HeaderOnly {
			s.queueSection(qpack.Trailer(r))
		}
	}
	err := s.out.flush()
	if err != nil && (err != loop.ErrAgain || s.conn.failure != nil) {
		return session.ErrClientGone
	}
	return err
}

// push is Flush for a caller that does not wait.
func (s *stream) push() error {
	if err := s.Flush(); err != loop.ErrAgain {
		return err
	}
	return nil
}

// carrier is a stream as a [mux.Carrier].
type carrier stream

func (c *carrier) Response() mux.Stream           { return (*stream)(c) }
func (c *carrier) Begin()                         {}
func (c *carrier) Readable() bool                 { return !c.in.reading }
func (c *carrier) TryRead(p []byte) (int, error)  { return (*stream)(c).readContent(p) }
func (c *carrier) Write(a, b []byte) (int, error) { return (*stream)(c).TryWrite(a, b, false) }

func (c *carrier) Finish() {
	s := (*stream)(c)
	defer s.release()
	s.out.state = ending
	if s.out.flush() == loop.ErrAgain && s.Cancelled() == nil {
		_ = s.r.Outbox.Drain() // a failure leaves the stream without its end
	}
	s.r.Log()
}
