package relay

import (
	"cmp"
	"fmt"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// A Framing says how the end of a response's body is found.
type Framing uint8

// The kinds of framing.
const (
	// Bodiless responses end with their header.
	Bodiless Framing = iota
	// Counted bodies are Length bytes, as they are.
	Counted
	// UntilClose bodies end with the connection, or after Length bytes if that is known.
	UntilClose
	// Decoded bodies go through [Codec.Decode]. If Length is known, they are held to it.
	Decoded
)

// A Response is a backend's response, as its codec reports it.
type Response struct {
	Status     int
	StatusText string
	Header     header.List
	// Trailer is filled by Decode, if ExpectTrailer was set with the header.
	Trailer       header.List
	ExpectTrailer bool
	// Length is the Content-Length, or -1.
	Length  int64
	Framing Framing
	// MayClose tells that a Decoded body is whole, so that a close in place of the protocol's last words is no fault.
	MayClose bool
	// Closes keeps the connection out of the pool, for the Reason. Decode may set it too.
	Closes bool
	Reason pool.CloseReason
}

// CloseAfter keeps the connection out of the pool. The first reason stands.
func (resp *Response) CloseAfter(reason pool.CloseReason) {
	if !resp.Closes {
		resp.Closes = true
		resp.Reason = reason
	}
}

// An Upload is what is sent after the request's head.
type Upload struct {
	// Omit leaves the client's body out. It begins as the opposite of *_pass_request_body.
	Omit bool
	// Framed sends the body, even an empty one, through [Codec.AppendBody].
	Framed bool
	// NeedsLength, set by [Protocol.Begin], makes a body without a length be read whole first.
	NeedsLength bool
	// Unreplayable tells a request that must not run twice. It begins as the client's method says.
	Unreplayable bool
	// Method is what is sent. It begins as the client's, or the Exchange's if that is set.
	Method string
	// HasBody tells that a body is sent. A codec sets it if it sends one of its own.
	HasBody bool
	// Personal tells that the request authenticates its connection, as NTLM does.
	Personal bool
}

// An Exchange is one request's dealings with its backends. The exported fields are for codecs and interceptors.
type Exchange struct {
	R        *httpd.Request
	Relay    *Relay
	Upload   Upload
	Response Response
	// Want describes the connection to take. Protocols may refine it in Begin.
	Want pool.Want
	// URI ends the upstream's URL in error logs.
	URI string
	// Fields are the client's fields that may be passed on. A codec reads these, not R.In.
	Fields header.List
	// Method, if set, is sent in place of the client's, by a protocol that has methods.
	Method string
	// Tee, if set, is given the response's body before the client is.
	Tee httpd.BodyWriter
	// Failure is how the last attempt failed, if Fetch returned a status.
	Failure Condition

	codec    Codec
	to       destination
	attempts upstreams.Attempts
	// conn is the current attempt's connection, or nil.
	conn     *pool.Conn
	sender   sender
	receiver receiver
	tally    attemptTally
	// progress is when the backend or the client last moved.
	progress loop.Instant
}

// A destination is where a request goes.
type destination struct {
	// Target is empty until an address from variables has been located.
	upstreams.Target
	// address and defaultPort are what Locate was given.
	address     string
	defaultPort uint16
	// tlsHost and tlsScheme are what UseTLS was given.
	tlsHost, tlsScheme string
}

var exchanges = httpd.NewSlot[Exchange]()

// Of returns a request's latest exchange, or nil.
func Of(r *httpd.Request) *Exchange { return exchanges.Peek(r) }

// begin starts an exchange, and gets its codec. It keeps the attempts of an earlier one, which logs show too.
func (x *Exchange) begin(rl *Relay, r *httpd.Request) (res httpd.Result) {
	if x.R != nil {
		x.clear()
	}
	x.R = r
	x.Relay = rl
	x.Response.Length = -1
	if rl.PassRequestHeaders {
		x.Fields = r.In
	}
	x.Upload.Omit = !rl.PassRequestBody
	x.Upload.Unreplayable = Unreplayable(r.Method)
	x.Want.Key = rl.Key
	x.Want.Handshake = rl.Handshake
	x.Want.Reuse = rl.Reuse
	x.Want.Cancel = x
	if rl.Block != nil {
		x.to.Target = rl.Block.Target()
	}
	r.LogContext = x
	x.codec, res = rl.Protocol.Begin(x)
	return res
}

// Unreplayable tells the methods that are not sent again without non_idempotent.
func Unreplayable(method string) bool {
	return method == "POST" || method == "PATCH" || method == "LOCK"
}

// Reset implements [session.State].
func (x *Exchange) Reset() {
	x.clear()
	x.attempts.Reset()
}

// clear empties all but the attempts, and keeps the memory of the lists.
func (x *Exchange) clear() {
	x.Close()
	fields, trailer, attempts := x.Response.Header[:0], x.Response.Trailer[:0], x.attempts
	*x = Exchange{}
	x.Response.Header = fields
	x.Response.Trailer = trailer
	x.attempts = attempts
}

// Locate takes the address that the variables of a *_pass directive gave.
func (x *Exchange) Locate(address string, defaultPort uint16) httpd.Result {
	if x.R.Failed() {
		return httpd.StatusInternalServerError
	}
	x.to.address = address
	x.to.defaultPort = defaultPort
	if x.Relay.Interceptor != nil {
		return httpd.Next // a cache answers without waiting for a name to resolve
	}
	return x.locate()
}

func (x *Exchange) locate() httpd.Result {
	var err error
	x.to.Target, err = x.Relay.hub.Upstreams.Locate(&x.R.Session, x.R.Loc.Scope, x.to.address, x.to.defaultPort, x)
	switch err {
	case nil:
		return httpd.Next
	case session.ErrClientGone:
		return httpd.StatusClientClosed
	case upstreams.ErrUnresolved:
		x.Failure = OnError
		return httpd.StatusBadGateway
	}
	x.R.Logf(logging.Error, `%v in upstream "%s"`, err, x.to.address)
	return httpd.StatusInternalServerError
}

// Conn returns the connection of the current attempt, or nil.
func (x *Exchange) Conn() *pool.Conn { return x.conn }

// InBlock tells that the destination is a written upstream block.
func (x *Exchange) InBlock() bool { return x.to.Block != nil && x.to.Block.Written() }

// Cancelled tells whether to stop waiting for the backend.
func (x *Exchange) Cancelled() error {
	if x.Relay.IgnoreAbort && !x.R.Client.Closed() || x.Tee != nil {
		return nil
	}
	if x.R.Client.HungUp() && x.R.CanTunnel() {
		// As in nginx, a client that has stopped sending is served a file, but no backend is kept working for it.
		return session.ErrClientGone
	}
	return x.R.Cancelled()
}

// AppendLogContext implements [httpd.LogContext].
func (x *Exchange) AppendLogContext(dst []byte) []byte {
	if x.sender.head == nil || len(x.attempts.Record) == 0 {
		return dst
	}
	return fmt.Appendf(dst, `, upstream: "%s%s%s"`, cmp.Or(x.to.tlsScheme, x.Relay.Scheme), x.attempts.Current().Address, x.URI)
}

// Close ends the exchange, closing a connection whose response was not read to its end.
func (x *Exchange) Close() {
	if x.conn != nil || x.attempts.Server() != nil {
		x.endAttempt(pool.ClosedIncomplete)
	}
	if x.R != nil {
		x.receiver.in.Release(x.R.Loop)
	}
}

// endAttempt lets go of the connection and the server.
func (x *Exchange) endAttempt(reason pool.CloseReason) {
	x.closeConn(reason)
	if x.attempts.Server() != nil {
		x.tallyEnd()
		x.attempts.End(x.receiver.state == ended)
	}
}

func (x *Exchange) closeConn(reason pool.CloseReason) {
	if x.conn != nil {
		x.conn.Discard(reason)
		x.conn = nil
		x.sender.queue.Release(x.R.Loop)
	}
}

// complete is called at the exact end of a response, before the client has its
// last byte, so that the client's next request finds the connection in the pool.
func (x *Exchange) complete(stray int) {
	resp := &x.Response
	x.receiver.state = ended
	x.conn.Residue = x.residue()
	if stray > 0 {
		x.conn.SawStrayBytes()
		x.R.Logf(logging.Warn, "upstream sent more data than its response called for")
		resp.CloseAfter(pool.ClosedStray)
	}
	if x.sender.state != sentAll || x.conn.Flush() != nil || x.bodyWasRefused() {
		resp.CloseAfter(pool.ClosedUnsafe)
	}
	if !resp.Closes && (!x.personal() || x.claimForClient()) {
		x.conn.UnboundReceiveBuffer()
		x.conn.Return()
		x.conn = nil
	}
	x.endAttempt(resp.Reason)
}
