// Package cgi is what the FastCGI, uwsgi and SCGI modules have in common: the
// *_param directive, the address of *_pass, and the response's header.
package cgi

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
)

// A Gateway is one of the protocols, in one load.
type Gateway struct {
	*relay.Family

	b         *httpd.Builder
	upstreams *upstreams.Set
	params    *conf.Section[params]
	plans     func(*params) *Plan
}

// Declare adds a protocol's shared directives. hidden is as for [relay.Hub.Family].
func Declare(b *httpd.Builder, hub *relay.Hub, prefix string, hidden ...string) *Gateway {
	g := &Gateway{b: b, upstreams: hub.Upstreams, Family: hub.Family(b, prefix, relay.Directives(b, prefix), hidden...)}
	g.params = conf.Declare(b.Schema, "ngx_http_"+prefix+"_module", []conf.Directive[params]{{
		Name: prefix + "_param", In: conf.AnyLevel,
		Set: conf.List("parameter value [if_not_empty]", 2, 3, func(p *params) *[]param { return (*[]param)(p) }, g.parseParam),
		Doc: "Sets a parameter. One named `HTTP_*` replaces the client's field. `HTTP_HOST` is the request's host and port unless set.",
	}})
	g.plans = conf.Memo(g.newPlan)
	return g
}

// A Route is the part of a location's protocol that the gateways share.
type Route struct {
	*Plan
	// Address is the argument of *_pass if it has variables, or else nil.
	Address *session.Template
}

// NewRelay returns the relay for a location, and fills in route, which is a part of protocol.
func (g *Gateway) NewRelay(c *conf.Call, loc *httpd.Location, address *session.Template, protocol relay.Protocol, route *Route) (*relay.Relay, error) {
	route.Plan = g.plans(g.params.At(loc.Scope))
	if !address.IsConstant() {
		route.Address = address
		return g.New(g.b, loc, protocol, nil)
	}
	block, err := g.upstreams.Find(c.Pos, address.Source, 0)
	if err != nil {
		return nil, err
	}
	return g.New(g.b, loc, protocol, block)
}

// Locate finds the backend of an address with variables.
func (rt *Route) Locate(x *relay.Exchange) httpd.Result {
	if rt.Address == nil {
		return httpd.Next
	}
	return x.Locate(x.R.Expand(rt.Address), 0)
}
