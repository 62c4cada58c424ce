// Package referer is valid_referers and $invalid_referer.
package referer

import (
	"errors"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/hostname"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// rules are the valid_referers of one block.
type rules struct {
	none, blocked, serverNames bool
	// paths has, for each host, what the path must begin with.
	paths                  hostname.Table[string]
	hostPatterns, patterns []*session.Regex
	// set is patterns, compiled together.
	set *session.RegexSet
}

type settings struct{ rules *rules }

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_referer_module", []conf.Directive[settings]{{
		Name: "valid_referers", In: conf.Server | conf.Location,
		Set: conf.Each("none | blocked | server_names | string ...", 1, conf.Many, func(s *settings, c *conf.Call) error {
			if c.First {
				s.rules = new(rules)
			}
			for _, arg := range c.Args {
				if err := s.rules.add(b, c, arg); err != nil {
					return err
				}
			}
			return nil
		}),
		Doc: "The values of `Referer` for which `$invalid_referer` is empty.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		rs := section.At(loc.Scope).rules
		if rs != nil && rs.serverNames {
			rs.addServer(loc.Server)
		}
		if rs != nil && rs.set == nil {
			rs.set = b.RegexSet(rs.patterns)
		}
		return nil
	})
	b.DefaultVariable("invalid_referer", httpd.Always(func(r *httpd.Request) string {
		if rs := section.At(r.Loc.Scope).rules; rs == nil || rs.accept(r) {
			return ""
		}
		return "1"
	}))
}

func (rs *rules) add(b *httpd.Builder, c *conf.Call, arg string) error {
	switch {
	case arg == "" || arg == "~":
		return c.Errorf(`invalid referer "%s"`, arg)
	case arg == "none":
		rs.none = true
	case arg == "blocked":
		rs.blocked = true
	case arg == "server_names":
		rs.serverNames = true
	case arg[0] == '~':
		pattern, err := b.Regex(c.Pos, arg[1:], true)
		if err == nil {
			rs.patterns = append(rs.patterns, pattern)
		}
		return err
	default:
		host, _, _ := strings.Cut(arg, "/")
		if err := rs.paths.Add(header.Lower(host), arg[len(host):]); errors.Is(err, hostname.ErrConflict) {
			return c.Errorf(`conflicting parameter "%s"`, host).Hint("name each host once, or use a regular expression")
		} else if err != nil {
			return c.Errorf(`invalid hostname or wildcard "%s"`, host).Hint(`"*" may stand only at the start or end, next to a dot`)
		}
	}
	return nil
}

// addServer waits until the server is complete, as server_name may come later in it.
func (rs *rules) addServer(s *httpd.Server) {
	rs.serverNames = false
	for name, pattern := range s.Virtual.Names {
		if pattern != nil {
			rs.hostPatterns = append(rs.hostPatterns, pattern)
		} else {
			_ = rs.paths.Add(name, "") // a name that is also listed keeps its path
		}
	}
}

func (rs *rules) accept(r *httpd.Request) bool {
	if !r.Has(header.Referer) {
		return rs.none
	}
	const shortest, longestHost = len("i.ru"), 256
	scheme, rest, _ := strings.Cut(r.In.Get(header.Referer), "://")
	if !header.EqualFold(scheme, "http") && !header.EqualFold(scheme, "https") || len(rest) < shortest {
		return rs.blocked
	}
	authority, _, _ := strings.Cut(rest, "/")
	host, _, _ := strings.Cut(authority, ":")
	if len(host) > longestHost {
		return false
	}
	host = r.Arena.Lower(host)
	if prefix, ok := rs.paths.Find(host); ok {
		return strings.HasPrefix(rest[len(authority):], prefix)
	}
	return slices.ContainsFunc(rs.hostPatterns, func(re *session.Regex) bool { return r.Matches(re, host) }) ||
		r.FindFirst(rs.set, rest) >= 0
}
