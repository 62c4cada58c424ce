package front

import (
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/http1"
)

func declareVariables(b *httpd.Builder) {
	b.Variable("http2", httpd.Always(func(r *httpd.Request) string {
		switch {
		case r.Main.Version != http1.Version2:
			return ""
		case r.Client.Secure():
			return "h2"
		}
		return "h2c"
	}))
	b.Variable("pipe", httpd.Always(func(r *httpd.Request) string {
		if s := http1Streams.Peek(r.Main); s != nil && s.pipelined {
			return "p"
		}
		return "."
	}))
	b.Variable("sent_http_connection", ofHTTP1((*http1Stream).connectionOption))
	b.Variable("sent_http_transfer_encoding", ofHTTP1(func(s *http1Stream) string {
		if s.framing == chunked {
			return "chunked"
		}
		return ""
	}))
	b.Variable("sent_http_keep_alive", ofHTTP1(func(s *http1Stream) string {
		announced := s.r.Core().KeepaliveHeader
		if !s.keepAlive || announced == 0 {
			return ""
		}
		return s.r.Arena.Join("timeout=", s.r.Arena.Int(int64(announced/time.Second)))
	}))
}

// ofHTTP1 makes a variable that has a value only under HTTP/1.
func ofHTTP1(get func(*http1Stream) string) session.Getter {
	return httpd.Optional(func(r *httpd.Request) string {
		if s := http1Streams.Peek(r.Main); s != nil {
			return get(s)
		}
		return ""
	})
}
