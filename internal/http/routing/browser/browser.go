// Package browser is $modern_browser, $ancient_browser and $msie.
package browser

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

// A family is known by the text before its version, which is looked for from an offset on.
type family struct {
	marker string
	offset int
}

var families = map[string]family{
	"opera":     {"Opera", 0},
	"gecko":     {"rv:", len("Mozilla/5.0 (")},
	"safari":    {"Safari/", len("Mozilla/5.0 (")},
	"msie":      {"MSIE ", len("Mozilla/4.0 (compatible; ")},
	"konqueror": {"Konqueror/", len("Mozilla/5.0 (compatible; ")},
}

type version [4]int

// parseVersion reads the numbers at the start of text, and returns what follows them.
func parseVersion(text string) (v version, rest string) {
	rest = strings.TrimLeft(text, "0123456789.")
	numbers := text[:len(text)-len(rest)]
	for i := range v {
		var number string
		number, numbers, _ = strings.Cut(numbers, ".")
		v[i], _ = conf.ParseNumber(number)
	}
	return v, rest
}

type threshold struct {
	family
	from version
}

type settings struct {
	modern                    []threshold
	unlistedAreModern         bool
	ancient                   []string
	modernValue, ancientValue string
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_browser_module", []conf.Directive[settings]{{
		Name: "modern_browser", In: conf.AnyLevel,
		Set: conf.Each("browser version | unlisted", 1, 2, addModern),
		Doc: "The version from which `msie`, `gecko`, `opera`, `safari` or `konqueror` counts as modern.",
	}, {
		Name: "ancient_browser", In: conf.AnyLevel,
		Set: conf.Each("string ...", 1, conf.Many, func(s *settings, c *conf.Call) error {
			conf.Append(c, &s.ancient, c.Args...)
			return nil
		}),
		Doc: "Text in `User-Agent` that marks a browser as ancient.",
	}, {
		Name: "modern_browser_value", In: conf.AnyLevel, Default: "1",
		Set: conf.String("string", func(s *settings) *string { return &s.modernValue }),
		Doc: "The value of `$modern_browser` for a modern one.",
	}, {
		Name: "ancient_browser_value", In: conf.AnyLevel, Default: "1",
		Set: conf.String("string", func(s *settings) *string { return &s.ancientValue }),
		Doc: "The value of `$ancient_browser` for an ancient one.",
	}})
	b.DefaultVariable("modern_browser", httpd.Always(func(r *httpd.Request) string {
		if s := section.At(r.Loc.Scope); s.isModern(r.In.Get(header.UserAgent)) {
			return s.modernValue
		}
		return ""
	}))
	b.DefaultVariable("ancient_browser", httpd.Always(func(r *httpd.Request) string {
		if s := section.At(r.Loc.Scope); !s.isModern(r.In.Get(header.UserAgent)) {
			return s.ancientValue
		}
		return ""
	}))
	b.DefaultVariable("msie", httpd.Always(func(r *httpd.Request) string {
		agent := r.In.Get(header.UserAgent)
		if _, version, _ := strings.Cut(agent, "MSIE "); len(version) > 2 && !strings.Contains(agent, "Opera") {
			return "1"
		}
		return ""
	}))
}

func addModern(s *settings, c *conf.Call) error {
	if c.First {
		s.modern = nil
		s.unlistedAreModern = false
	}
	if len(c.Args) == 1 {
		s.unlistedAreModern = true
		if c.Args[0] != "unlisted" {
			return c.Invalid(c.Args[0])
		}
		return nil
	}
	f, err := conf.Word(c, c.Args[0], families)
	from, rest := parseVersion(c.Args[1])
	if rest != "" {
		return c.Errorf(`invalid browser version "%s"`, c.Args[1]).Hint("write numbers and dots, such as 5.5")
	}
	// Opera also calls itself MSIE, so the marker that can stand earliest decides.
	s.modern = append(s.modern, threshold{f, from})
	slices.SortStableFunc(s.modern, func(x, y threshold) int { return x.offset - y.offset })
	return err
}

func (s *settings) isModern(agent string) bool {
	for _, t := range s.modern {
		if _, rest, found := strings.Cut(agent[min(t.offset, len(agent)):], t.marker); found {
			v, _ := parseVersion(strings.TrimLeft(rest, " /"))
			return slices.Compare(v[:], t.from[:]) >= 0
		}
	}
	return s.unlistedAreModern && !slices.ContainsFunc(s.ancient, func(text string) bool {
		if text == "netscape4" {
			return agent > "Mozilla/1" && agent < "Mozilla/5"
		}
		return agent != "" && strings.Contains(agent, text)
	})
}
