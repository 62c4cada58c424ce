// Package charset names a response's character set, and converts bodies by the tables of charset_map.
package charset

import (
	"cmp"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

type settings struct {
	// Each is nil where it is off.
	charset, source *session.Template
	at              conf.Pos
	types           httpd.TypeSet
	overrides       bool
}

// A route is the names, in lower case, of the charsets from and to which a table converts.
type route struct{ from, to string }

type module struct {
	b      *httpd.Builder
	tables map[route]*table
	// named has every charset that the configuration names.
	named map[string]bool
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	m := &module{b: b, tables: map[route]*table{}, named: map[string]bool{}}
	const in = conf.AnyLevel | conf.LocationIf
	section := conf.Declare(b.Schema, "ngx_http_charset_module", []conf.Directive[settings]{{
		Name: "charset", In: in, Default: "off",
		Set: m.nameSetter(func(s *settings) **session.Template { return &s.charset }),
		Doc: "Adds a charset to `Content-Type`, and converts the body if `source_charset` differs.",
	}, {
		Name: "source_charset", In: in,
		Set: m.nameSetter(func(s *settings) **session.Template { return &s.source }),
		Doc: "The charset that bodies are in.",
	}, {
		Name: "override_charset", In: in, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.overrides }),
		Doc: "Also converts a backend's response that names its own charset.",
	}, {
		Name: "charset_types", In: conf.AnyLevel,
		Default: "text/html text/xml text/plain text/vnd.wap.wml application/javascript application/rss+xml",
		Set:     httpd.TypeSetter(func(s *settings) *httpd.TypeSet { return &s.types }),
		Doc:     "Content types that get a charset, besides `text/html`.",
	}, {
		Name: "charset_map", In: conf.HTTP,
		Set: conf.Each("charset1 charset2", 2, 2, m.addMap).Block(),
		Doc: "A table that converts both ways between two single-byte charsets, or one and `utf-8`.",
	}})
	filter := conf.Memo(func(s *settings) httpd.Handler {
		b.Schema.Errors.Add(s.at, m.checkRoute(s))
		return func(r *httpd.Request) httpd.Result { return m.filter(r, s) }
	})
	b.EachLocation(func(loc *httpd.Location) error {
		// Even where charset is off, a subrequest is converted and a backend may ask for one.
		if section.Written() {
			loc.OnHeader(filter(section.At(loc.Scope)))
		}
		return nil
	})
}

func (m *module) nameSetter(field func(*settings) **session.Template) conf.Setter[settings] {
	return conf.Func("charset | off", 1, 1, func(s *settings, c *conf.Call) (err error) {
		*field(s) = nil
		s.at = c.Pos
		if c.Args[0] != "off" {
			*field(s), err = m.b.Template(c, c.Args[0])
			m.named[header.Lower(c.Args[0])] = true
		}
		return err
	})
}

func (m *module) checkRoute(s *settings) error {
	if s.charset == nil || s.source == nil || !s.charset.IsConstant() || !s.source.IsConstant() {
		return nil
	}
	if way := (route{header.Lower(s.source.Source), header.Lower(s.charset.Source)}); way.from != way.to && m.tables[way] == nil {
		return s.at.Errorf(`no "charset_map" between the charsets "%s" and "%s"`, s.source.Source, s.charset.Source).
			Hint("add one, or include a file such as nginx's koi-utf")
	}
	return nil
}

// splitType returns a content type without the charset that it names, and that charset.
func splitType(contentType string) (bare, charset string) {
	at := header.IndexFold(contentType, "charset=")
	if at < 0 {
		return contentType, ""
	}
	charset, _, _ = strings.Cut(contentType[at+len("charset="):], ";")
	return strings.TrimRight(contentType[:at], "; "), strings.Trim(charset, `" `)
}

// wanted returns the charset that the client is to get, or "" to leave the response alone.
func (m *module) wanted(r *httpd.Request, s *settings, declared string) string {
	switch out := &r.Out; {
	case r.Parent != nil:
		_, main := splitType(r.Main.Out.ContentType)
		return cmp.Or(main, r.Main.Out.Charset)
	case out.ContentType == "":
	case out.AskedCharset != "":
		if m.named[r.Arena.Lower(out.AskedCharset)] {
			return out.AskedCharset
		}
		r.Logf(logging.Error, `unknown charset "%s" to override`, out.AskedCharset)
	case s.charset == nil:
	case declared != "" && s.overrides, declared == "" && s.types.Has(out.ContentType):
		return r.OneLine(r.Expand(s.charset))
	}
	return ""
}

func (m *module) filter(r *httpd.Request, s *settings) httpd.Result {
	out := &r.Out
	bare, from := splitType(out.ContentType)
	from = cmp.Or(from, out.Charset)
	to := m.wanted(r, s, from)
	if to == "" {
		return httpd.Next
	}
	if from == "" && s.source != nil {
		from = r.Expand(s.source)
	}
	if from != "" && !header.EqualFold(from, to) {
		if out.Header.Get(header.ContentEncoding) != "" {
			return httpd.Next
		}
		t := m.tables[route{r.Arena.Lower(from), r.Arena.Lower(to)}]
		if t == nil {
			r.Logf(logging.Error, `no "charset_map" between the charsets "%s" and "%s"`, from, to)
			return httpd.Next
		}
		convert(r, t)
	}
	// Some browsers would apply a redirect's charset to the page that it leads to.
	out.ContentType = bare
	out.Charset = to
	if out.Status == httpd.StatusMovedPermanently || out.Status == httpd.StatusFound {
		out.Charset = ""
	}
	return httpd.Next
}
