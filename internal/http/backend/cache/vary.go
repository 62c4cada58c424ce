package cache

import (
	"strings"

	"warmline/internal/diskcache"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/wire/header"
)

// A key's first response is stored under the key's own ID. If it has a Vary
// field, responses for other values of those fields get IDs of their own.

var varyOf = httpd.HeaderGetter("vary", func(r *httpd.Request) header.List { return relay.Of(r).Response.Header })

// variant returns the request's values for the fields that vary names, in a form fit to compare.
func variant(r *httpd.Request, vary string) string {
	if vary == "" {
		return ""
	}
	text := r.Arena.Begin(256)
	for name := range strings.FieldsFuncSeq(vary, isListSeparator) {
		name = r.Arena.Lower(name)
		text = append(append(text, name...), ':')
		for i := range r.In {
			if f := &r.In[i]; header.EqualFold(f.Name, name) {
				text = appendValue(text, name, f.Value)
			}
		}
		text = append(text, '\n')
	}
	return r.Arena.End(text)
}

func isListSeparator(r rune) bool { return r == ',' || r == ' ' }

// appendValue drops the spacing of the lists in which it is known to mean nothing.
func appendValue(dst []byte, name, value string) []byte {
	if name != "accept-encoding" && name != "accept-language" && name != "accept-charset" {
		return append(append(dst, value...), ',')
	}
	for item := range strings.FieldsFuncSeq(value, isListSeparator) {
		dst = append(append(dst, item...), ',')
	}
	return dst
}

func variantID(r *httpd.Request, key, variant string) diskcache.ID {
	return diskcache.IDOf(r.Arena.Join(key, "\x00", variant))
}
