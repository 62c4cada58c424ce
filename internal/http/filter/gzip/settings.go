package gzip

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/http1"
)

type settings struct {
	on, vary  bool
	level     int
	buffers   conf.Buffers
	minLength int64
	types     httpd.TypeSet

	version http1.Version
	proxied proxied
	// disabled are the patterns of gzip_disable; skipsMSIE6 is its special mask.
	disabled   []*session.Regex
	skipsMSIE6 bool
}

func compressDirectives() []conf.Directive[settings] {
	type S = settings
	return []conf.Directive[S]{{
		Name: "gzip", In: conf.AnyLevel | conf.LocationIf, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.on }),
		Doc: "Compresses responses with status 200, 403 or 404.",
	}, {
		Name: "gzip_comp_level", In: conf.AnyLevel, Default: "1",
		Set: conf.Value("level", func(s *S) *int { return &s.level }, func(c *conf.Call, arg string) (int, error) {
			level, err := c.Number(arg)
			if err == nil && (level < 1 || level > 9) {
				return 0, c.Errorf("value must be between 1 and 9").Hint("1 is the fastest, and 9 the smallest")
			}
			return level, err
		}),
		Doc: "From 1, the fastest, to 9, the smallest.",
	}, {
		Name: "gzip_buffers", In: conf.AnyLevel, Default: "32 4k",
		Set: conf.BufferSet(func(s *S) *conf.Buffers { return &s.buffers }),
		Doc: "How much of a body is compressed at a time, between 32k and 512k.",
	}, {
		Name: "gzip_min_length", In: conf.AnyLevel, Default: "20",
		Set: conf.Size(func(s *S) *int64 { return &s.minLength }),
		Doc: "Smallest `Content-Length` that is compressed.",
	}, {
		Name: "gzip_types", In: conf.AnyLevel,
		Set: httpd.TypeSetter(func(s *S) *httpd.TypeSet { return &s.types }),
		Doc: "Content types to compress beside `text/html`; `*` is all.",
	}, {
		Name: "gzip_vary", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.vary }),
		Doc: "Adds `Vary: Accept-Encoding` where `gzip`, `gzip_static` or `gunzip` makes that true.",
	}}
}

func clientDirectives(b *httpd.Builder) []conf.Directive[settings] {
	type S = settings
	return []conf.Directive[S]{{
		Name: "gzip_http_version", In: conf.AnyLevel, Default: "1.1",
		Set: conf.Enum(func(s *S) *http1.Version { return &s.version },
			map[string]http1.Version{"1.0": http1.Version10, "1.1": http1.Version11}),
		Doc: "Oldest version of HTTP whose clients get gzip.",
	}, {
		Name: "gzip_proxied", In: conf.AnyLevel, Default: "off",
		Set: conf.Bits(func(s *S) *proxied { return &s.proxied }, proxiedCases),
		Doc: "When a request with `Via` gets gzip.",
	}, {
		Name: "gzip_disable", In: conf.AnyLevel,
		Set: conf.Each("regex ...", 1, conf.Many, func(s *S, c *conf.Call) error { return s.disable(b, c) }),
		Doc: "Patterns of `User-Agent` that get no gzip. `msie6` stands for Internet Explorer up to 6.",
	}}
}

func (s *settings) disable(b *httpd.Builder, c *conf.Call) error {
	var patterns []*session.Regex
	for _, arg := range c.Args {
		if arg == "msie6" {
			s.skipsMSIE6 = true
			continue
		}
		re, err := b.Regex(c.Pos, arg, true)
		if err != nil {
			return err
		}
		patterns = append(patterns, re)
	}
	conf.Append(c, &s.disabled, patterns...)
	return nil
}

// batchSize turns *_buffers into one size, within bounds.
func batchSize(buffers conf.Buffers, least, most int64) int {
	return int(max(least, min(min(int64(buffers.Count), most)*buffers.Size, most)))
}
