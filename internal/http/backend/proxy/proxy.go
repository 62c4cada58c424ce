// Package proxy is proxy_pass: HTTP to backends.
package proxy

import (
	"warmline/internal/conf"
	"warmline/internal/http/backend/h2backend"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

const module = "ngx_http_proxy_module"

type settings struct {
	versionAt    string
	version      http1.Version
	method, body *session.Template
	fields       []field
	passTrailers bool
	redirects    rules
	cookieDomain rules
	cookiePath   rules
	cookieFlags  []flagRule
}

// A Module is the proxy module of one load.
type Module struct {
	*relay.Family

	b        *httpd.Builder
	hub      *relay.Hub
	settings *conf.Section[settings]
	plans    func(*settings) *fieldPlan
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *Module {
	m := &Module{b: b, hub: hub, plans: conf.Memo(newFieldPlan)}
	m.settings = conf.Declare(b.Schema, module, m.directives())
	m.Family = hub.Family(b, "proxy", relay.Directives(b, "proxy"), "Date", "Server", "X-Pad")
	m.DeclareTLS(b)
	declareVariables(b)
	return m
}

func (m *Module) directives() []conf.Directive[settings] {
	type S = settings
	return []conf.Directive[S]{{
		Name: "proxy_pass", In: conf.Location | conf.LocationIf | conf.LimitExcept,
		Set: conf.Func("URL", 1, 1, m.pass),
		Doc: "Passes requests to an HTTP backend or an upstream block. A URI in it replaces the location's part of the request's.",
	}, {
		Name: "proxy_http_version", In: conf.AnyLevel, Default: "1.1",
		Set: versionSetter(),
		Doc: "The version spoken to the backend. Under `2`, requests share connections.",
	}, {
		Name: "proxy_method", In: conf.AnyLevel,
		Set: conf.Value("method", func(s *S) **session.Template { return &s.method }, m.b.Template),
		Doc: "Replaces the request's method.",
	}, {
		Name: "proxy_set_header", In: conf.AnyLevel,
		Set: conf.List("field value", 2, 2, func(s *S) *[]field { return &s.fields }, m.parseField),
		Doc: "Sets a request field; an empty value leaves it out. `Host` is `$proxy_host` unless set.",
	}, {
		Name: "proxy_set_body", In: conf.AnyLevel,
		Set: conf.Value("value", func(s *S) **session.Template { return &s.body }, m.b.Template),
		Doc: "Replaces the request's body.",
	}, {
		Name: "proxy_pass_trailers", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.passTrailers }),
		Doc: "Passes the response's trailer on.",
	}, {
		Name: "proxy_redirect", In: conf.AnyLevel,
		Set: conf.Each("default | off | redirect replacement", 1, 2, m.addRedirect),
		Doc: "Rewrites `Location` and `Refresh`. By default the URL of `proxy_pass` becomes the location's path.",
	}, {
		Name: "proxy_cookie_domain", In: conf.AnyLevel,
		Set: conf.Each("off | domain replacement", 1, 2, func(s *S, c *conf.Call) error { return m.addRule(&s.cookieDomain, c) }),
		Doc: "Rewrites the domain in `Set-Cookie`.",
	}, {
		Name: "proxy_cookie_path", In: conf.AnyLevel,
		Set: conf.Each("off | path replacement", 1, 2, func(s *S, c *conf.Call) error { return m.addRule(&s.cookiePath, c) }),
		Doc: "Rewrites the path in `Set-Cookie`.",
	}, {
		Name: "proxy_cookie_flags", In: conf.AnyLevel,
		Set: conf.Each("off | cookie [flag ...]", 1, 4, m.addCookieFlags),
		Doc: "Adds or removes `Secure`, `HttpOnly` and `SameSite`.",
	}}
}

func (m *Module) pass(_ *settings, c *conf.Call) error {
	url, err := m.b.Template(c, c.Args[0])
	if err != nil {
		return err
	}
	owner := m.b.Location(c.Scope)
	m.b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) { return m.compile(c, url, owner, loc) })
	return nil
}

