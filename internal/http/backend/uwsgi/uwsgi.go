// Package uwsgi is uwsgi_pass. The protocol has one request to a connection, so nothing is pooled.
package uwsgi

import (
	"encoding/binary"
	"math"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/backend/cgi"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/upstream/pool"
)

type settings struct{ modifier1, modifier2 byte }

type module struct {
	*cgi.Gateway
	b        *httpd.Builder
	settings *conf.Section[settings]
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *relay.Family {
	m := &module{Gateway: cgi.Declare(b, hub, "uwsgi"), b: b}
	m.settings = conf.Declare(b.Schema, "ngx_http_uwsgi_module", []conf.Directive[settings]{{
		Name: "uwsgi_pass", In: conf.Location | conf.LocationIf,
		Set: conf.Func("[protocol://]address", 1, 1, m.pass),
		Doc: "Passes requests to a uwsgi server or an upstream block.",
	}, {
		Name: "uwsgi_modifier1", In: conf.AnyLevel, Default: "0",
		Set: conf.Value("number", func(s *settings) *byte { return &s.modifier1 }, parseModifier),
		Doc: "First byte of the packet, which chooses the server's plugin.",
	}, {
		Name: "uwsgi_modifier2", In: conf.AnyLevel, Default: "0",
		Set: conf.Value("number", func(s *settings) *byte { return &s.modifier2 }, parseModifier),
		Doc: "Fourth byte of the packet.",
	}})
	m.DeclareTLS(b)
	return m.Family
}

func parseModifier(c *conf.Call, arg string) (byte, error) {
	n, err := c.Number(arg)
	if err == nil && n > math.MaxUint8 {
		err = c.Errorf("value must be between 0 and 255")
	}
	return byte(n), err
}

func (m *module) pass(_ *settings, c *conf.Call) error {
	text, secure := c.Args[0], false
	if !strings.Contains(text, "$") {
		text, secure = cutScheme(text)
	}
	address, err := m.b.Template(c, text)
	if err != nil {
		return err
	}
	m.b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) {
		rt := &route{settings: m.settings.At(loc.Scope)}
		rl, err := m.NewRelay(c, loc, address, rt, &rt.Route)
		if err != nil {
			return nil, err
		}
		rl.Reuse = pool.ReuseNever
		if secure {
			rl.Scheme = secureScheme
			err = m.RequireTLS(rl, text)
		} else if !address.IsConstant() {
			err = m.AllowTLS(rl)
		}
		return rl.Serve, err
	})
	return nil
}

const secureScheme = "suwsgi://"

func cutScheme(url string) (address string, secure bool) {
	address, secure = strings.CutPrefix(url, secureScheme)
	if secure {
		return address, true
	}
	return strings.TrimPrefix(url, "uwsgi://"), false
}

type route struct {
	cgi.Route
	*settings
}

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	c := codecs.Get(x.R)
	c.route = rt
	c.Begin(x)
	if rt.Address == nil {
		return c, httpd.Next
	}
	address, secure := cutScheme(x.R.Expand(rt.Address))
	if secure {
		x.UseTLS(secureScheme, address)
	}
	return c, x.Locate(address, 0)
}

type codec struct {
	cgi.Unframed
	route *route
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() { *c = codec{} }

// AppendRequest implements [relay.Codec].
func (c *codec) AppendRequest(dst []byte) []byte {
	dst = append(dst, c.route.modifier1, 0, 0, c.route.modifier2)
	start := len(dst)
	dst = c.route.AppendParams(dst, c.X, appendParam)
	size := len(dst) - start
	if size > math.MaxUint16 {
		c.X.R.Logf(logging.Error, "uwsgi request is too big: %d", size)
		c.X.R.Fail()
	}
	binary.LittleEndian.PutUint16(dst[start-3:], uint16(size))
	return dst
}

func appendParam(dst []byte, name, value string) []byte {
	dst = append(binary.LittleEndian.AppendUint16(dst, uint16(len(name))), name...)
	return append(binary.LittleEndian.AppendUint16(dst, uint16(len(value))), value...)
}
