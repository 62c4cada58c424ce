package httpd

import (
	"strings"

	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// HeaderGetter returns the getter for a member of a family such as $http_*.
// Repeated fields are joined. fields returns the header to search.
func HeaderGetter(suffix string, fields func(*Request) header.List) session.Getter {
	id, separator := header.Identify(strings.ReplaceAll(suffix, "_", "-")), ", "
	if id == header.Cookie {
		separator = "; "
	}
	return func(s *session.Session) (text string, found bool) {
		r := RequestOf(s)
		if r == nil {
			return "", false
		}
		var joined []byte
		for list := fields(r).From(id); len(list) > 0; list = list[1:].From(id) {
			switch f := &list[0]; {
			case id == header.Other && !header.MatchesVariable(f.Name, suffix):
			case !found:
				text = f.Value
				found = true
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
		b.VariablePrefix(prefix, func(suffix string) session.Getter { return HeaderGetter(suffix, fields) })
	}
	in := func(r *Request) header.List { return r.In }
	out := func(r *Request) header.List { return r.Out.Header }
	family("http_", in)
	family("sent_http_", out)
	family("sent_trailer_", func(r *Request) header.List { return r.Out.Trailer })
	b.Variable("content_type", HeaderGetter("content_type", in))
	b.VariablePrefix("cookie_", func(name string) session.Getter {
		return OfRequest(func(r *Request) (string, bool) { return r.In.Cookie(header.Cookie, name) })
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
}
