// Package grpc is grpc_pass: HTTP/2 to backends, streamed both ways, with trailers.
package grpc

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/backend/h2backend"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

type settings struct{ fields []field }

// A field is one grpc_set_header.
type field struct {
	header.Field
	value *session.Template
}

type module struct {
	*relay.Family
	b        *httpd.Builder
	hub      *relay.Hub
	settings *conf.Section[settings]
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *relay.Family {
	m := &module{Family: hub.Family(b, "grpc", sharedDirectives(b), "Date", "Server"), b: b, hub: hub}
	m.DeclareTLS(b)
	defaults := m.At(nil)
	defaults.PassRequestHeaders = true
	defaults.PassRequestBody = true
	m.settings = conf.Declare(b.Schema, "ngx_http_grpc_module", []conf.Directive[settings]{{
		Name: "grpc_pass", In: conf.Location | conf.LocationIf,
		Set: conf.Func("address", 1, 1, m.pass),
		Doc: "Passes requests to a gRPC server or an upstream block; `grpcs://` uses TLS. It may hold variables.",
	}, {
		Name: "grpc_set_header", In: conf.AnyLevel,
		Set: conf.List("field value", 2, 2, func(s *settings) *[]field { return &s.fields }, m.parseField),
		Doc: "Sets a request field; an empty value leaves it out.",
	}})
	return m.Family
}

func sharedDirectives(b *httpd.Builder) []conf.Directive[relay.Settings] {
	wanted := []string{"bind", "buffer_size", "connect_timeout", "send_timeout", "read_timeout", "next_upstream",
		"next_upstream_tries", "next_upstream_timeout", "socket_keepalive",
		"socket_sndbuf", "socket_rcvbuf", "hide_header", "pass_header",
		"ignore_headers", "intercept_errors"}
	return slices.DeleteFunc(relay.Directives(b, "grpc"), func(d conf.Directive[relay.Settings]) bool {
		return !slices.Contains(wanted, d.Name[len("grpc_"):])
	})
}

func (m *module) parseField(c *conf.Call) (f field, err error) {
	if _, ok := http1.CheckName(c.Args[0]); !ok {
		return f, c.Errorf(`invalid header name "%s"`, c.Args[0]).Hint("write the name without a colon or spaces")
	}
	if !header.SafeValue(c.Args[1]) {
		return f, c.Errorf(`invalid value for the "%s" header`, c.Args[0]).Hint("remove the line break")
	}
	f.Field = header.New(c.Args[0], "")
	f.value, err = m.b.Template(c, c.Args[1])
	return f, err
}

func (m *module) pass(_ *settings, c *conf.Call) error {
	url, err := m.b.Template(c, c.Args[0])
	if err == nil {
		m.b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) { return m.compile(c, url, loc) })
	}
	return err
}

// A target is the address of grpc_pass.
type target struct {
	address, authority string
	secure             bool
}

func parseTarget(url string) (t target, ok bool) {
	t.secure = header.HasPrefixFold(url, "grpcs://")
	if t.secure || header.HasPrefixFold(url, "grpc://") {
		_, url, _ = strings.Cut(url, "://")
	}
	t.address = url
	t.authority = url
	if strings.HasPrefix(url, "unix:") {
		t.authority = "localhost"
	}
	return t, url != "" && !strings.ContainsAny(t.authority, "/? ") && header.SafeValue(url)
}

// setDestination gives a route its address. The block is nil if that has variables.
func (m *module) setDestination(rt *route, c *conf.Call, url *session.Template) (*upstreams.Block, error) {
	if !url.IsConstant() {
		rt.url = url
		return nil, nil
	}
	t, ok := parseTarget(url.Source)
	if !ok {
		return nil, c.Errorf(`invalid host in upstream "%s"`, url.Source).Hint("write grpc://host:port or grpcs://host:port, without a path")
	}
	rt.target = t
	return m.hub.Upstreams.Find(c.Pos, t.address, 0)
}

func (m *module) compile(c *conf.Call, url *session.Template, loc *httpd.Location) (httpd.Handler, error) {
	rt := newRoute(m.settings.At(loc.Scope).fields)
	block, err := m.setDestination(rt, c, url)
	if err != nil {
		return nil, err
	}
	rl, err := m.New(m.b, loc, rt, block)
	switch {
	case err != nil:
	case rt.url != nil:
		err = m.AllowTLS(rl, h2backend.Protocol)
	case rt.target.secure:
		rl.Scheme = "grpcs://"
		err = m.RequireTLS(rl, rt.target.authority, h2backend.Protocol)
	}
	h2backend.SendPrefaceEarly(rl)
	return rl.Serve, err
}
