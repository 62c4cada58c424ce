package grpc

import (
	"slices"

	"warmline/internal/http/backend/h2backend"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// A route is one location's grpc_pass, which makes it a [relay.Protocol].
type route struct {
	// target is the address if it is constant; otherwise url is evaluated for each request.
	target target
	url    *session.Template
	fields []field
	// written has the known fields that grpc_set_header names; withheld, the client's that are not passed on.
	written  header.Mask
	withheld header.Set
}

func newRoute(fields []field) *route {
	rt := &route{fields: slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.value.Source == "" })}
	names := []string{"Host", "Content-Length", "Expect"}
	for _, f := range fields {
		names = append(names, f.Name)
		rt.written = rt.written | header.MaskOf(f.ID)
	}
	rt.withheld = header.NewSet(names...)
	return rt
}

type codec struct {
	h2backend.Codec
	x         *relay.Exchange
	route     *route
	authority string
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() {
	c.Codec.Reset()
	c.x = nil
	c.route = nil
	c.authority = ""
}

// Begin implements [relay.Protocol].
func (rt *route) Begin(x *relay.Exchange) (relay.Codec, httpd.Result) {
	r, t := x.R, rt.target
	if rt.url != nil {
		url := r.Expand(rt.url)
		var ok bool
		t, ok = parseTarget(url)
		if !ok {
			r.Logf(logging.Error, `invalid host in upstream "%s"`, url)
			return nil, httpd.StatusInternalServerError
		}
		if res := x.Locate(t.address, 0); res != httpd.Next {
			return nil, res
		}
		if t.secure {
			x.UseTLS("grpcs://", t.authority)
		}
	}
	c := codecs.Get(r)
	c.x = x
	c.route = rt
	c.authority = t.authority
	c.Begin(x, true)
	c.PassCancel()
	if !x.InBlock() {
		x.Want.Reuse = pool.ReuseWhileBusy
	}
	return c, httpd.Next
}

// AppendRequest implements [relay.Codec].
func (c *codec) AppendRequest(dst []byte) []byte {
	r, rt := c.x.R, c.route
	authority := c.authority
	if rt.written.Has(header.Host) {
		authority = ""
	}
	dst = c.AppendStart(dst, r.Method, authority, pathOf(r))
	for i := range rt.fields {
		f := rt.fields[i].Field
		f.Value = r.ValueForBackend(f.Name, r.Expand(rt.fields[i].value))
		if f.Value != "" {
			dst = c.AppendField(dst, f)
		}
	}
	if length := r.Body.Length(); length >= 0 && !rt.written.Has(header.ContentLength) {
		dst = http2.AppendLength(dst, length)
	}
	for i := range r.In {
		if f := &r.In[i]; !rt.withheld.Has(f) {
			dst = c.AppendField(dst, *f)
		}
	}
	return c.EndHead(dst, "")
}

func pathOf(r *httpd.Request) string {
	if r.TargetValid {
		return r.Target
	}
	path := escape.Path.Append(r.Arena.Begin(len(r.URI)+len(r.Args)+16), r.URI)
	if r.Args != "" {
		path = escape.Line.Append(append(path, '?'), r.Args)
	}
	return r.Arena.End(path)
}
