package proxy

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// A rule is one proxy_redirect, proxy_cookie_domain or proxy_cookie_path.
type rule struct {
	// Either text or regex is what to look for. With neither, the rule is "proxy_redirect default".
	text        *session.Template
	regex       *session.Regex
	replacement *session.Template
	at          conf.Pos
}

type rules struct {
	list    []rule
	written bool
}

func (m *Module) addRedirect(s *settings, c *conf.Call) error {
	if len(c.Args) == 1 && c.Args[0] == "default" {
		s.redirects.written = true
		conf.Append(c, &s.redirects.list, rule{at: c.Pos})
		return nil
	}
	return m.addRule(&s.redirects, c)
}

func (m *Module) addRule(to *rules, c *conf.Call) (err error) {
	if len(c.Args) == 1 && c.Args[0] != "off" {
		return c.InvalidParameter(c.Args[0])
	}
	if !c.First && (len(c.Args) == 1 || len(to.list) == 0) {
		return c.Duplicate().Hint(`"off" cannot stand beside other rules`)
	}
	to.written = true
	if len(c.Args) == 1 {
		to.list = nil
		return nil
	}
	pattern, replacement, isDomain := c.Args[0], c.Args[1], c.Name == "proxy_cookie_domain"
	if isDomain && !strings.HasPrefix(pattern, "~") {
		pattern = strings.TrimPrefix(pattern, ".")
		replacement = strings.TrimPrefix(replacement, ".")
	}
	var added rule
	added.text, added.regex, err = m.parsePattern(c, pattern, isDomain)
	if err == nil {
		added.replacement, err = m.b.Template(c, replacement)
	}
	conf.Append(c, &to.list, added)
	return err
}

func (m *Module) parsePattern(c *conf.Call, pattern string, caseless bool) (text *session.Template, regex *session.Regex, err error) {
	pattern, isRegex := strings.CutPrefix(pattern, "~")
	if !isRegex {
		text, err = m.b.Template(c, pattern)
		return text, nil, err
	}
	pattern, starred := strings.CutPrefix(pattern, "*")
	regex, err = m.b.Regex(c.Pos, pattern, caseless || starred)
	return nil, regex, err
}

// resolveRedirects spells out "default", which undoes what proxy_pass did to the URI.
func (rt *route) resolveRedirects(url *session.Template) ([]rule, error) {
	list := slices.Clone(rt.settings.redirects.list)
	if !rt.settings.redirects.written && url.IsConstant() {
		list = []rule{{}}
	}
	for i, r := range list {
		switch {
		case r.replacement != nil:
		case !url.IsConstant():
			return nil, r.at.Errorf(`"proxy_redirect default" cannot be used with "proxy_pass" directive with variables`).
				Hint("write the text to replace, and its replacement")
		case rt.target.uri == "":
			list[i] = rule{text: &session.Template{Source: url.Source + "/"}, replacement: &session.Template{Source: "/"}}
		default:
			list[i] = rule{text: url, replacement: &session.Template{Source: rt.replaced}}
		}
	}
	return list, nil
}

// rewrite applies the first rule that matches: a regular expression replaces all of value, text its start.
func rewrite(r *httpd.Request, list []rule, value string) (string, bool) {
	for i := range list {
		if rule := &list[i]; rule.regex != nil {
			if r.Match(rule.regex, value) {
				return r.OneLine(r.Expand(rule.replacement)), true
			}
		} else if rest, ok := strings.CutPrefix(value, r.Expand(rule.text)); ok {
			return r.Arena.Join(r.OneLine(r.Expand(rule.replacement)), rest), true
		}
	}
	return value, false
}

// RewriteHeader implements [relay.HeaderRewriter].
func (rt *route) RewriteHeader(r *httpd.Request) {
	out := &r.Out
	for i := range out.Header {
		switch f := &out.Header[i]; f.ID {
		case header.Location:
			if location, ok := rewrite(r, rt.redirects, f.Value); ok {
				out.Location = location
			}
		case header.Refresh:
			if start := header.IndexFold(f.Value, "url=") + len("url="); start >= len("url=") {
				url, _ := rewrite(r, rt.redirects, f.Value[start:])
				f.Value = r.Arena.Join(f.Value[:start], url)
			}
		case header.SetCookie:
			f.Value = rt.rewriteCookie(r, f.Value)
		}
	}
	if out.Location != "" {
		out.Header.Delete(header.Location)
	}
}
