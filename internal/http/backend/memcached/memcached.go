// Package memcached is memcached_pass: answering from values that an application has stored.
package memcached

import (
	"slices"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/wire/memcached"
)

type settings struct{ gzipFlag int }

type module struct {
	*relay.Family
	b        *httpd.Builder
	hub      *relay.Hub
	settings *conf.Section[settings]
	key      *session.Variable
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *relay.Family {
	m := &module{Family: hub.Family(b, "memcached", sharedDirectives(b)), b: b, hub: hub}
	m.key, _ = b.Settable(conf.Pos{}, "memcached_key") // no built-in variable has the name
	m.settings = conf.Declare(b.Schema, "ngx_http_memcached_module", []conf.Directive[settings]{{
		Name: "memcached_pass", In: conf.Location | conf.LocationIf,
		Set: conf.Func("address", 1, 1, m.pass),
		Doc: "Answers with the value of `$memcached_key` from a memcached server or an upstream block, or with 404.",
	}, {
		Name: "memcached_gzip_flag", In: conf.AnyLevel,
		Set: conf.Number(func(s *settings) *int { return &s.gzipFlag }),
		Doc: "A value stored with this flag is sent with `Content-Encoding: gzip`.",
	}})
	return m.Family
}

func sharedDirectives(b *httpd.Builder) []conf.Directive[relay.Settings] {
	wanted := []string{"bind", "buffer_size", "connect_timeout", "send_timeout", "read_timeout",
		"next_upstream_tries", "next_upstream_timeout", "socket_keepalive"}
	table := slices.DeleteFunc(relay.Directives(b, "memcached"), func(d conf.Directive[relay.Settings]) bool {
		return !slices.Contains(wanted, d.Name[len("memcached_"):])
	})
	return append(table, conf.Directive[relay.Settings]{
		Name: "memcached_next_upstream", In: conf.AnyLevel, Default: "error timeout",
		Set: conf.Bits(func(s *relay.Settings) *relay.Condition { return &s.NextUpstream.On }, map[string]relay.Condition{
			"error": relay.OnError, "timeout": relay.OnTimeout, "invalid_response": relay.OnInvalidHeader,
			"not_found": relay.On404, "off": relay.Off,
		}),
		Doc: "When to try another server.",
	})
}

func (m *module) pass(_ *settings, c *conf.Call) error {
	m.b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) {
		block, err := m.hub.Upstreams.Find(c.Pos, c.Args[0], 0)
		if err != nil {
			return nil, err
		}
		rt := &route{settings: m.settings.At(loc.Scope), key: m.key}
		rl, err := m.New(m.b, loc, rt, block)
		rl.Interceptor = rt
		rl.AllRanges = true
		return rl.Serve, err
	})
	return nil
}

// A route is one location's memcached_pass.
type route struct {
	*settings
	key *session.Variable
}

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	r := x.R
	if r.Method != "GET" && r.Method != "HEAD" {
		return nil, httpd.StatusNotAllowed
	}
	if res := r.DiscardBody(); res != httpd.Next {
		return nil, res
	}
	key, _ := r.Value(rt.key)
	if key == "" {
		r.Logf(logging.Error, `the "$memcached_key" variable is not set`)
		return nil, httpd.StatusInternalServerError
	}
	// memcached would answer with an error, so that any client could have it counted as failed.
	key = r.Escape(memcached.KeyEscapes, key)
	if len(key) > memcached.MaxKey {
		return nil, r.Refuse(httpd.StatusNotFound, "a key of %d bytes is too long for memcached", len(key))
	}
	c := codecs.Get(r)
	c.x = x
	c.route = rt
	c.key = key
	return c, httpd.Next
}

// Intercept implements [relay.Interceptor]. A miss is our own 404, for error_page to take.
func (rt *route) Intercept(x *relay.Exchange) httpd.Result {
	if res := x.Fetch(); res != httpd.Next {
		return res
	}
	if x.Response.Status == httpd.StatusNotFound {
		x.SkipBody()
		return httpd.StatusNotFound
	}
	x.R.GuessContentType()
	return x.Deliver()
}
