// Package headers is add_header, add_trailer and expires.
package headers

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

type field struct {
	header.Field
	value  *session.Template
	always bool
}

type inheritance uint8

const (
	unlessWritten inheritance = iota
	never
	merged
)

// A fieldList is one block's add_header or add_trailer directives.
type fieldList struct {
	fields  []field
	scope   *conf.Scope // where they were written
	inherit inheritance
}

type settings struct {
	header, trailer fieldList
	expires         *expires
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	const in = conf.AnyLevel | conf.LocationIf
	type S = settings
	modes := map[string]inheritance{"on": unlessWritten, "off": never, "merge": merged}
	section := conf.Declare(b.Schema, "ngx_http_headers_module", []conf.Directive[S]{{
		Name: "add_header", In: in,
		Set: conf.Each("name value [always]", 2, 3, func(s *S, c *conf.Call) error { return s.header.add(b, c) }),
		Doc: "Adds a field to successful responses and redirects, or with `always` to all.",
	}, {
		Name: "add_header_inherit", In: in, Default: "on",
		Set: conf.Enum(func(s *S) *inheritance { return &s.header.inherit }, modes),
		Doc: "Whether outer `add_header` directives apply: `on` if the block has none, `merge` always.",
	}, {
		Name: "add_trailer", In: in,
		Set: conf.Each("name value [always]", 2, 3, func(s *S, c *conf.Call) error { return s.trailer.add(b, c) }),
		Doc: "Adds a field after the body.",
	}, {
		Name: "add_trailer_inherit", In: in, Default: "on",
		Set: conf.Enum(func(s *S) *inheritance { return &s.trailer.inherit }, modes),
		Doc: "The same for `add_trailer`.",
	}, {
		Name: "expires", In: in,
		Set: conf.Func("[modified] time | epoch | max | off", 1, 2, func(s *S, c *conf.Call) error { return s.setExpires(b, c) }),
		Doc: "Sets `Expires` and `Cache-Control`.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if !section.Written() {
			return nil
		}
		f := &filter{
			header:  fieldsIn(loc.Scope, func(scope *conf.Scope) *fieldList { return &section.At(scope).header }),
			trailer: fieldsIn(loc.Scope, func(scope *conf.Scope) *fieldList { return &section.At(scope).trailer }),
			expires: section.At(loc.Scope).expires,
		}
		if len(f.header)+len(f.trailer) > 0 || f.expires != nil {
			loc.OnHeader(f.apply)
		}
		return nil
	})
}

func (l *fieldList) add(b *httpd.Builder, c *conf.Call) (err error) {
	f := field{Field: header.New(c.Args[0], "")}
	if _, ok := http1.CheckName(strings.TrimSuffix(f.Name, ":")); !ok {
		return c.Errorf(`invalid header name "%s"`, f.Name).Hint("write the name without spaces")
	}
	// People break long values over lines; only a client's line breaks are an attack.
	f.value, err = b.Template(c, unfold.Replace(c.Args[1]))
	if err == nil {
		err = c.Params(c.Args[2:], conf.Params{"always": conf.Present(&f.always)})
	}
	conf.Append(c, &l.fields, f)
	l.scope = c.Scope
	return err
}

var unfold = strings.NewReplacer("\r\n", " ", "\n", " ")

// fieldsIn applies the rules of inheritance.
func fieldsIn(scope *conf.Scope, at func(*conf.Scope) *fieldList) []field {
	if scope == nil {
		return nil
	}
	l := at(scope)
	var own []field
	if l.scope == scope {
		own = l.fields
	}
	if l.inherit == never || l.inherit == unlessWritten && own != nil {
		return own
	}
	return slices.Concat(own, fieldsIn(scope.Parent, at))
}

type filter struct {
	header, trailer []field
	expires         *expires
}

func isOrdinary(status int) bool {
	return status == 200 || status == 201 || status == 204 || status == 206 || status == 304 || httpd.IsRedirect(status)
}

func (f *filter) apply(r *httpd.Request) httpd.Result {
	if r.Parent != nil {
		return httpd.Next
	}
	ordinary := isOrdinary(r.Out.Status)
	if ordinary && f.expires != nil {
		f.expires.apply(r)
	}
	for i := range f.header {
		added := f.header[i].Field
		if !ordinary && !f.header[i].always {
			continue
		}
		added.Value = r.Expand(f.header[i].value)
		if added.ID == header.ETag || added.ID == header.LastModified {
			r.Out.Header.Delete(added.ID)
		}
		if added.Value != "" {
			r.AddHeader(added)
		}
	}
	if slices.ContainsFunc(f.trailer, func(t field) bool { return ordinary || t.always }) {
		w := trailerWriters.Get(r)
		w.r = r
		w.fields = f.trailer
		r.Out.ExpectTrailer = true
		r.AddFilter(w)
	}
	return httpd.Next
}

// A trailerWriter computes the trailer when the body ends.
type trailerWriter struct {
	httpd.Link
	r      *httpd.Request
	fields []field
}

var trailerWriters = httpd.NewSlot[trailerWriter]()

func (w *trailerWriter) Reset() { *w = trailerWriter{} }

func (w *trailerWriter) Write(p []byte, mode httpd.Mode) error {
	for i := 0; mode == httpd.Last && i < len(w.fields); i++ {
		if t := w.fields[i]; t.always || isOrdinary(w.r.Out.Status) {
			t.Value = w.r.OneLine(w.r.Expand(t.value))
			if t.Value != "" {
				w.r.Out.Trailer = append(w.r.Out.Trailer, t.Field)
			}
		}
	}
	return w.Next.Write(p, mode)
}
