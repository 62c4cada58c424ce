package httpd

import (
	"strconv"
	"time"

	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

const typicalHead = 1024

// WriteInterim implements [Stream].
func (s *http1Stream) WriteInterim(status int, fields header.List) error {
	if s.r.Version < http1.Version11 {
		return nil
	}
	out := &s.r.Outbox
	head := append(append(out.Begin(typicalHead), "HTTP/1.1 "...), http1.StatusText(status)...)
	head = append(appendFields(append(head, "\r\n"...), fields), "\r\n"...)
	out.End(head)
	s.r.HeadBytes += int64(len(head))
	return out.Put(nil, Flush)
}

// WriteHead implements [Stream].
func (s *http1Stream) WriteHead() error {
	r := s.r
	out := &r.Out
	if out.Tunnel {
		s.unframed = true
	} else if !r.HeaderOnly && (out.Length < 0 || out.ExpectTrailer) {
		s.chunkedOut = r.Version >= http1.Version11 && r.Core().ChunkedEncoding
		if s.unframed = !s.chunkedOut && out.Length < 0; s.chunkedOut {
			out.Length = -1
		}
	}
	s.keepAlive = !s.unframed && r.Out.Status != StatusSwitchingProtocols && r.mayKeepAlive()
	if r.Version == http1.Version09 {
		return nil
	}
	room := typicalHead
	if out.Length > 0 && out.Length <= copyLimit {
		room += int(out.Length)
	}
	head := s.appendHead(r.Outbox.Begin(room))
	r.Outbox.End(head)
	r.HeadBytes += int64(len(head))
	return nil
}

func (s *http1Stream) appendHead(head []byte) []byte {
	r := s.r
	out := &r.Out
	head = append(head, "HTTP/1.1 "...)
	if out.StatusText != "" {
		head = append(head, out.StatusText...)
	} else if text := http1.StatusText(out.Status); text != "" {
		head = append(head, text...)
	} else {
		head = append(appendThreeDigits(head, out.Status), ' ')
	}
	head = append(head, "\r\n"...)
	if !out.Header.Has(header.Server) && !out.Omitted.Has(header.Server) {
		head = http1.AppendField(head, "Server", r.ServerToken())
	}
	if !out.Header.Has(header.Date) && !out.Omitted.Has(header.Date) {
		head = http1.AppendField(head, "Date", r.Worker.Date())
	}
	if out.ContentType != "" {
		head = http1.AppendField(head, "Content-Type", r.FullContentType())
	}
	if out.Length >= 0 {
		head = append(strconv.AppendInt(append(head, "Content-Length: "...), out.Length, 10), "\r\n"...)
	}
	if s.chunkedOut {
		head = append(head, "Transfer-Encoding: chunked\r\n"...)
	}
	if option := s.connectionOption(); option != "" {
		head = http1.AppendField(head, "Connection", option)
	}
	if announced := r.Core().KeepaliveHeader; s.keepAlive && announced > 0 {
		head = append(strconv.AppendInt(append(head, "Keep-Alive: timeout="...), int64(announced/time.Second), 10), "\r\n"...)
	}
	return append(appendFields(head, out.Header), "\r\n"...)
}

func (s *http1Stream) connectionOption() string {
	switch out := &s.r.Out; {
	case out.Status == StatusSwitchingProtocols:
		return "upgrade"
	case out.Tunnel:
		return ""
	case s.keepAlive:
		return "keep-alive"
	}
	return "close"
}

func appendFields(dst []byte, fields header.List) []byte {
	for i := range fields {
		dst = http1.AppendField(dst, fields[i].Name, fields[i].Value)
	}
	return dst
}

func appendThreeDigits(dst []byte, status int) []byte {
	return append(dst, byte('0'+status/100%10), byte('0'+status/10%10), byte('0'+status%10))
}

// Write implements [BodyWriter].
func (s *http1Stream) Write(p []byte, mode Mode) error {
	out := &s.r.Outbox
	if !s.chunkedOut {
		// The last bytes wait for the close, to share a packet with it.
		out.corked = mode == Last && !s.keepAlive && !s.r.Out.Tunnel
		return out.Put(p, mode)
	}
	if len(p) > 0 {
		out.End(http1.AppendChunkSize(out.Begin(32), int64(len(p))))
		if err := out.Put(p, More); err != nil {
			return err
		}
	}
	return s.endChunk(len(p) > 0, mode)
}

// WriteFile implements [FileWriter].
func (s *http1Stream) WriteFile(f loop.File, offset, n int64, mode Mode) error {
	out := &s.r.Outbox
	if !s.chunkedOut {
		return out.PutFile(f, offset, n, mode)
	}
	if n > 0 {
		out.End(http1.AppendChunkSize(out.Begin(32), n))
		if err := out.PutFile(f, offset, n, More); err != nil {
			return err
		}
	}
	return s.endChunk(n > 0, mode)
}

func (s *http1Stream) endChunk(begun bool, mode Mode) error {
	out := &s.r.Outbox
	end := out.Begin(16)
	if begun {
		end = append(end, "\r\n"...)
	}
	if mode == Last {
		end = append(appendFields(append(end, "0\r\n"...), s.r.Out.Trailer), "\r\n"...)
	}
	out.End(end)
	return out.Put(nil, mode)
}

// CanSplice tells whether body bytes may go from a socket to the client's
// without being seen, through [Request.Splice].
func (r *Request) CanSplice() bool {
	return r.CanHijack() && len(r.filters) == 0 && !r.http1.chunkedOut && r.Conn.Layer == nil &&
		r.Outbox.direct() && r.Worker.CanSplice()
}

// Splice sends the n bytes that [loop.Conn.SpliceIn] has just moved.
func (r *Request) Splice(n int) error { return r.Outbox.putSpliced(&r.Conn.Conn, n) }
