// Package scgi is scgi_pass. The protocol has one request to a connection, so nothing is pooled.
package scgi

import (
	"slices"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/backend/cgi"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/upstream/pool"
)

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) *relay.Family {
	gateway := cgi.Declare(b, hub, "scgi", "Status")
	conf.Declare(b.Schema, "ngx_http_scgi_module", []conf.Directive[struct{}]{{
		Name: "scgi_pass", In: conf.Location | conf.LocationIf,
		Set: conf.Func("address", 1, 1, func(_ *struct{}, c *conf.Call) error {
			address, err := b.Template(c, c.Args[0])
			if err != nil {
				return err
			}
			b.Handle(c, func(loc *httpd.Location) (httpd.Handler, error) {
				rt := &route{}
				rl, err := gateway.NewRelay(c, loc, address, rt, &rt.Route)
				if err != nil {
					return nil, err
				}
				rl.Reuse = pool.ReuseNever
				return rl.Serve, nil
			})
			return nil
		}),
		Doc: "Passes requests to an SCGI server or an upstream block.",
	}})
	return gateway.Family
}

type route struct{ cgi.Route }

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	c := codecs.Get(x.R)
	c.route = rt
	c.Begin(x)
	return c, rt.Locate(x)
}

type codec struct {
	cgi.Unframed
	route *route
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() { *c = codec{} }

// AppendRequest implements [relay.Codec]. The parameters form a netstring.
func (c *codec) AppendRequest(dst []byte) []byte {
	r, start := c.X.R, len(dst)
	length := max(r.Body.Length(), 0)
	if c.X.Upload.Omit {
		length = 0
	}
	appendParam := func(dst []byte, name, value string) []byte {
		if strings.IndexByte(value, 0) >= 0 { // the rest would be taken for further parameters
			r.Logf(logging.Error, `SCGI parameter "%s" contains a NUL byte`, name)
			r.Fail()
		}
		return append(append(append(append(dst, name...), 0), value...), 0)
	}
	dst = c.route.AppendParams(appendParam(dst, "CONTENT_LENGTH", r.Arena.Int(length)), c.X, appendParam)
	var prefix [21]byte
	size := append(strconv.AppendInt(prefix[:0], int64(len(dst)-start), 10), ':')
	return append(slices.Insert(dst, start, size...), ',')
}
