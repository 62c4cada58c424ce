package front

import (
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

var hpack = mux.Encoder{AppendStatus: http2.AppendStatus, AppendLength: http2.AppendLength, AppendField: http2.AppendField}

func (s *http2Stream) sendBlock(block []byte, end bool) error {
	size := int64(http2.HeaderSize + len(block))
	s.r.Outbox.HeadBytes += size
	_, err := s.r.Outbox.Account(int(size), clientGone(s.SendHead(block, end)))
	return err
}

// clientGone hides the ways in which a stream can fail, which all mean the same to a response.
func clientGone(err error) error {
	if err != nil && err != loop.ErrAgain {
		return session.ErrClientGone
	}
	return err
}

// WriteInterim implements [httpd.Stream].
func (s *http2Stream) WriteInterim(status int, fields header.List) error {
	return s.sendBlock(hpack.Interim(s.r, status, fields), false)
}

// WriteHead implements [httpd.Stream]. The block waits for the first write, which may let it end the stream.
func (s *http2Stream) WriteHead() error {
	s.head = hpack.Head(s.r, s.webSocket)
	if s.r.Out.Tunnel {
		return s.announce(0, httpd.Flush)
	}
	return nil
}

// Write implements [httpd.BodyWriter].
func (s *http2Stream) Write(p []byte, mode httpd.Mode) error {
	if err := s.announce(int64(len(p)), mode); err != nil {
		return err
	}
	out := &s.r.Outbox
	if len(p) > 0 && mode != httpd.More {
		p = out.Bypass(p)
	}
	return s.afterPut(out.Put(p, mode))
}

// WriteFile implements [httpd.FileWriter].
func (s *http2Stream) WriteFile(f loop.File, offset, n int64, mode httpd.Mode) error {
	if err := s.announce(n, mode); err != nil {
		return err
	}
	// Little is read ahead of the client, which may hold a hundred streams still.
	out := &s.r.Outbox
	for {
		piece := int64(max(s.SendRoom(httpd.FileChunk), readSize))
		if piece >= n {
			return s.afterPut(out.PutFile(f, offset, n, mode))
		}
		_ = out.PutFile(f, offset, piece, httpd.More) // a failure stays in the outbox
		if err := out.Drain(); err != nil {
			return err
		}
		offset = offset + piece
		n = n - piece
	}
}

// announce notes n more bytes of the body, and sends the header before the first.
func (s *http2Stream) announce(n int64, mode httpd.Mode) error {
	s.unsent = s.unsent + n
	s.last = mode == httpd.Last
	if head := s.head; head != nil && (n > 0 || mode != httpd.More) {
		s.head = nil
		return s.sendBlock(head, s.last && n == 0 && !s.hasTrailer())
	}
	return nil
}

func (s *http2Stream) hasTrailer() bool { return len(s.r.Out.Trailer) > 0 && !s.r.HeaderOnly }

func (s *http2Stream) afterPut(err error) error {
	if err != nil {
		return err
	}
	return s.Flush()
}

// TryWrite implements [httpd.Sink].
func (s *http2Stream) TryWrite(a, b []byte, _ bool) (int, error) {
	end := s.last && s.unsent == int64(len(a)+len(b)) && !s.hasTrailer()
	n, err := s.Send(a, b, int(s.service.http2[s.r.Loc.Index].chunkSize), end)
	s.unsent -= int64(n)
	return n, clientGone(err)
}

// Flush implements [httpd.Sink]. It ends the stream once the whole body is framed.
func (s *http2Stream) Flush() error {
	if !s.last || s.unsent > 0 || s.SentEnd() {
		return nil
	}
	if !s.hasTrailer() {
		_, err := s.TryWrite(nil, nil, false)
		return err
	}
	return s.sendBlock(hpack.Trailer(s.r), true)
}
