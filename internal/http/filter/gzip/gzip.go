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
	static   *conf.Section[StaticMode]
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

// NoteNegotiation has gzip_vary apply to the response.
func NoteNegotiation(r *httpd.Request) { negotiations.Get(r) }

func (s *settings) filter(r *httpd.Request) httpd.Result {
	if r.Parent != nil {
		return httpd.Next
	}
	out := &r.Out
	compressible := s.on && !r.HeaderOnly && Compressible(out, s.minLength, s.types)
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

// Compressible tells the responses that are worth compressing, in any coding.
func Compressible(out *httpd.Response, minLength int64, types httpd.TypeSet) bool {
	return (out.Status == httpd.StatusOK || out.Status == httpd.StatusForbidden || out.Status == httpd.StatusNotFound) &&
		(out.Length < 0 || out.Length >= minLength) && !out.Tunnel &&
		out.Header.Get(header.ContentEncoding) == "" && types.Has(out.ContentType)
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
