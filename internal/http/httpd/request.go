package httpd

import (
	"errors"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// ErrClientGone means that the client closed its connection or its stream.
var ErrClientGone = errors.New("client prematurely closed connection")

// A Stream is the client's side of one request, whichever version of HTTP carries it.
// Its events must reach [Outbox.OnEvent], which wakes the request's task.
type Stream interface {
	// TryReadBody returns what has arrived of the body, or loop.ErrAgain.
	// It returns io.EOF with or after the last bytes.
	TryReadBody(p []byte) (int, error)
	// WriteInterim sends a 1xx response.
	WriteInterim(status int, fields header.List) error
	// WriteHead queues the response's header. A write with the Last mode always follows.
	WriteHead() error
	FileWriter
	// Cancelled returns ErrClientGone if nobody waits for the response.
	Cancelled() error
}

// Shared is what a request and its subrequests have in common.
type Shared struct {
	Task   *loop.Task
	Worker *Worker
	Conn   *Conn
	Main   *Request
	Arena  loop.Arena
	Body   Body
	Outbox Outbox
	// Remote is the client's address, which the realip module may replace.
	Remote  netaddr.Addr
	Started loop.Instant
	// Received counts the request's bytes; HeadBytes, those of the response's header.
	Received, HeadBytes int64
	// HeadSize is the size of the request's header.
	HeadSize  int
	Pipelined bool

	config      *Config
	address     *Address
	stream      Stream
	http1       http1Stream
	hijacker    loop.Handler
	values      []value
	valuesUsed  bool
	evaluating  int
	rate        rateOverride
	loggedError logging.ErrorLog
	quietLogs   []logging.Sink
	// faulty tells that something without a way to fail, such as a variable, has failed.
	faulty                           bool
	closeAfter, timedOut, settleLogs bool
}

// A Request is one request and its response. It belongs to one loop, and is
// reused: nothing may refer to it, or to its strings, once it is released.
type Request struct {
	*Shared
	// Parent is set in a subrequest.
	Parent *Request

	// Line is the request line as sent; Target, its path and query.
	Line, Method, Target, Protocol string
	// URI is the decoded path and Args the query. Rewrites change them.
	URI, Args string
	// Host is in lower case, and empty if the client named none.
	Host, Port string
	In         header.List
	Version    http1.Version

	Server *Server
	Loc    *Location
	Out    Response

	// HeaderOnly tells that the response has no body, as for HEAD.
	HeaderOnly bool
	// Internal tells that the server, not the client, chose the URI.
	Internal bool
	// TargetValid tells that Target still stands for URI and Args.
	TargetValid bool
	// LocationValid tells that URI is still the one that chose Loc.
	LocationValid bool
	// EncodedURI tells that the client's path had escapes or plus signs.
	EncodedURI bool
	// URIChanged, set by a Rewrite handler, sends the request to find its location again.
	URIChanged bool
	// AppendURIToAlias is set by try_files under a regular expression's alias.
	AppendURIToAlias bool
	// LogContext adds to the request's error log lines.
	LogContext LogContext

	present     header.Mask
	captures    []int
	spareSpans  []int
	captured    string
	filters     []BodyFilter
	writer      BodyWriter
	toParent    parentWriter
	slots       []slotValue
	usedSlots   []int
	resumeAt    Phase
	depth       int
	redirects   int
	errorStatus int
	errorPaged  bool
	headerSent  bool
	ended       bool
	refusals    uint8

	own Shared
}

// A LogContext describes what a request is busy with, such as its upstream.
type LogContext interface{ AppendLogContext(dst []byte) []byte }

func (w *Worker) takeRequest() *Request {
	r := w.requests.Take()
	if r == nil {
		r = new(Request)
		r.own.Arena.Init(w.Loop)
		w.ExpectSurplus()
	}
	r.Out.Length, r.LocationValid = -1, true
	return r
}

// NewRequest begins a request on the connection. The protocol then calls
// Attach, SetTarget, SetAuthority, AddField, EndHead, Serve, Log and Release.
func (c *Conn) NewRequest(t *loop.Task, started loop.Instant) *Request {
	c.Requests++
	c.Worker.Stats.Requests++
	return c.newRequestAt(c.Address(), t, started)
}

func (c *Conn) newRequestAt(address *Address, t *loop.Task, started loop.Instant) *Request {
	w := c.Worker
	r := w.takeRequest()
	s := &r.own
	s.Task, s.Worker, s.Conn, s.Main, s.Remote, s.Started = t, w, c, r, c.Remote, started
	s.address, s.config, s.Body.Declared = address, address.config, -1
	s.config.hold(w)
	loop.Uses(t, r)
	loop.Uses(t, c)
	loop.UsesAll(t, r.slots)
	loop.UsesAll(t, r.usedSlots)
	loop.UsesAll(t, r.In)
	loop.UsesAll(t, r.Out.Header)
	r.Shared, r.Version = s, http1.Version10
	r.useServer(address.Default)
	return r
}

// Attach ties a new request to its stream, and its outbox to a sink.
func (r *Request) Attach(stream Stream, sink Sink) {
	r.stream, r.Outbox.r, r.Outbox.sink = stream, r, sink
	r.Outbox.timer.Init(r.Worker.Loop, &r.Outbox)
}

// Stream returns the client's side of the request.
func (r *Request) Stream() Stream { return r.stream }

func (r *Request) useServer(s *Server) { r.Server, r.Loc = s, &s.Location }

// Core returns the core settings of the current location.
func (r *Request) Core() *Core { return r.Loc.Core }

// Config returns the configuration that the request runs on.
func (r *Request) Config() *Config { return r.config }

// Address returns the listening address that the request came to.
func (r *Request) Address() *Address { return r.address }

// Has tells whether the client sent a field, faster than searching In.
func (r *Request) Has(id header.ID) bool { return r.present.Has(id) }

// Scheme returns "http" or "https".
func (r *Request) Scheme() string {
	if r.Conn.Layer != nil {
		return "https"
	}
	return "http"
}

// Cancelled returns an error if nobody waits for the response.
func (r *Request) Cancelled() error {
	if r.Outbox.err != nil {
		return ErrClientGone
	}
	return r.stream.Cancelled()
}

// Complete tells whether the whole response has been written.
func (r *Request) Complete() bool { return r.ended }

// CloseAfter makes this the connection's last request.
func (r *Request) CloseAfter() { r.closeAfter = true }

// Fail makes the request end with 500, for code that cannot return a Result.
func (r *Request) Fail() { r.faulty = true }

// Failed tells that Fail was called, so that values computed since are not to be trusted.
func (r *Request) Failed() bool { return r.faulty }

// Release ends the request's life.
func (r *Request) Release() {
	w := r.Worker
	r.releaseSlots()
	if r.Parent == nil {
		r.releaseShared()
	}
	clear(r.filters)
	in := r.In
	if r.Parent != nil || cap(in) > typicalFields {
		in = nil // a subrequest shares its parent's
	}
	captures, spareSpans, filters, slots, usedSlots := r.captures, r.spareSpans, r.filters, r.slots, r.usedSlots
	fields, trailer, arena, values := r.Out.Header, r.Out.Trailer, r.own.Arena, r.own.values
	*r = Request{}
	r.In, r.captures, r.spareSpans, r.filters = in[:0], captures[:0], spareSpans, filters[:0]
	r.slots, r.usedSlots, r.Out.Header, r.Out.Trailer = slots, usedSlots[:0], fields[:0], trailer[:0]
	r.own.Arena, r.own.values = arena, values
	w.requests.Put(r)
}

const typicalFields = 128

func (r *Request) releaseShared() {
	r.Outbox.release()
	r.Body.release(r.Worker.Loop)
	if r.valuesUsed {
		clear(r.values)
	}
	r.Arena.Reset()
	r.config.release(r.Worker)
}

// Delay parks the request until the deadline and returns then, unless the client leaves first.
func (r *Request) Delay(deadline loop.Instant, then Result) Result {
	for r.Cancelled() == nil {
		if !r.Task.Park(deadline) {
			return then
		}
	}
	return StatusClientClosed
}
