package httpd

import (
	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// Shared is what a request and its subrequests have in common, beyond their [session.Common].
type Shared struct {
	Main   *Request
	Body   Body
	Outbox Outbox
	// Received counts the request's bytes, and HeadSize those of its header.
	Received int64
	HeadSize int

	address *Address
	stream  Stream
	ending  ending
}

// An ending is what a request asks of its connection afterwards. Each implies the one before.
type ending uint8

const (
	keepConnection ending = iota
	closeConnection
	timedOut
)

// progress is how far a response has come.
type progress uint8

const (
	responsePending progress = iota
	responseBegun
	responseComplete
)

// A Request is one request and its response. It belongs to one loop, and is
// reused: nothing may refer to it, or to its strings, once it is released.
type Request struct {
	session.Session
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
	Route
	Out Response
	// HeaderOnly tells that the response has no body, as for HEAD.
	HeaderOnly bool
	// LogContext adds to the request's error log lines.
	LogContext LogContext

	present  header.Mask
	filters  []BodyFilter
	writer   BodyWriter
	toParent parentWriter
	errors   errorState
	resumeAt Phase
	depth    int
	progress progress
	tally    requestTally
	// spareIn is the memory of In, while a subrequest shares its parent's.
	spareIn header.List

	// home is that of the loop which reuses the request.
	home *perLoop
	// own is what a main request's two pointers point to.
	own struct {
		common session.Common
		shared Shared
	}
}

// A Route is how a request came to its location.
type Route struct {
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

	redirects uint8
}

// perLoop is what each loop keeps of requests.
type perLoop struct {
	counts Counts
	spares loop.Spares[Request]
	// bodyBatches counts the uploads that hold a large buffer for a write to the disk.
	bodyBatches int
	spills      spillTurns
}

// Counts are one loop's requests.
type Counts struct {
	Requests int64
	// Responses counts by the first digit of the status.
	Responses [10]int64
}

func (p *perLoop) Trim() bool { return p.spares.Trim(nil) }

var perLoops = engine.NewLocal(func() *perLoop { return new(perLoop) })

// perLoopOn is perLoops.On by a shorter way.
func (c *compiled) perLoopOn(s *engine.Shard) *perLoop {
	if c.perLoops[s.ID] == nil {
		c.perLoops[s.ID] = perLoops.On(s)
	}
	return c.perLoops[s.ID]
}

// CountsOn returns a loop's counts. Other loops read them through [engine.Runtime.Visit].
func CountsOn(s *engine.Shard) *Counts { return &perLoops.On(s).counts }

func takeRequest(s *engine.Shard, home *perLoop) *Request {
	r := home.spares.Take()
	if r == nil {
		r = new(Request)
		s.ExpectSurplus()
	}
	r.home = home
	r.Out.Length = -1
	r.LocationValid = true
	return r
}

// NewRequest begins a client's request. The front end then calls Attach,
// SetTarget, SetAuthority, AddField, EndHead, Serve, Log and Release.
func (a *Address) NewRequest(c *engine.Client, t *loop.Task, started loop.Instant) *Request {
	c.Requests++
	r := a.newRequest(c, t, started)
	r.home.counts.Requests++
	return r
}

func (a *Address) newRequest(c *engine.Client, t *loop.Task, started loop.Instant) *Request {
	r := takeRequest(c.Shard, a.compiled.perLoopOn(c.Shard))
	loop.Uses(t, r)
	loop.UsesAll(t, r.In)
	loop.UsesAll(t, r.Out.Header)
	r.own.common.Begin(a.compiled.variables, c, t, started)
	r.Open(r, &r.own.common)
	r.Shared = &r.own.shared
	r.Main = r
	r.address = a
	r.Body.Declared = -1
	r.Version = http1.Version10
	r.UseServer(a.Default)
	return r
}

// RequestOf returns the request that a session belongs to, or nil, as for a TLS handshake.
func RequestOf(s *session.Session) *Request {
	r, _ := s.Owner.(*Request)
	return r
}

// Attach ties a new request to its stream, and its outbox to a sink.
func (r *Request) Attach(stream Stream, sink Sink) {
	if r.Task != nil {
		r.Task.Client = r
	}
	r.stream = stream
	r.Outbox.r = r
	r.Outbox.sink = sink
	r.Outbox.timer.Init(r.Loop, &r.Outbox)
}

// UseServer puts the request at the start of a server.
func (r *Request) UseServer(s *Server) {
	r.Server = s
	r.Loc = &s.Location
}

// Core returns the core settings of the current location.
func (r *Request) Core() *Core { return r.Loc.Core }

// Address returns the listening address that the request came to.
func (r *Request) Address() *Address { return r.address }

// Has tells whether the client sent a field, faster than searching In.
func (r *Request) Has(id header.ID) bool { return r.present.Has(id) }

// RequestFields serves [session.Session.Fields].
func (r *Request) RequestFields() header.List { return r.In }

// ServerName implements [session.Owner].
func (r *Request) ServerName() string { return r.Server.Name() }

// WarnsOfUninitialized implements [session.Owner].
func (r *Request) WarnsOfUninitialized() bool { return r.Core().WarnUninitialized }

// Scheme returns "http" or "https".
func (r *Request) Scheme() string { return scheme(&r.Session) }

func scheme(s *session.Session) string {
	if s.Client.Secure() {
		return "https"
	}
	return "http"
}

// Cancelled returns an error if nobody waits for the response.
func (r *Request) Cancelled() error {
	if r.Outbox.err != nil {
		return session.ErrClientGone
	}
	return r.stream.Cancelled()
}

// Complete tells whether the whole response has been written.
func (r *Request) Complete() bool { return r.progress == responseComplete }

// CloseAfter makes this the connection's last request.
func (r *Request) CloseAfter() { r.ending = max(r.ending, closeConnection) }

// ClosesAfter tells that this is the connection's last request.
func (r *Request) ClosesAfter() bool { return r.ending >= closeConnection }

// TimeOut makes this the connection's last request, and applies reset_timedout_connection to it.
func (r *Request) TimeOut() { r.ending = timedOut }

// TimedOut tells that TimeOut was called.
func (r *Request) TimedOut() bool { return r.ending == timedOut }

// TypicalFields is the most fields for which a reused list keeps room.
const TypicalFields = 128

// Release ends the request's life.
func (r *Request) Release() {
	l, home, in := r.Loop, r.home, r.In
	r.endWait()
	r.Close() // the session
	if r.Parent == nil {
		if t := r.own.common.Task; t != nil {
			t.Client = nil
		}
		r.Outbox.release(l)
		r.Body.release(l)
		r.own.common.End()
	}
	if r.Parent != nil {
		in = r.spareIn
	} else if cap(in) > TypicalFields {
		in = nil
	}
	clear(r.filters)
	// Everything is cleared, apart from the memory that the next request can use.
	kept, common, filters, fields, trailer := r.Session, r.own.common, r.filters, r.Out.Header, r.Out.Trailer
	*r = Request{}
	r.Session = kept
	r.own.common = common
	r.In = in[:0]
	r.filters = filters[:0]
	r.Out.Header = fields[:0]
	r.Out.Trailer = trailer[:0]
	home.spares.Put(r)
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
