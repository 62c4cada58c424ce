// Package fastcgi is fastcgi_pass: FastCGI to applications such as php-fpm.
package fastcgi

import (
	"warmline/internal/conf"
	"warmline/internal/http/backend/cgi"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/regex"
	"warmline/internal/upstream/pool"
)

const moduleName = "ngx_http_fastcgi_module"

type settings struct {
	index    string
	split    *regex.Regexp
	keepConn bool
	caught   []string
}

type module struct {
	*cgi.Gateway
	b        *httpd.Builder
	settings *conf.Section[settings]
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *relay.Family {
	type S = settings
	m := &module{Gateway: cgi.Declare(b, hub, "fastcgi", "Status"), b: b}
	m.settings = conf.Declare(b.Schema, moduleName, []conf.Directive[S]{{
		Name: "fastcgi_pass", In: conf.Location | conf.LocationIf,
		Set: conf.Func("address", 1, 1, m.pass),
		Doc: "Passes requests to a FastCGI server or an upstream block.",
	}, {
		Name: "fastcgi_index", In: conf.AnyLevel,
		Set: conf.String("name", func(s *S) *string { return &s.index }),
		Doc: "Added to a `$fastcgi_script_name` that ends in a slash.",
	}, {
		Name: "fastcgi_split_path_info", In: conf.AnyLevel,
		Set: conf.Value("regex", func(s *S) **regex.Regexp { return &s.split }, m.parseSplit),
		Doc: "Its two groups become `$fastcgi_script_name` and `$fastcgi_path_info`.",
	}, {
		Name: "fastcgi_keep_conn", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.keepConn }),
		Doc: "Asks the server to keep the connection open, so that it can be pooled.",
	}, {
		Name: "fastcgi_catch_stderr", In: conf.AnyLevel,
		Set: conf.List("string", 1, 1, func(s *S) *[]string { return &s.caught },
			func(c *conf.Call) (string, error) { return c.Args[0], nil }),
		Doc: "Takes a response for invalid if error output before its header's end contains the string.",
	}})
	b.Schema.Ignore(moduleName, "fastcgi_send_lowat", conf.AnyLevel, conf.Form{Syntax: "size", Min: 1, Max: 1},
		"It has no effect on Linux.")
	m.declareVariables()
	return m.Family
}

func (m *module) pass(_ *settings, c *conf.Call) error {
	address, err := m.b.Template(c, c.Args[0])
	if err != nil {
		return err
	}
	m.b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) {
		rt := &route{settings: m.settings.At(loc.Scope)}
		rl, err := m.NewRelay(c, loc, address, rt, &rt.Route)
		if err != nil {
			return nil, err
		}
		rl.Key.Exclusive = true
		if !rt.keepConn {
			rl.Reuse = pool.ReuseNever
		}
		return rl.Serve, nil
	})
	return nil
}

// A route is one location's fastcgi_pass.
type route struct {
	cgi.Route
	*settings
}

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	c := codecs.Get(x.R)
	c.x = x
	c.route = rt
	return c, rt.Locate(x)
}
