// Package brotli is ngx_brotli: it compresses responses, and serves files that were compressed beforehand.
package brotli

import (
	"math/bits"
	"strconv"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/filter/gzip"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

const coding = "br"

type settings struct {
	on        bool
	recipe    recipe
	minLength int64
	types     httpd.TypeSet
}

// A Module is the two Brotli modules of one load.
type Module struct {
	b        *httpd.Builder
	settings *conf.Section[settings]
	static   *conf.Section[gzip.StaticMode]
}

// Declare adds the directives to a load. The methods add the handlers, each at its place in the module list.
func Declare(b *httpd.Builder) *Module {
	const filterModule = "ngx_http_brotli_filter_module"
	b.Variable("brotli_ratio", httpd.Optional(ratio))
	b.Schema.Ignore(filterModule, "brotli_buffers", conf.AnyLevel, conf.Form{Syntax: "number size", Min: 2, Max: 2},
		"nginx's module ignores it too.")
	return &Module{
		b:        b,
		settings: conf.Declare(b.Schema, filterModule, directives()),
		static: conf.Declare(b.Schema, "ngx_http_brotli_static_module", []conf.Directive[gzip.StaticMode]{{
			Name: "brotli_static", In: conf.AnyLevel, Default: "off", Set: gzip.StaticSetter(),
			Doc: "Serves `name.br` in place of a file: to clients that accept Brotli, or `always`.",
		}}),
	}
}

func directives() []conf.Directive[settings] {
	type S = settings
	return []conf.Directive[S]{{
		Name: "brotli", In: conf.AnyLevel | conf.LocationIf, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.on }),
		Doc: "Compresses responses with status 200, 403 or 404, in preference to `gzip`.",
	}, {
		Name: "brotli_comp_level", In: conf.AnyLevel, Default: "6",
		Set: conf.Value("level", func(s *S) *int { return &s.recipe.level }, parseLevel),
		Doc: "From 0, the fastest, to 11, the smallest.",
	}, {
		Name: "brotli_window", In: conf.AnyLevel, Default: "512k",
		Set: conf.Value("size", func(s *S) *int { return &s.recipe.windowBits }, parseWindow),
		Doc: "How far back a body may refer: a power of two from 1k to 16m.",
	}, {
		Name: "brotli_min_length", In: conf.AnyLevel, Default: "20",
		Set: conf.Size(func(s *S) *int64 { return &s.minLength }),
		Doc: "Smallest `Content-Length` that is compressed.",
	}, {
		Name: "brotli_types", In: conf.AnyLevel,
		Set: httpd.TypeSetter(func(s *S) *httpd.TypeSet { return &s.types }),
		Doc: "Content types to compress beside `text/html`; `*` is all.",
	}}
}

func parseLevel(c *conf.Call, arg string) (int, error) {
	level, err := c.Number(arg)
	if err == nil && level > maxLevel {
		return 0, c.Errorf("value must be between 0 and 11").Hint("0 is the fastest, and 11 the smallest")
	}
	return level, err
}

func parseWindow(c *conf.Call, arg string) (int, error) {
	size, err := c.Size(arg)
	n := bits.TrailingZeros64(uint64(size))
	if err == nil && (n < minWindowBits || n > maxWindowBits || size != 1<<n) {
		return 0, c.Invalid(arg).Hint("write a power of two from 1k to 16m, such as 512k")
	}
	return n, err
}

// ServeCompressed adds the handler for brotli_static. It goes just before that for gzip_static.
func (m *Module) ServeCompressed(files *static.Module) {
	m.b.EachLocation(func(loc *httpd.Location) error {
		if mode := *m.static.At(loc.Scope); mode != gzip.StaticOff && loc.Content == nil {
			p := &gzip.Precompressed{Coding: coding, Suffix: ".br", Mode: mode, Accepts: accepts, Files: files.Files, Sender: files.Sender(loc)}
			loc.On(httpd.Content, func(r *httpd.Request) httpd.Result {
				if mode == gzip.StaticIfAccepted && gzip.AsksForFile(r) {
					gzip.NoteNegotiation(r) // with or without a compressed file, as in nginx's module
				}
				return p.Serve(r)
			})
		}
		return nil
	})
}

// Compress adds the filter. It goes just before gzip's, which adds the Vary field for both.
func (m *Module) Compress() {
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	m.b.EachLocation(func(loc *httpd.Location) error {
		if s := m.settings.At(loc.Scope); s.on {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

func accepts(r *httpd.Request) bool {
	return r.Parent == nil && gzip.Lists(r.In.Get(header.AcceptEncoding), coding)
}

func (s *settings) filter(r *httpd.Request) httpd.Result {
	if r.HeaderOnly || !gzip.Compressible(&r.Out, s.minLength, s.types) {
		return httpd.Next
	}
	gzip.NoteNegotiation(r)
	if accepts(r) {
		c := compressors.Get(r)
		c.begin(r, s.recipe, r.Out.Length)
		r.Out.Header.Set(header.ContentEncoding, coding)
		r.Out.ClearLength()
		r.WeakenETag()
		r.AddFilter(c)
	}
	return httpd.Next
}

func ratio(r *httpd.Request) string {
	c := compressors.Peek(r.Main)
	if c == nil || !c.ended {
		return ""
	}
	return r.Arena.End(strconv.AppendFloat(r.Arena.Begin(24), float64(c.read)/float64(c.written), 'f', 2, 64))
}
