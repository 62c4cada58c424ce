package sticky

import (
	"strconv"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
)

// stickyCookie gives the client its server's route in a cookie.
type stickyCookie struct {
	name string
	// lifetime is negative for a cookie that ends with the browser's session.
	lifetime         time.Duration
	forever          bool
	domain, sameSite *session.Template
	// flags and path are attributes as they are sent.
	flags, path string
}

var sameSiteValues = []string{"strict", "lax", "none"}

func sameSite(text string) (value string, known bool) {
	for _, value := range sameSiteValues {
		if header.EqualFold(text, value) {
			return value, true
		}
	}
	return sameSiteValues[0], false
}

// fitsCookie tells whether text can be a part of a cookie without adding attributes or fields.
func fitsCookie(text string) bool { return header.SafeValue(text) && !strings.Contains(text, ";") }

func (m *module) useCookie(block *upstreams.Block, c *conf.Call) error {
	cookie := &stickyCookie{name: c.Args[1], lifetime: -1}
	if cookie.name == "" || strings.Contains(cookie.name, "=") || !fitsCookie(cookie.name) {
		return c.Errorf(`invalid cookie name "%s"`, cookie.name).Hint("write: sticky cookie NAME [parameter ...];")
	}
	var domain, site string
	var httpOnly, secure bool
	err := c.Params(c.Args[2:], conf.Params{
		"domain=":  conf.Into(&domain, conf.ParseText),
		"path=":    func(value string) bool { cookie.path = "; path=" + value; return value != "" && fitsCookie(value) },
		"httponly": conf.Present(&httpOnly),
		"secure":   conf.Present(&secure),
		"expires=": func(value string) bool {
			cookie.forever = value == "max"
			return cookie.forever || conf.Into(&cookie.lifetime, conf.ParseDuration)(value)
		},
		"samesite=": func(value string) bool {
			_, known := sameSite(value)
			site = value
			return known || strings.Contains(value, "$")
		},
	})
	if httpOnly {
		cookie.flags += "; httponly"
	}
	if secure {
		cookie.flags += "; secure"
	}
	if err == nil {
		cookie.domain, err = m.b.Template(c, domain)
	}
	if err == nil {
		cookie.sameSite, err = m.b.Template(c, site)
	}
	block.Route = cookie.route
	block.Observe(cookie)
	return err
}

func (c *stickyCookie) route(s *session.Session) string {
	route, _ := s.Fields().Cookie(header.Cookie, c.name)
	return route
}

// Accepted adds the cookie to the client's response and not to the backend's, which a cache may keep.
func (c *stickyCookie) Accepted(a *upstreams.Attempts) {
	r, server := httpd.RequestOf(a.Session), a.Server()
	domain, site := r.Expand(c.domain), r.Expand(c.sameSite)
	text := append(append(append(r.Arena.Begin(256), c.name...), '='), server.Route...)
	if c.forever {
		text = append(text, "; expires=Thu, 31-Dec-37 23:55:55 GMT; max-age=315360000"...)
	} else if c.lifetime >= 0 {
		text = r.Loop.Wall().Add(c.lifetime).UTC().AppendFormat(append(text, "; expires="...), "Mon, 02-Jan-06 15:04:05 GMT")
		text = strconv.AppendInt(append(text, "; max-age="...), int64(c.lifetime/time.Second), 10)
	}
	if !fitsCookie(domain) {
		r.Logf(logging.Error, `sticky: invalid cookie domain "%s"`, domain)
	} else if domain != "" {
		text = append(append(text, "; domain="...), domain...)
	}
	text = append(text, c.flags...)
	if value, known := sameSite(site); site != "" {
		text = append(append(text, "; samesite="...), value...)
		if !known {
			r.Logf(logging.Info, `sticky: invalid cookie samesite value "%s"`, site)
		}
	}
	r.Out.Header.Add(header.SetCookie, r.Arena.End(append(text, c.path...)))
}

// Ended implements [upstreams.Observer].
func (*stickyCookie) Ended(*upstreams.Attempts) {}
