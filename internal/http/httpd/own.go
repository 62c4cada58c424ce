package httpd

import (
	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An OwnRequest is a request that the server makes by itself, as a health check does.
type OwnRequest struct {
	// Address is from [Builder.OwnAddress].
	Address *Address
	// Loc is where it is handled, without phases or filters.
	Loc            *Location
	Method, Target string
	Fields         header.List
	Body           []byte
	// Client takes the response's body, and may cancel the request.
	Client interface {
		BodyWriter
		loop.Canceller
	}
}

// OwnAddress returns the address for a server's own requests, which nothing listens on.
func (b *Builder) OwnAddress(s *Server) *Address {
	return &Address{Listen: new(block.Address), Default: s, compiled: b.compiled}
}

// Begin returns the request, for the caller to pass to a handler and then
// release. It returns nil if the loop does not serve the configuration.
func (own *OwnRequest) Begin(shard *engine.Shard, t *loop.Task) *Request {
	c := shard.NoClient(own.Address.compiled.variables.Config())
	if c == nil {
		return nil
	}
	r := own.Address.newRequest(c, t, shard.Now())
	r.Attach(ownStream{own: own, shard: shard}, noClient{})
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
		r.Body.memory.Append(shard.Loop, own.Body)
		r.Body.state = bodyStored
		r.Body.received = int64(len(own.Body))
	}
	return r
}

type ownStream struct {
	noClient
	own   *OwnRequest
	shard *engine.Shard
}

func (s ownStream) Write(p []byte, mode Mode) error { return s.own.Client.Write(p, mode) }

func (s ownStream) Cancelled() error {
	if s.shard.Draining() {
		return session.ErrClientGone
	}
	return s.own.Client.Cancelled()
}
