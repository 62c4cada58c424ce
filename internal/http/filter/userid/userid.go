// Package userid gives each client a cookie that identifies it, in the format of Apache's mod_uid.
package userid

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

type mode uint8

const (
	off mode = iota
	logOnly
	version1
	version2
)

// flagWords are the cookie's flags in the order they are sent. Each has the bit of its index.
var flagWords = []string{"secure", "httponly", "samesite=strict", "samesite=lax", "samesite=none"}

const (
	forever   = -1
	byAddress = -1
)

type settings struct {
	mode                          mode
	name, domain, path, p3p, mark string
	lifetime                      time.Duration
	service                       int
	flags                         uint8
}

type module struct {
	section *conf.Section[settings]
	reset   *session.Variable
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	m := &module{section: conf.Declare(b.Schema, "ngx_http_userid_module", directives())}
	m.section.At(nil).service = byAddress
	m.reset = b.DefaultVariable("uid_reset", httpd.Always(func(*httpd.Request) string { return "" }))
	b.Variable("uid_got", httpd.Optional(func(r *httpd.Request) string {
		if s := m.section.At(r.Main.Loc.Scope); s.mode != off {
			return s.visitor(r.Main).got.describe(r, s.name)
		}
		return ""
	}))
	b.Variable("uid_set", httpd.Optional(func(r *httpd.Request) string {
		if s := m.section.At(r.Main.Loc.Scope); s.mode >= version1 {
			return s.issue(r.Main, m.reset).describe(r, s.name)
		}
		return ""
	}))
	b.OnBackground(m.shareVisitor)
	filter := m.filter
	b.EachLocation(func(loc *httpd.Location) error {
		if m.section.At(loc.Scope).mode >= version1 {
			loc.OnHeader(filter)
		}
		return nil
	})
}

func directives() []conf.Directive[settings] {
	type S = settings
	flags := map[string]uint8{"off": 0}
	for i, word := range flagWords {
		flags[word] = 1 << i
	}
	return []conf.Directive[S]{{
		Name: "userid", In: conf.AnyLevel, Default: "off",
		Set: conf.Enum(func(s *S) *mode { return &s.mode }, map[string]mode{"off": off, "log": logOnly, "v1": version1, "on": version2}),
		Doc: "Sets a cookie that identifies the client, or with `log` only reads it.",
	}, {
		Name: "userid_name", In: conf.AnyLevel, Default: "uid",
		Set: conf.String("name", func(s *S) *string { return &s.name }),
		Doc: "The cookie's name.",
	}, {
		Name: "userid_domain", In: conf.AnyLevel, Default: "none",
		Set: conf.String("name | none", func(s *S) *string { return &s.domain }),
		Doc: "Its domain.",
	}, {
		Name: "userid_path", In: conf.AnyLevel, Default: "/",
		Set: conf.String("path", func(s *S) *string { return &s.path }),
		Doc: "Its path.",
	}, {
		Name: "userid_expires", In: conf.AnyLevel, Default: "off",
		Set: conf.Value("time | max | off", func(s *S) *time.Duration { return &s.lifetime }, parseLifetime),
		Doc: "How long the browser keeps it.",
	}, {
		Name: "userid_flags", In: conf.AnyLevel, Default: "off",
		Set: conf.Bits(func(s *S) *uint8 { return &s.flags }, flags),
		Doc: "Its flags.",
	}, {
		Name: "userid_p3p", In: conf.AnyLevel, Default: "none",
		Set: conf.String("string | none", func(s *S) *string { return &s.p3p }),
		Doc: "A `P3P` field to send with it.",
	}, {
		Name: "userid_mark", In: conf.AnyLevel, Default: "off",
		Set: conf.Value("letter | digit | = | off", func(s *S) *string { return &s.mark }, parseMark),
		Doc: "Sends a cookie again, with the same identifier, unless it has this mark.",
	}, {
		Name: "userid_service", In: conf.AnyLevel,
		Set: conf.Number(func(s *S) *int { return &s.service }),
		Doc: "Tells this server's identifiers from others'. The default comes from its address.",
	}}
}

func parseLifetime(c *conf.Call, arg string) (time.Duration, error) {
	switch arg {
	case "off":
		return 0, nil
	case "max":
		return forever, nil
	}
	return c.Duration(arg)
}

func parseMark(c *conf.Call, arg string) (string, error) {
	if arg == "off" {
		return "", nil
	}
	if len(arg) != 1 || !strings.Contains("abcdefghijklmnopqrstuvwxyz0123456789=", header.Lower(arg)) {
		return "", c.Invalid(arg)
	}
	return arg, nil
}
