package httpd

import (
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An OwnRequest is a request that the server makes by itself, as a health check does.
type OwnRequest struct {
	Config *Config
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

// Begin returns the request, for the caller to pass to a handler and then
// release. It returns nil if the loop does not serve the configuration.
func (own *OwnRequest) Begin(w *Worker, t *loop.Task) *Request {
	if w.config != own.Config || w.draining {
		return nil
	}
	address := &Address{config: own.Config, Default: own.Loc.Server}
	c := &Conn{Worker: w, acceptor: &acceptor{socket: &Socket{config: own.Config, address: address}}, Opened: w.Now()}
	r := c.newRequestAt(address, t, w.Now())
	r.Attach(ownStream{own: own, worker: w}, noClient{})
	r.Loc, r.Method, r.Protocol, r.Version = own.Loc.WithoutFilters(), own.Method, "HTTP/1.1", http1.Version11
	if r.SetTarget(own.Target) != Next {
		r.Fail()
	}
	r.Line, r.LocationValid = r.Arena.Join(r.Method, " ", r.Target, " ", r.Protocol), false
	for _, f := range own.Fields {
		r.In, r.present = append(r.In, f), r.present|1<<f.ID
	}
	if own.Body != nil {
		r.Body.memory.Append(w.Loop, own.Body)
		r.Body.state, r.Body.received = bodyStored, int64(len(own.Body))
	}
	return r
}

type ownStream struct {
	noClient
	own    *OwnRequest
	worker *Worker
}

func (s ownStream) Write(p []byte, mode Mode) error { return s.own.Client.Write(p, mode) }

func (s ownStream) Cancelled() error {
	if s.worker.draining {
		return ErrClientGone
	}
	return s.own.Client.Cancelled()
}
