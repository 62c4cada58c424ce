package relay

import (
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
)

func attemptsOf(s *session.Session) *upstreams.Attempts {
	if r := httpd.RequestOf(s); r != nil {
		if x := Of(r); x != nil {
			return &x.attempts
		}
	}
	return nil
}

func declareVariables(b *httpd.Builder) {
	upstreams.DeclareVariables(b.Builder.Builder, attemptsOf)
	response := func(r *httpd.Request) *Response {
		if x := Of(r); x != nil {
			return &x.Response
		}
		return &noResponse
	}
	b.TrustedPrefix("upstream_http_", func(name string) session.Getter {
		return httpd.HeaderGetter(name, func(r *httpd.Request) header.List { return response(r).Header })
	})
	b.TrustedPrefix("upstream_trailer_", func(name string) session.Getter {
		return httpd.HeaderGetter(name, func(r *httpd.Request) header.List { return response(r).Trailer })
	})
	b.TrustedPrefix("upstream_cookie_", func(name string) session.Getter {
		return httpd.OfRequest(func(r *httpd.Request) (string, bool) { return response(r).Header.Cookie(header.SetCookie, name) })
	})
}

var noResponse Response
