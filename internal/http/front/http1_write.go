package front

import (
	"strconv"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

const typicalHead = 1024

// WriteInterim implements [httpd.Stream].
func (s *http1Stream) WriteInterim(status int, fields header.List) error {
	if s.r.Version < http1.Version11 {
		return nil
	}
	out := &s.r.Outbox
	head := append(append(out.Begin(typicalHead), "HTTP/1.1 "...), http1.StatusText(status)...)
	head = append(appendFields(append(head, "\r\n"...), fields), "\r\n"...)
	out.End(head)
	s.r.Outbox.HeadBytes += int64(len(head))
	return out.Put(nil, httpd.Flush)
}

// WriteHead implements [httpd.Stream].
func (s *http1Stream) WriteHead() error {
	r := s.r
	out := &r.Out
	s.framing = chooseFraming(r)
	if s.framing == chunked {
		out.Length = -1
	}
	s.keepAlive = s.framing != untilClose && r.Out.Status != httpd.StatusSwitchingProtocols && s.mayKeepAlive()
	if r.Version == http1.Version09 {
		return nil
	}
	room := typicalHead
	if out.Length > 0 && out.Length <= httpd.CopyLimit {
		room += int(out.Length)
	}
	head := s.appendHead(r.Outbox.Begin(room))
	r.Outbox.End(head)
	r.Outbox.HeadBytes += int64(len(head))
	return nil
}

func chooseFraming(r *httpd.Request) framing {
	switch out := &r.Out; {
	case out.Tunnel:
		return untilClose
	case r.HeaderOnly, out.Length >= 0 && !out.ExpectTrailer:
		return counted
	case r.Version >= http1.Version11 && r.Core().ChunkedEncoding:
		return chunked
	case out.Length < 0:
		return untilClose
	}
	return counted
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
		head = append(session.AppendThreeDigits(head, out.Status), ' ')
	}
	head = append(head, "\r\n"...)
	settled := out.Header.IDs() | out.Omitted
	if !settled.Has(header.Server) {
		head = http1.AppendField(head, "Server", r.ServerToken())
	}
	if !settled.Has(header.Date) {
		head = http1.AppendField(head, "Date", r.Client.Shard.Date())
	}
	if out.ContentType != "" {
		head = http1.AppendField(head, "Content-Type", r.FullContentType())
	}
	if out.Length >= 0 {
		head = appendLength(head, out.Length)
	}
	if s.framing == chunked {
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

// appendLength does without strconv, whose code and table cost a quiet server three pages of memory to fetch.
func appendLength(head []byte, length int64) []byte {
	var digits [19]byte
	first := len(digits)
	for rest := length; rest > 0 || first == len(digits); rest /= 10 {
		first--
		digits[first] = '0' + byte(rest%10)
	}
	return append(append(append(head, "Content-Length: "...), digits[first:]...), "\r\n"...)
}

func (s *http1Stream) connectionOption() string {
	switch out := &s.r.Out; {
	case out.Status == httpd.StatusSwitchingProtocols:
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

// Write implements [httpd.BodyWriter].
func (s *http1Stream) Write(p []byte, mode httpd.Mode) error {
	out := &s.r.Outbox
	if s.framing != chunked {
		// The last bytes wait for the close, to share a packet with it.
		out.HoldForClose(mode == httpd.Last && !s.keepAlive && !s.r.Out.Tunnel)
		return out.Put(p, mode)
	}
	if len(p) > 0 {
		out.End(http1.AppendChunkSize(out.Begin(32), int64(len(p))))
		if err := out.Put(p, httpd.More); err != nil {
			return err
		}
	}
	return s.endChunk(len(p) > 0, mode)
}

// WriteFile implements [httpd.FileWriter].
func (s *http1Stream) WriteFile(f loop.File, offset, n int64, mode httpd.Mode) error {
	out := &s.r.Outbox
	if s.framing != chunked {
		return out.PutFile(f, offset, n, mode)
	}
	if n > 0 {
		out.End(http1.AppendChunkSize(out.Begin(32), n))
		if err := out.PutFile(f, offset, n, httpd.More); err != nil {
			return err
		}
	}
	return s.endChunk(n > 0, mode)
}

func (s *http1Stream) endChunk(begun bool, mode httpd.Mode) error {
	out := &s.r.Outbox
	end := out.Begin(16)
	if begun {
		end = append(end, "\r\n"...)
	}
	if mode == httpd.Last {
		end = append(appendFields(append(end, "0\r\n"...), s.r.Out.Trailer), "\r\n"...)
	}
	out.End(end)
	return out.Put(nil, mode)
}

// BareSocket implements [httpd.SoleStream].
func (s *http1Stream) BareSocket() *loop.Conn {
	if s.framing == chunked || s.conn.Secure() {
		return nil
	}
	return &s.conn.Conn
}
