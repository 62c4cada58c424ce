package relay

import (
	"cmp"
	"strconv"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// perAttempt makes a variable with one value for each server tried: commas
// between those of one group, and colons where an internal redirect led to another.
func perAttempt(appendValue func(dst []byte, a *attempt) []byte) session.Getter {
	return httpd.OfRequest(func(r *httpd.Request) (string, bool) {
		x := Of(r)
		if x == nil || len(x.attempts) == 0 {
			return "", false
		}
		text := r.Arena.Begin(64)
		for i := range x.attempts {
			if a := &x.attempts[i]; i > 0 && a.startsGroup {
				text = append(text, " : "...)
			} else if i > 0 {
				text = append(text, ", "...)
			}
			text = appendValue(text, &x.attempts[i])
		}
		return r.Arena.End(text), true
	})
}

func timing(field func(*attempt) time.Duration) session.Getter {
	return perAttempt(func(dst []byte, a *attempt) []byte {
		if field(a) < 0 {
			return append(dst, '-')
		}
		return session.AppendSeconds(dst, field(a))
	})
}

// count shows a number, or "-" for a negative one.
func count(field func(*attempt) int64) session.Getter {
	return perAttempt(func(dst []byte, a *attempt) []byte {
		if field(a) < 0 {
			return append(dst, '-')
		}
		return strconv.AppendInt(dst, field(a), 10)
	})
}

func positive(n int) int64 {
	if n == 0 {
		return -1
	}
	return int64(n)
}

func declareVariables(b *httpd.Builder) {
	b.Variable("upstream_addr", perAttempt(func(dst []byte, a *attempt) []byte { return append(dst, a.address...) }))
	b.Variable("upstream_status", count(func(a *attempt) int64 { return positive(a.status) }))
	b.Variable("upstream_connect_time", timing(func(a *attempt) time.Duration { return a.connected }))
	b.Variable("upstream_header_time", timing(func(a *attempt) time.Duration { return a.answered }))
	b.Variable("upstream_response_time", timing(func(a *attempt) time.Duration { return a.ended }))
	b.Variable("upstream_response_length", count(func(a *attempt) int64 { return a.length }))
	b.Variable("upstream_bytes_received", count(func(a *attempt) int64 { return a.received }))
	b.Variable("upstream_bytes_sent", count(func(a *attempt) int64 { return a.sent }))
	b.Variable("upstream_connection_requests", count(func(a *attempt) int64 { return positive(a.connectionRequests) }))
	b.Variable("upstream_connection_reused", count(func(a *attempt) int64 {
		switch {
		case a.reused:
			return 1
		case a.connected < 0:
			return -1
		}
		return 0
	}))
	b.Variable("upstream_retry_reason", perAttempt(func(dst []byte, a *attempt) []byte {
		return append(dst, cmp.Or(a.retryReason, "-")...)
	}))
	b.Variable("upstream_last_addr", httpd.Optional(func(r *httpd.Request) string {
		if x := Of(r); x != nil && len(x.attempts) > 0 && !x.current().noPeers {
			return x.current().address
		}
		return ""
	}))
	b.Variable("upstream_queue_time", httpd.Optional(func(r *httpd.Request) string {
		if x := Of(r); x != nil && len(x.attempts) > 0 {
			return r.Seconds(x.queued)
		}
		return ""
	}))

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
