// Package gzip compresses responses, serves files that were compressed
// beforehand, and decompresses for clients that cannot.
package gzip

import (
	"strconv"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

// A Module is the three gzip modules of one load.
type Module struct {
	b        *httpd.Builder
	settings *conf.Section[settings]
	gunzip   *conf.Section[gunzipSettings]
	static   *conf.Section[staticSettings]
}

// Declare adds the directives to a load. The methods add the handlers, each at its place in the module list.
func Declare(b *httpd.Builder) *Module {
	b.Variable("gzip_ratio", httpd.Optional(ratio))
	return &Module{
		b:        b,
		settings: conf.Declare(b.Schema, "ngx_http_gzip_module", append(compressDirectives(), clientDirectives(b)...)),
		gunzip:   conf.Declare(b.Schema, "ngx_http_gunzip_module", gunzipDirectives()),
		static:   conf.Declare(b.Schema, "ngx_http_gzip_static_module", staticDirectives()),
	}
}

// Compress adds the filter for gzip and gzip_vary. It follows every filter that changes the body.
func (m *Module) Compress() {
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	m.b.EachLocation(func(loc *httpd.Location) error {
		if s := m.settings.At(loc.Scope); s.on || s.vary {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

// A negotiation notes that a response depends on Accept-Encoding, in modules that run before the filter.
type negotiation struct{}

func (*negotiation) Reset() {}

var negotiations = httpd.NewSlot[negotiation]()

func (s *settings) filter(r *httpd.Request) httpd.Result {
	if r.Parent != nil {
		return httpd.Next
	}
	out := &r.Out
	compressible := s.on && !r.HeaderOnly && s.suits(out)
	if s.vary && (compressible || negotiations.Peek(r) != nil) {
		out.Header.Add(header.Vary, "Accept-Encoding")
	}
	if compressible && s.accepts(r) {
		out.Header.Set(header.ContentEncoding, "gzip")
		recode(r)
		c := compressors.Get(r)
		c.begin(r, s)
		r.AddFilter(c)
	}
	return httpd.Next
}

func (s *settings) suits(out *httpd.Response) bool {
	return (out.Status == httpd.StatusOK || out.Status == httpd.StatusForbidden || out.Status == httpd.StatusNotFound) &&
		(out.Length < 0 || out.Length >= s.minLength) && !out.Tunnel &&
		out.Header.Get(header.ContentEncoding) == "" && s.types.Has(out.ContentType)
}

// recode removes what held only for the body's former bytes.
func recode(r *httpd.Request) {
	r.Out.ClearLength()
	r.WeakenETag()
}

func ratio(r *httpd.Request) string {
	c := compressors.Peek(r.Main)
	if c == nil || !c.ended {
		return ""
	}
	return r.Arena.End(strconv.AppendFloat(r.Arena.Begin(24), float64(c.read)/float64(c.written), 'f', 2, 64))
}
