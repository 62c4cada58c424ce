package httpd

import (
	"strings"
	"time"

	"warmline/internal/wire/header"
)

// HeaderGetter returns the getter for a member of a family such as $http_*.
// Repeated fields are joined. fields returns the header to search.
func HeaderGetter(suffix string, fields func(*Request) header.List) Getter {
	id, separator := header.Identify(strings.ReplaceAll(suffix, "_", "-")), ", "
	if id == header.Cookie {
		separator = "; "
	}
	return func(r *Request) (text string, found bool) {
		var joined []byte
		list := fields(r)
		for i := range list {
			switch f := &list[i]; {
			case f.ID != id || id == header.Other && !header.MatchesVariable(f.Name, suffix):
			case !found:
				text, found = f.Value, true
			case joined == nil:
				joined = append(r.Arena.Begin(2*len(text)+256), text...)
				fallthrough
			default:
				joined = append(append(joined, separator...), f.Value...)
			}
		}
		if joined != nil {
			text = r.Arena.End(joined)
		}
		return text, found
	}
}

func (b *Builder) declareHeaderVariables() {
	family := func(prefix string, fields func(*Request) header.List) {
		b.VariablePrefix(prefix, func(suffix string) Getter { return HeaderGetter(suffix, fields) })
	}
	in := func(r *Request) header.List { return r.In }
	out := func(r *Request) header.List { return r.Out.Header }
	family("http_", in)
	family("sent_http_", out)
	family("sent_trailer_", func(r *Request) header.List { return r.Out.Trailer })
	b.Variable("content_type", HeaderGetter("content_type", in))
	b.VariablePrefix("cookie_", func(name string) Getter {
		return func(r *Request) (string, bool) { return r.In.Cookie(header.Cookie, name) }
	})

	// These fields are not in the list until they are written, if ever.
	b.Variable("sent_http_content_type", Optional(func(r *Request) string { return r.Out.ContentType }))
	b.Variable("sent_http_content_length", Optional(func(r *Request) string {
		return when(r.Out.Length >= 0, r.Arena.Int(r.Out.Length))
	}))
	b.Variable("sent_http_location", Optional(func(r *Request) string {
		if r.Out.Location != "" {
			return r.Out.Location
		}
		return r.Out.Header.Get(header.Location)
	}))
	b.Variable("sent_http_transfer_encoding", Optional(func(r *Request) string { return when(r.http1.chunkedOut, "chunked") }))
	b.Variable("sent_http_connection", Optional(func(r *Request) string {
		if r.http1.r == nil {
			return ""
		}
		return r.http1.connectionOption()
	}))
	b.Variable("sent_http_keep_alive", Optional(func(r *Request) string {
		announced := r.Core().KeepaliveHeader
		if !r.http1.keepAlive || announced == 0 {
			return ""
		}
		return r.Arena.Join("timeout=", r.Arena.Int(int64(announced/time.Second)))
	}))
}
