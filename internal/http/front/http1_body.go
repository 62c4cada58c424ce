package front

import (
	"io"

	"warmline/internal/loop"
)

// TryReadBody implements [httpd.Stream].
func (s *http1Stream) TryReadBody(p []byte) (int, error) {
	if s.chunkedIn {
		return s.readChunked(p)
	}
	if s.left == 0 {
		return 0, io.EOF
	}
	c := s.conn
	p = p[:min(int64(len(p)), s.left)]
	n, err := copy(p, c.in.Bytes()), error(nil)
	c.in.Consume(n)
	if n == 0 {
		n, err = c.TryRead(p)
	} else if c.in.Len() == 0 {
		c.in.Release(c.Loop)
	}
	s.left -= int64(n)
	s.r.Received += int64(n)
	return n, s.bodyEnd(err)
}

func (s *http1Stream) readChunked(p []byte) (int, error) {
	c := s.conn
	defer c.in.Shrink(c.Loop)
	for !s.dechunker.Done() {
		if c.in.Len() == 0 {
			n, err := c.TryRead(c.in.Room(c.Loop, max(len(p), readSize)))
			c.in.Grew(n)
			if err != nil {
				return 0, s.bodyEnd(err)
			}
		}
		n, consumed, err := s.dechunker.Decode(p, c.in.Bytes())
		c.in.Consume(consumed)
		s.r.Received += int64(consumed)
		s.r.Body.Announced = s.dechunker.Announced()
		if err != nil {
			s.sound = false
			return 0, err
		}
		if n > 0 {
			return n, s.bodyEnd(nil)
		}
		s.r.Task.Spend(consumed)
	}
	return 0, io.EOF
}

func (s *http1Stream) bodyEnd(err error) error {
	switch {
	case err == io.EOF:
		return io.ErrUnexpectedEOF
	case err == nil && s.bodyRead():
		return io.EOF
	}
	return err
}

func (s *http1Stream) bodyRead() bool { return s.left == 0 && (!s.chunkedIn || s.dechunker.Done()) }

// skipBody reads past a body that nobody wanted, to reach the next request.
func (s *http1Stream) skipBody() bool {
	r, l := s.r, s.r.Loop
	limit := l.After(r.Core().LingeringTime)
	for deadline := l.After(r.Core().LingeringTimeout); ; {
		n, err := r.DropBody()
		if err != loop.ErrAgain {
			return err == io.EOF
		}
		if n > 0 {
			deadline = l.After(r.Core().LingeringTimeout)
		}
		if !r.Task.Park(min(deadline, limit)) {
			return false
		}
	}
}
