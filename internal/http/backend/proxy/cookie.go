package proxy

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// A flagRule is one proxy_cookie_flags.
type flagRule struct {
	name  *session.Template
	regex *session.Regex
	flags []*session.Template
}

// The attributes that flags set or remove.
var flagAttributes = [...]string{"Secure", "HttpOnly", "SameSite"}

// A flag gives an attribute a text, or removes it if that is empty.
type flag struct {
	attribute int
	text      string
}

var flags = map[string]flag{
	"secure": {0, "Secure"}, "nosecure": {0, ""}, "httponly": {1, "HttpOnly"}, "nohttponly": {1, ""},
	"samesite=strict": {2, "SameSite=Strict"}, "samesite=lax": {2, "SameSite=Lax"},
	"samesite=none": {2, "SameSite=None"}, "nosamesite": {2, ""},
}

func (m *Module) addCookieFlags(s *settings, c *conf.Call) (err error) {
	if len(c.Args) == 1 {
		s.cookieFlags = nil
		if c.Args[0] != "off" {
			return c.InvalidParameter(c.Args[0])
		}
		return nil
	}
	var added flagRule
	added.name, added.regex, err = m.parsePattern(c, c.Args[0], true)
	if err == nil {
		added.flags, err = m.b.Templates(c, c.Args[1:])
	}
	for _, t := range added.flags {
		if t.IsConstant() && err == nil {
			_, err = conf.Word(c, t.Source, flags)
		}
	}
	conf.Append(c, &s.cookieFlags, added)
	return err
}

// flagsFor returns what the first rule for a cookie says of each attribute.
func (rt *route) flagsFor(r *httpd.Request, cookie string) (texts [len(flagAttributes)]string, set [len(flagAttributes)]bool) {
	for _, rule := range rt.cookieFlags {
		if rule.regex != nil && r.Match(rule.regex, cookie) || rule.regex == nil && header.EqualFold(r.Expand(rule.name), cookie) {
			for _, t := range rule.flags {
				if f, ok := flags[r.Arena.Lower(r.Expand(t))]; ok {
					texts[f.attribute] = f.text
					set[f.attribute] = true
				}
			}
			break
		}
	}
	return texts, set
}

func (rt *route) rewriteDomain(r *httpd.Request, domain string) (string, bool) {
	bare := strings.TrimPrefix(domain, ".")
	for i, rule := range rt.cookieDomain.list {
		if rule.regex != nil {
			if replaced, ok := rewrite(r, rt.cookieDomain.list[i:i+1], domain); ok {
				return replaced, true
			}
		} else if header.EqualFold(bare, r.Expand(rule.text)) {
			return r.Arena.Join(domain[:len(domain)-len(bare)], r.OneLine(r.Expand(rule.replacement))), true
		}
	}
	return domain, false
}

// rewriteCookie returns a Set-Cookie value, untouched unless a rule applies.
func (rt *route) rewriteCookie(r *httpd.Request, value string) string {
	pair, attributes, _ := strings.Cut(value, ";")
	name, _, valid := strings.Cut(pair, "=")
	if !valid || len(rt.cookieDomain.list)+len(rt.cookiePath.list)+len(rt.cookieFlags) == 0 {
		return value
	}
	texts, set := rt.flagsFor(r, strings.Trim(name, " "))
	changed := set != [len(set)]bool{}
	out := append(r.Arena.Begin(len(value)+128), strings.Trim(pair, " ")...)
	for attribute := range strings.SplitSeq(attributes, ";") {
		attribute = strings.Trim(attribute, " ")
		key, text, _ := strings.Cut(attribute, "=")
		key = strings.TrimRight(key, " ")
		text = strings.TrimLeft(text, " ")
		var replaced bool
		if header.EqualFold(key, "domain") {
			text, replaced = rt.rewriteDomain(r, text)
		} else if header.EqualFold(key, "path") {
			text, replaced = rewrite(r, rt.cookiePath.list, text)
		}
		if replaced {
			attribute = r.Arena.Join(key, "=", text)
			changed = true
		}
		for i, flagged := range flagAttributes {
			if set[i] && header.EqualFold(key, flagged) {
				attribute = texts[i]
				texts[i] = ""
			}
		}
		out = appendAttribute(out, attribute)
	}
	for _, text := range texts {
		out = appendAttribute(out, text)
	}
	if rewritten := r.Arena.End(out); changed {
		return rewritten
	}
	return value
}

func appendAttribute(dst []byte, attribute string) []byte {
	if attribute == "" {
		return dst
	}
	return append(append(dst, "; "...), attribute...)
}
