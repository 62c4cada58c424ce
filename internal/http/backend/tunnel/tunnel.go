// Package tunnel is tunnel_pass: it answers CONNECT by joining the client to a backend.
package tunnel

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

const module = "ngx_http_tunnel_module"

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) {
	family := hub.Family(b, "tunnel", sharedDirectives(b))
	conf.Declare(b.Schema, module, []conf.Directive[struct{}]{{
		Name: "tunnel_pass", In: conf.Server | conf.Location | conf.LocationIf,
		Set: conf.Func("[address]", 0, 1, func(_ *struct{}, c *conf.Call) error { return pass(b, hub, family, c) }),
		Doc: "Answers `CONNECT` with a connection to the address, by default whichever the client names. Restrict who may, and where to.",
	}})
	form := conf.Form{Syntax: "size", Min: 1, Max: 1}
	b.Schema.Ignore(module, "tunnel_buffer_size", conf.AnyLevel, form, "Memory is borrowed as it is needed.")
	b.Schema.Ignore(module, "tunnel_send_lowat", conf.AnyLevel, form, "It has no effect on Linux.")
}

func sharedDirectives(b *httpd.Builder) []conf.Directive[relay.Settings] {
	wanted := []string{"bind", "connect_timeout", "send_timeout", "read_timeout",
		"next_upstream_tries", "next_upstream_timeout", "socket_keepalive",
		"socket_sndbuf", "socket_rcvbuf"}
	table := slices.DeleteFunc(relay.Directives(b, "tunnel"), func(d conf.Directive[relay.Settings]) bool {
		return !slices.Contains(wanted, d.Name[len("tunnel_"):])
	})
	return append(table, conf.Directive[relay.Settings]{
		Name: "tunnel_next_upstream", In: conf.AnyLevel, Default: "error timeout",
		Set: conf.Bits(func(s *relay.Settings) *relay.Condition { return &s.NextUpstream.On },
			map[string]relay.Condition{"error": relay.OnError, "timeout": relay.OnTimeout, "off": relay.Off}),
		Doc: "When to try another server.",
	})
}

func pass(b *httpd.Builder, hub *relay.Hub, family *relay.Family, c *conf.Call) error {
	text := "$host:$request_port"
	if len(c.Args) == 1 {
		text = c.Args[0]
	}
	address, err := b.Template(c, text)
	if err != nil {
		return err
	}
	b.Location(c.Scope).Server.AllowsConnect = true
	b.Handle(c, func(loc *httpd.Location) (_ httpd.Handler, err error) {
		var block *upstreams.Block
		if address.IsConstant() {
			block, err = hub.Upstreams.Find(c.Pos, text, 0)
			if err != nil {
				return nil, err
			}
		}
		rt := route{address}
		rl, err := family.New(b, loc, rt, block)
		rl.Interceptor = rt
		rl.Reuse = pool.ReuseNever
		rl.ConnectOnly = true
		rl.Scheme = ""
		loc.AutoRedirect = false
		return rl.Serve, err
	})
	return nil
}

// A route is one tunnel_pass. It is its own codec, as nothing is encoded.
type route struct{ address *session.Template }

// Begin implements [relay.Protocol].
func (rt route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	r := x.R
	if r.Method != "CONNECT" || !r.CanTunnel() {
		return nil, httpd.StatusNotAllowed
	}
	if r.Body.Pending() {
		return nil, r.Refuse(httpd.StatusBadRequest, "client sent CONNECT request with body")
	}
	if rt.address.IsConstant() {
		return rt, httpd.Next
	}
	address := r.Expand(rt.address)
	if r.Host == "unix" && strings.HasPrefix(address, "unix:") { // a host and port that would read as a socket's path
		return nil, r.Refuse(httpd.StatusBadRequest, "client sent invalid host")
	}
	return rt, x.Locate(address, 0)
}

// Intercept implements [relay.Interceptor].
func (route) Intercept(x *relay.Exchange) httpd.Result {
	if res := x.Fetch(); res != httpd.Next {
		return res
	}
	x.R.Out.Status = httpd.StatusOK
	return x.Tunnel()
}

func (route) AppendRequest(dst []byte) []byte          { return dst }
func (route) AppendBody(dst, _ []byte, _ bool) []byte  { return dst }
func (route) Rewind()                                  {}
func (route) ParseHead([]byte) (int, bool, error)      { return 0, true, nil }
func (route) Decode([]byte) ([]byte, int, bool, error) { return nil, 0, true, nil }
