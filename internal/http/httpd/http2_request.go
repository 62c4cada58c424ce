package httpd

import (
	"errors"
	"io"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/mux"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/http2"
)

// statusMisdirected answers a request for a server that the connection cannot reach.
const statusMisdirected = 421

// An http2Stream is the [Stream] of an HTTP/2 request, its [Sink], and the job that serves it.
type http2Stream struct {
	mux.Stream
	conn *http2Conn
	r    *Request
	// fields is the decoded header, whose strings are in arena until the request takes that over.
	fields   header.List
	arena    loop.Arena
	headSize int
	began    loop.Instant
	bodiless bool

	// head is the response's header block until it is sent.
	head []byte
	// unsent is how much of the body was written but not yet framed; last, that no more follows.
	unsent int64
	last   bool
}

func (w *Worker) takeStream() *http2Stream {
	s := w.streams.Take()
	if s == nil {
		s = new(http2Stream)
		s.arena.Init(w.Loop)
		w.ExpectSurplus()
	}
	return s
}

func (w *Worker) putStream(s *http2Stream) {
	s.arena.Reset()
	fields, arena := s.fields[:0], s.arena
	if cap(fields) > typicalFields {
		fields = nil
	}
	*s = http2Stream{fields: fields, arena: arena}
	w.streams.Put(s)
}

// OnEvent passes on what happens to the stream.
func (s *http2Stream) OnEvent() {
	if s.r != nil {
		s.r.Outbox.OnEvent()
	}
}

// Run serves the request, which makes a stream a [loop.Job].
func (s *http2Stream) Run(t *loop.Task) {
	defer s.release()
	if s.Err() != nil {
		return // it was reset in the same breath
	}
	r := s.conn.c.NewRequest(t, s.began)
	loop.Uses(t, s)
	s.r, r.Arena, s.arena = r, s.arena, r.Arena
	r.Attach(s, s)
	r.Version, r.Protocol, r.Received = http1.Version2, "HTTP/2.0", int64(s.headSize)
	r.Serve(s.parseHead())
	_ = r.Outbox.Drain() // a failure leaves the stream without its end
	if v, ok := s.Err().(*http2.Violation); ok && s.conn.Err() == nil {
		r.Logf(logging.Info, "client sent %v", v)
	}
	r.Received += s.Received
	r.Log()
}

func (s *http2Stream) release() {
	code, w := http2.InternalError, s.conn.c.Worker
	if s.SentEnd() {
		code = http2.NoError // the rest of the body is not wanted
	} else if s.r != nil && s.r.timedOut && s.r.Out.Status != StatusClose {
		code = http2.ProtocolError
	}
	s.Close(code)
	if r := s.r; r != nil {
		defer r.Release()
	}
	w.putStream(s)
}

// pseudoFields are a request's pseudo-headers.
type pseudoFields struct{ method, scheme, path, authority *header.Field }

func (p *pseudoFields) place(name string) **header.Field {
	switch name {
	case ":method":
		return &p.method
	case ":scheme":
		return &p.scheme
	case ":path":
		return &p.path
	case ":authority":
		return &p.authority
	}
	return nil
}

// parseHead fills in the request. It returns Next, or the status that refuses it.
func (s *http2Stream) parseHead() Result {
	r, fields := s.r, s.fields
	var pseudo pseudoFields
	for ; len(fields) > 0 && http2.IsPseudo(&fields[0]); fields = fields[1:] {
		place := pseudo.place(fields[0].Name)
		if place == nil || *place != nil {
			return r.Refuse(StatusBadRequest, `client sent unknown or duplicate pseudo-header "%s"`, fields[0].Name)
		}
		*place = &fields[0]
	}
	res := r.takePseudoFields(&pseudo)
	if res == Next {
		res = r.takeHTTP2Fields(fields, pseudo.authority)
	}
	switch {
	case res != Next:
		return res
	case len(s.fields) == s.conn.limits.Count:
		return r.Refuse(StatusHeaderTooLarge, "client sent too many header lines")
	case !r.Has(header.Host):
		return r.Refuse(StatusBadRequest, `client sent neither ":authority" nor "Host" header`)
	}
	switch res = r.EndHead(!s.bodiless); {
	case res != Next:
		return res
	case s.bodiless && r.Body.Declared > 0:
		r.Body.state = bodyDiscarded
		return r.Refuse(StatusBadRequest, "client prematurely closed stream")
	case !r.address.OffersHTTP2(r.Server):
		return r.Refuse(statusMisdirected, "client attempted to request the server name for which the negotiated protocol is disabled")
	}
	return Next
}