// A route is one location's proxy_pass, which makes it a [relay.Protocol].
type route struct {
	*settings
	plan *fieldPlan
	// target is the URL if it is constant; otherwise url is evaluated for each request.
	target target
	url    *session.Template
	// replaced is the start of the request's URI that the target's stands for.
	replaced  string
	redirects []rule
}

// compile builds the handler for loc from a directive in owner, which may be loc's parent.
func (m *Module) compile(c *conf.Call, url *session.Template, owner, loc *httpd.Location) (httpd.Handler, error) {
	s := m.settings.At(loc.Scope)
	rt := &route{settings: s, plan: m.plans(s), replaced: owner.Name}
	block, err := m.setTarget(c, rt, url, owner)
	if err != nil {
		return nil, err
	}
	rt.redirects, err = rt.resolveRedirects(url)
	if err != nil {
		return nil, err
	}
	rl, err := m.New(m.b, loc, rt, block)
	rl.Scheme = "http://"
	rl.Key.Protocol = "http"
	var alpn []string
	if s.version == http1.Version2 {
		rl.Key.Protocol = h2backend.Protocol
		alpn = []string{h2backend.Protocol}
		defer h2backend.SendPrefaceEarly(rl)
	}
	switch {
	case err != nil:
	case rt.url != nil:
		err = m.AllowTLS(rl, alpn...)
	case rt.target.secure:
		rl.Scheme = "https://"
		err = m.RequireTLS(rl, rt.target.host, alpn...)
	}
	return rl.Serve, err
}

// setTarget gives a route its URL, and returns the servers of a constant one.
func (m *Module) setTarget(c *conf.Call, rt *route, url *session.Template, owner *httpd.Location) (block *upstreams.Block, err error) {
	if !url.IsConstant() {
		rt.url = url
		return nil, nil
	}
	rt.target, err = parseTarget(url.Source)
	if err != nil {
		return nil, c.Errorf(`%v in "%s"`, err, url.Source).Hint("write http://host:port, or http:// and an upstream's name")
	}
	if rt.target.uri != "" && owner.Kind != httpd.Prefix && owner.Kind != httpd.Exact {
		return nil, c.Errorf(`"proxy_pass" cannot have URI part in location given by regular expression, ` +
			`or inside predicate location, or inside named location, or inside "if" statement, or inside "limit_except" block`).
			Hint("remove the URI, a lone slash too, and change the path with: rewrite ... break;")
	}
	return m.hub.Upstreams.Find(c.Pos, rt.target.address, rt.target.defaultPort)
}

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	r := x.R
	c := codecs.Get(r)
	c.x = x
	c.route = rt
	c.target = rt.target
	x.Upload.NeedsLength = rt.version == http1.Version10
	x.Upload.Omit = x.Upload.Omit || rt.body != nil
	if rt.url == nil {
		return c.forVersion(), httpd.Next
	}
	url := r.Expand(rt.url)
	var err error
	c.target, err = parseTarget(url)
	if err != nil {
		r.Logf(logging.Error, `%v in "%s"`, err, url)
		return nil, httpd.StatusInternalServerError
	}
	if c.target.secure {
		x.UseTLS("https://", c.target.host)
	}
	return c.forVersion(), x.Locate(c.target.address, c.target.defaultPort)
}

func declareVariables(b *httpd.Builder) {
	ofTarget := func(part func(*target) string) session.Getter {
		return httpd.OfRequest(func(r *httpd.Request) (string, bool) {
			if c := codecs.Peek(r); c != nil {
				return part(&c.target), true
			}
			return "", false
		})
	}
	b.Variable("proxy_host", ofTarget(func(t *target) string { return t.host }))
	b.Variable("proxy_port", ofTarget(func(t *target) string { return t.port }))
	forwardedFor := httpd.HeaderGetter("x_forwarded_for", func(r *httpd.Request) header.List { return r.In })
	b.Variable("proxy_add_x_forwarded_for", httpd.Always(func(r *httpd.Request) string {
		if !r.Has(header.XForwardedFor) {
			return r.RemoteText()
		}
		earlier, _ := forwardedFor(&r.Session)
		return r.Arena.Join(earlier, ", ", r.RemoteText())
	}))
}
