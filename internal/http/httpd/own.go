package httpd

import (
	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/shared/block"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An OwnRequest describes an HTTP request that the server itself sends to a
// backend, as a health check does. It is a [Request] because a location's
// settings are written in terms of one: fastcgi_param and proxy_set_header read
// $uri, $request_method and the like. It passes through no phase and no filter.
type OwnRequest struct {
	// Loc has the settings to send it with.
	Loc            *Location
	Method, Target string
	Fields         header.List
	Body           []byte

	// address stands for the server, without anything that listens.
	address *Address
}

// NewOwnRequest returns a GET for "/", which the caller may change while the configuration loads.
func (b *Builder) NewOwnRequest(loc *Location) *OwnRequest {
	address := &Address{Listen: new(block.Address), Default: loc.Server, compiled: b.compiled}
	return &OwnRequest{Loc: loc, Method: "GET", Target: "/", address: address}
}

// Begin returns the request, for the caller to pass to a relay and then release. c is from [engine.Shard.NoClient].
func (own *OwnRequest) Begin(c *engine.Client, t *loop.Task, cancel loop.Canceller) *Request {
	r := own.address.newRequest(c, t, t.Loop.Now())
	r.Attach(ownStream{cancel: cancel}, noClient{})
	r.Loc = own.Loc.WithoutFilters()
	r.Method = own.Method
	r.Protocol = "HTTP/1.1"
	r.Version = http1.Version11
	if r.SetTarget(own.Target) != Next {
		r.Fail()
	}
	r.Line = r.Arena.Join(r.Method, " ", r.Target, " ", r.Protocol)
	r.LocationValid = false
	for _, f := range own.Fields {
		r.AppendField(f)
	}
	if own.Body != nil {
		r.Body.memory.Append(t.Loop, own.Body)
		r.Body.state = bodyStored
		r.Body.received = int64(len(own.Body))
	}
	return r
}

// An ownStream has no client, but can be cancelled.
type ownStream struct {
	noClient
	cancel loop.Canceller
}

func (s ownStream) Cancelled() error { return s.cancel.Cancelled() }
