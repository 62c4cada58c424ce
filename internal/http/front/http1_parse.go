package front

import (
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// parseHead fills in the request. It returns httpd.Next, or the status that refuses it.
func (s *http1Stream) parseHead(head string) httpd.Result {
	r := s.r
	text, rest, complete := http1.CutLine(head)
	budget := headBudget{room: r.Core().HeaderBufferSize}
	if !budget.take(r.Core(), len(head)-len(rest)) {
		r.Line = text[:min(len(text), int(r.Core().LargeHeaderBuffers.Size))]
		return r.Refuse(httpd.StatusURITooLong, "client sent too long URI")
	}
	var line http1.RequestLine
	r.Line = text
	if err := http1.ParseRequestLine(text, &line); err != nil {
		return refuseLine(r, err)
	}
	if !complete {
		return r.Refuse(httpd.StatusURITooLong, "client sent too long URI")
	}
	r.Method = line.Method
	r.Protocol = line.Protocol
	r.Version = line.Version
	if res := r.SetTarget(line.Target); res != httpd.Next {
		return res
	}
	if line.Authority != "" {
		if res := r.SetAuthority(line.Authority); res != httpd.Next {
			return res
		}
	}
	if r.Version != http1.Version09 {
		if res := parseFields(r, rest, &budget); res != httpd.Next {
			return res
		}
	}
	return s.endHead()
}

func refuseLine(r *httpd.Request, err error) httpd.Result {
	if err == http1.ErrVersion {
		return r.Refuse(httpd.StatusVersionNotSupported, "client sent invalid version")
	}
	return r.Refuse(httpd.StatusBadRequest, "client sent %v", err)
}

func parseFields(r *httpd.Request, rest string, budget *headBudget) httpd.Result {
	const tooLong = "client sent too long header line or too large request"
	for {
		var f header.Field
		var odd http1.Oddities
		if n := http1.CutOrdinaryField(rest, &f); n > 0 {
			rest = rest[n:]
			if !budget.take(r.Core(), n) {
				return r.Refuse(httpd.StatusHeaderTooLarge, tooLong)
			}
		} else {
			text, after, complete := http1.CutLine(rest)
			if !complete || !budget.take(r.Core(), len(rest)-len(after)) {
				return r.Refuse(httpd.StatusHeaderTooLarge, tooLong)
			}
			if text == "" {
				return httpd.Next
			}
			rest = after
			var err error
			odd, err = http1.ParseField(text, &f)
			if err != nil {
				return r.Refuse(httpd.StatusBadRequest, `client sent invalid header line: "%.64s"`, text)
			}
		}
		if res := r.AddField(f, odd); res != httpd.Next {
			return res
		}
	}
}

// A headBudget applies client_header_buffer_size and large_client_header_buffers,
// under which each line must fit one buffer.
type headBudget struct {
	room  int64
	large int
}

func (b *headBudget) take(core *httpd.Core, line int) bool {
	if int64(line) > b.room {
		b.room = core.LargeHeaderBuffers.Size
		b.large++
		if b.large > core.LargeHeaderBuffers.Count {
			return false
		}
	}
	b.room -= int64(line)
	return b.room >= 0
}

func (s *http1Stream) endHead() httpd.Result {
	r := s.r
	if r.Version == http1.Version11 && !r.Has(header.Host) {
		return r.Refuse(httpd.StatusBadRequest, `client sent HTTP/1.1 request without "Host" header`)
	}
	if r.Has(header.TransferEncoding) {
		switch coding := r.In.Get(header.TransferEncoding); {
		case r.Version < http1.Version11:
			return r.Refuse(httpd.StatusBadRequest, `client sent HTTP/1.0 request with "Transfer-Encoding" header`)
		case !header.EqualFold(coding, "chunked"):
			return r.Refuse(httpd.StatusNotImplemented, `client sent unknown "Transfer-Encoding": "%s"`, coding)
		case r.Has(header.ContentLength):
			return r.Refuse(httpd.StatusBadRequest, `client sent "Content-Length" and "Transfer-Encoding" headers at the same time`)
		}
		s.chunkedIn = true
	}
	res := r.EndHead(s.chunkedIn)
	s.left = max(r.Body.Declared, 0)
	s.keepAlive = wantsKeepAlive(r)
	s.sound = res == httpd.Next
	return res
}

func wantsKeepAlive(r *httpd.Request) bool {
	keep := r.Version == http1.Version11
	for i := 0; r.Has(header.Connection) && i < len(r.In); i++ {
		if f := &r.In[i]; f.ID == header.Connection {
			if header.EqualFold(f.Value, "keep-alive") {
				keep = true
			} else if header.HasToken(f.Value, "close") {
				return false
			} else {
				keep = keep || header.HasToken(f.Value, "keep-alive")
			}
		}
	}
	return keep
}
