package mux

import (
	"crypto/rand"
	"encoding/base64"
	"slices"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A client opens a WebSocket on a stream with CONNECT and :protocol (RFC 8441, RFC 9220), and expects 200.
// The configuration and the backend see HTTP/1.1's handshake instead: a GET with Upgrade, answered by 101.

const (
	keyField    = "sec-websocket-key"
	acceptField = "sec-websocket-accept"
)

// askForUpgrade ends the head of a request for a WebSocket.
func askForUpgrade(r *httpd.Request) httpd.Result {
	if r.Has(header.ContentLength) && r.In.Get(header.ContentLength) != "0" {
		return r.Refuse(httpd.StatusBadRequest, `client sent "Content-Length" header for a WebSocket`)
	}
	r.AppendField(header.Field{Name: "upgrade", Value: "websocket", ID: header.Upgrade})
	r.AppendField(header.Field{Name: "connection", Value: "Upgrade", ID: header.Connection})
	if _, sent := r.In.Named(keyField); !sent {
		var nonce [16]byte
		_, _ = rand.Read(nonce[:]) // it never fails
		r.AppendField(header.New(keyField, base64.StdEncoding.EncodeToString(nonce[:])))
	}
	return r.EndHead(false)
}

// A Stream is a request's stream, and the sink of its response.
type Stream interface {
	httpd.Stream
	httpd.Sink
}

// A Carrier is a stream as a WebSocket uses it. None of its methods but Finish parks.
type Carrier interface {
	Response() Stream
	// Begin is called when the backend has agreed, before any TryRead.
	Begin()
	// Readable tells whether TryRead would do anything but return loop.ErrAgain once more.
	Readable() bool
	TryRead(p []byte) (int, error)
	Write(a, b []byte) (int, error)
	// Finish ends the stream after what it has taken, and logs and releases its request, which has a task again.
	Finish()
}

// A WebSocket is the [httpd.Stream] of a request that asks for one, and its [httpd.Tunneler].
// IsOpen, TakeOver and status may be called on a nil one.
type WebSocket struct {
	httpd.Stream
	r       *httpd.Request
	carrier Carrier
	end     loop.Conn
	// tunnel is set once the backend has agreed. open tells that it has the request, and no task does.
	tunnel loop.Handler
	open   bool
}

// NewWebSocket lets a request's stream become a tunnel.
func NewWebSocket(r *httpd.Request, carrier Carrier) *WebSocket {
	stream := carrier.Response()
	w := &WebSocket{Stream: stream, r: r, carrier: carrier}
	r.Attach(w, stream)
	return w
}

// status returns the status to send for a response, and adapts that to the client's form of the handshake.
func (w *WebSocket) status(out *httpd.Response) int {
	switch {
	case w == nil:
	case out.Tunnel:
		out.Header = slices.DeleteFunc(out.Header, func(f header.Field) bool { return header.EqualFold(f.Name, acceptField) })
		return httpd.StatusOK
	case out.Status/100 == 2:
		// The client would take the body for WebSocket frames.
		w.r.Logf(logging.Error, `a request for a WebSocket got status %d instead of 101; `+
			`pass "Upgrade" and "Connection" on with proxy_set_header`, out.Status)
		out.Status = httpd.StatusBadGateway
	}
	return out.Status
}

// BeginTunnel implements [httpd.Tunneler].
func (w *WebSocket) BeginTunnel(h loop.Handler, _ *loop.Buffer) *loop.Conn {
	w.tunnel = h
	w.carrier.Begin()
	w.end.OpenWithoutSocket(w.r.Loop, tunnelEnd{w.carrier})
	return &w.end
}

// TakeOver is called when the handler has returned. It tells whether there is a tunnel, which then has the request.
func (w *WebSocket) TakeOver() bool {
	if w == nil || w.tunnel == nil {
		return false
	}
	w.r.Task = nil
	w.open = true
	w.OnEvent()
	return true
}

// IsOpen tells that the stream's events must go to OnEvent.
func (w *WebSocket) IsOpen() bool { return w != nil && w.open }

// OnEvent moves the tunnel on.
func (w *WebSocket) OnEvent() {
	if w.Cancelled() != nil {
		w.end.Close()
	}
	w.tunnel.OnEvent()
}

// EndTunnel implements [httpd.Tunneler].
func (w *WebSocket) EndTunnel() {
	w.r.Loop.Go(loop.JobFunc(func(t *loop.Task) {
		w.r.Task = t
		w.open = false
		w.carrier.Finish()
	}))
}

// A tunnelEnd is a Carrier as a [loop.Layer].
type tunnelEnd struct{ Carrier }

func (e tunnelEnd) TryWrite(a, b []byte) (int, error) { return e.Write(a, b) }
func (e tunnelEnd) Flush() error                      { return e.Response().Flush() }
func (e tunnelEnd) Buffered() bool                    { return e.Readable() }
func (tunnelEnd) CloseWrite()                         {}
func (tunnelEnd) Close()                              {}
