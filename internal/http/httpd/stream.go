package httpd

import (
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A Stream is the client's side of one request, whichever version of HTTP carries it.
// Its events must reach [Outbox.OnEvent], which wakes the request's task.
//
// What only some streams can do is asked for by interface: see [Tunneler], [SoleStream] and [Canceller].
type Stream interface {
	// TryReadBody returns what has arrived of the body, or loop.ErrAgain.
	// It returns io.EOF with or after the last bytes.
	TryReadBody(p []byte) (int, error)
	// WriteInterim sends a 1xx response.
	WriteInterim(status int, fields header.List) error
	// WriteHead queues the response's header. A write with the Last mode always follows.
	WriteHead() error
	FileWriter
	// Cancelled returns session.ErrClientGone if nobody waits for the response.
	Cancelled() error
}

// A Tunneler is a [Stream] that can go on carrying another protocol, such as WebSocket.
type Tunneler interface {
	// BeginTunnel is [Request.BeginTunnel].
	BeginTunnel(h loop.Handler, early *loop.Buffer) *loop.Conn
	// EndTunnel logs and releases the request, and closes the tunnel.
	EndTunnel()
}

// A SoleStream is a [Stream] that has its connection to itself.
type SoleStream interface {
	// EndsConnection tells, once the header is sent, that the connection closes after this request.
	EndsConnection() bool
	// BareSocket returns the client's socket if the body goes there without framing or encryption, or else nil.
	BareSocket() *loop.Conn
}

// A Canceller is a [Stream] that can tell its client that the request is cancelled.
type Canceller interface{ Cancel() }

// clientStream returns nil for a subrequest, which must leave the client's stream alone.
func (r *Request) clientStream() Stream {
	if r.Parent != nil {
		return nil
	}
	return r.stream
}

func (r *Request) soleStream() SoleStream {
	sole, _ := r.clientStream().(SoleStream)
	return sole
}

// CanTunnel tells whether [Request.BeginTunnel] may be called.
func (r *Request) CanTunnel() bool {
	_, can := r.clientStream().(Tunneler)
	return can
}

// BeginTunnel returns the client's end of a tunnel. Its events go to h once the handler has returned
// Done, which frees the task. The response's header must have been sent and drained. What the
// client has already sent is moved to early. h calls [Request.EndTunnel] when it is done.
func (r *Request) BeginTunnel(h loop.Handler, early *loop.Buffer) *loop.Conn {
	r.progress = responseComplete
	return r.stream.(Tunneler).BeginTunnel(h, early)
}

// EndTunnel logs the request, with the bytes that went each way, and closes the tunnel.
func (r *Request) EndTunnel(sent, received int64) {
	r.Outbox.sent += sent
	r.Received += received
	r.stream.(Tunneler).EndTunnel()
}

// EndsConnection tells, once the header is sent, that the connection closes after this request.
func (r *Request) EndsConnection() bool {
	sole := r.soleStream()
	return sole != nil && sole.EndsConnection()
}

// CanSplice tells whether body bytes may go from a socket to the client's
// without being seen, through [Request.Splice].
func (r *Request) CanSplice() bool {
	sole := r.soleStream()
	return sole != nil && len(r.filters) == 0 && sole.BareSocket() != nil && r.Outbox.direct() && r.Loop.CanSplice()
}

// Splice sends the n bytes that [loop.Conn.SpliceIn] has just moved.
func (r *Request) Splice(n int) error { return r.Outbox.putSpliced(r.soleStream().BareSocket(), n) }

// CancelStream tells the client that its request is cancelled, and returns false if its protocol cannot.
func (r *Request) CancelStream() bool {
	canceller, can := r.clientStream().(Canceller)
	if can {
		canceller.Cancel()
	}
	return can
}