func (r *Request) takePseudoFields(p *pseudoFields) Result {
	if p.method == nil || p.method.Value == "" || http1.MethodLength(p.method.Value) < len(p.method.Value) {
		return r.Refuse(StatusBadRequest, "client sent no valid :method header")
	}
	switch r.Method = p.method.Value; {
	case r.Method == "CONNECT":
		return r.Refuse(StatusNotAllowed, "client sent CONNECT method")
	case p.scheme == nil || !http1.ValidScheme(p.scheme.Value):
		return r.Refuse(StatusBadRequest, "client sent no valid :scheme header")
	case p.path == nil || !http2.ValidPath(p.path.Value):
		return r.Refuse(StatusBadRequest, "client sent no valid :path header")
	}
	r.Line = r.Arena.Join(r.Method, " ", p.path.Value, " HTTP/2.0")
	r.HeadSize = len(r.Line)
	if res := r.SetTarget(p.path.Value); res != Next || p.authority == nil {
		return res
	}
	return r.SetAuthority(p.authority.Value)
}

// takeHTTP2Fields refuses whatever an HTTP/1 backend could read in another way.
func (r *Request) takeHTTP2Fields(fields header.List, authority *header.Field) Result {
	cookieSize := 0
	for i := range fields {
		f := &fields[i]
		odd, ok := http2.CheckField(f)
		f.Value = http2.TrimValue(f.Value)
		r.HeadSize += len(f.Name) + len(f.Value) + len(": \r\n")
		switch {
		case !ok:
			return r.Refuse(StatusBadRequest, `client sent invalid header: %.64q`, f.Name)
		case http2.ConnectionSpecific.Has(f.ID), f.ID == header.TE && !header.EqualFold(f.Value, "trailers"):
			return r.Refuse(StatusBadRequest, `client sent "%s" header, which HTTP/2 forbids`, f.Name)
		case f.ID == header.Cookie:
			cookieSize += len(f.Value) + len("; ")
		case f.ID == header.Host && authority != nil && f.Value != authority.Value:
			return r.Refuse(StatusBadRequest, `client sent ":authority" and "Host" headers with different values`)
		default:
			if res := r.AddField(*f, odd); res != Next {
				return res
			}
		}
	}
	if cookieSize > 0 {
		if res := r.AddField(r.joinCookies(fields, cookieSize), 0); res != Next {
			return res
		}
	}
	if authority != nil && !r.Has(header.Host) {
		r.In, r.present = append(r.In, header.Field{Name: "host", Value: authority.Value, ID: header.Host}), r.present|1<<header.Host
	}
	return Next
}

// joinCookies undoes the splitting of Cookie that HTTP/2 allows.
func (r *Request) joinCookies(fields header.List, size int) header.Field {
	cookie := r.Arena.Begin(size)
	for i := range fields {
		if fields[i].ID == header.Cookie {
			cookie = append(append(cookie, fields[i].Value...), "; "...)
		}
	}
	return header.Field{Name: "cookie", Value: r.Arena.End(cookie[:size-len("; ")]), ID: header.Cookie}
}

var errBodyLength = errors.New(`client sent a body that differs in length from its "Content-Length" header`)

// TryReadBody implements [Stream].
func (s *http2Stream) TryReadBody(p []byte) (int, error) {
	body := &s.r.Body
	switch declared := body.Declared; {
	case s.Err() != nil:
		return 0, io.ErrUnexpectedEOF
	case declared >= 0 && (s.Received > declared || s.GotEnd() && s.Received < declared):
		return 0, errBodyLength
	case body.state == bodyDiscarded:
		return 0, io.EOF // the stream is reset once it is answered
	case declared >= 0 && declared <= s.conn.StreamWindow && s.conn.StreamWindow >= http2.DefaultWindow:
	case body.storing:
		s.Widen(uploadWindow)
	default:
		s.Widen(min(max(s.r.Core().BodyBufferSize, readSize), uploadWindow))
	}
	return s.TryRead(p)
}

// CancelStream tells an HTTP/2 client that its request is cancelled, and returns false for any other.
func (r *Request) CancelStream() bool {
	s, ok := r.stream.(*http2Stream)
	if ok = ok && r.Parent == nil; ok {
		s.Cancel()
	}
	return ok
}

// Cancelled implements [Stream].
func (s *http2Stream) Cancelled() error {
	if s.Err() != nil {
		return ErrClientGone
	}
	return nil
}
