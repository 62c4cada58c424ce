package httpd

import (
	"io"
	"strings"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An http1Stream is the [Stream] of an HTTP/1 request.
type http1Stream struct {
	r         *Request
	dechunker http1.Dechunker
	left      int64 // of a body with a length
	chunkedIn bool
	// sound tells that the request's framing is understood, so that the next one can be found.
	sound      bool
	keepAlive  bool
	chunkedOut bool
	// unframed tells that only closing ends the response.
	unframed bool
	// halfClosed tells that the client had stopped sending before the request began, as `nc` does.
	halfClosed bool
}

func (c *Conn) newHTTP1Request(t *loop.Task) *Request {
	r := c.NewRequest(t, c.since)
	r.http1.r, r.http1.halfClosed, r.Pipelined = r, c.HungUp(), c.pipelined
	r.Attach(&r.http1, &c.Conn)
	return r
}

// Run serves the requests that have arrived, which makes a Conn a [loop.Job].
func (c *Conn) Run(t *loop.Task) {
	if c.Requests == 0 && c.wantsHTTP2() {
		c.startHTTP2()
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			c.Worker.Report(loop.Panic(cause))
			c.Reset()
			defer c.end()
			c.releaseRequest()
		}
	}()
	for {
		r := c.newHTTP1Request(t)
		c.request = r
		r.Serve(r.parseHead(c.takeHead(r)))
		if r.hijacker != nil {
			r.Task = nil
			r.hijacker.OnEvent()
			return
		}
		if !c.finish(r) {
			return
		}
		t.Spend(16 << 10)
	}
}

func (c *Conn) releaseRequest() {
	if r := c.request; r != nil {
		c.request = nil
		r.Release()
	}
}

// finish ends a request, and tells whether the next one is ready.
func (c *Conn) finish(r *Request) bool {
	s, core := &r.http1, r.Core()
	delivered := r.Outbox.Drain() == nil && r.Complete()
	keep := delivered && s.keepAlive && s.sound && (s.bodyRead() || r.Body.state != bodyStreaming && s.skipBody())
	if !keep {
		r.settleLogs = true
	}
	r.Log()
	task, logs, inputLeft := r.Task, r.quietLogs, !s.sound || !s.bodyRead() || r.Pipelined
	if !delivered && s.unframed {
		c.Reset() // an orderly close would pass for the end of the body
	}
	r.resetIfTimedOut()
	c.releaseRequest()
	c.Worker.settle(task, logs)
	mayHaveInput := inputLeft || c.in.Len() > 0 || c.Readable() && !c.HungUp()
	switch {
	case c.Closed():
	case keep:
		return c.keepAlive(core)
	case delivered && (core.LingeringClose == lingerAlways || core.LingeringClose == lingerOn && mayHaveInput):
		c.linger(core)
		return false
	}
	c.end()
	return false
}

func (r *Request) resetIfTimedOut() {
	if r.timedOut && r.Core().ResetTimedOut {
		r.Conn.Reset()
	}
}

func (c *Conn) keepAlive(core *Core) bool {
	l := c.Worker.Loop
	c.enter(idle)
	c.pipelined, c.sparedUntil = c.in.Len() > 0, l.After(core.KeepaliveMinTimeout)
	if c.acceptor.Closed() {
		// The response promised to keep the connection, so a request may be on its way.
		c.timer.Set(max(c.sparedUntil, l.After(c.Worker.grace)))
	} else {
		c.timer.Set(l.After(core.KeepaliveTimeout))
	}
	if c.nagle == core.TCPNoDelay {
		c.nagle = !core.TCPNoDelay
		c.SetNagle(c.nagle)
	}
	return c.readHead()
}

// skipBody reads past a body that nobody wanted, to reach the next request.
func (s *http1Stream) skipBody() bool {
	r, l := s.r, s.r.Worker.Loop
	limit := l.After(r.Core().LingeringTime)
	for deadline := l.After(r.Core().LingeringTimeout); ; {
		n, err := r.dropBody()
		if err != loop.ErrAgain {
			return err == io.EOF
		}
		if n > 0 {
			deadline = l.After(r.Core().LingeringTimeout)
		}
		if !r.Task.Park(min(deadline, limit)) {
			return false
		}
	}
}

// Cancelled implements [Stream].
func (s *http1Stream) Cancelled() error {
	if c := s.r.Conn; c.Broken() || c.HungUp() && !s.halfClosed {
		return ErrClientGone
	}
	return nil
}

// mayKeepAlive applies the keepalive_* directives to the response about to be sent.
func (r *Request) mayKeepAlive() bool {
	c, core := r.Conn, r.Core()
	return r.http1.keepAlive && r.http1.sound && !r.closeAfter && !c.acceptor.Closed() &&
		core.KeepaliveTimeout > 0 && c.Requests < core.KeepaliveRequests &&
		r.Started-c.Opened <= core.KeepaliveTime && !r.browserMishandlesKeepAlive()
}

func (r *Request) browserMishandlesKeepAlive() bool {
	disabled := r.Core().KeepaliveDisable
	if disabled&browserMSIE6 != 0 && r.Method == "POST" && r.IsMSIE6() {
		return true
	}
	if disabled&browserSafari == 0 {
		return false
	}
	agent := r.In.Get(header.UserAgent)
	return strings.Contains(agent, "Safari/") && strings.Contains(agent, "Mac OS X") &&
		!strings.Contains(agent, "Chrome/") && !strings.Contains(agent, "Gecko/")
}

// IsMSIE6 tells Internet Explorer 4 to 6, before Windows XP's second service pack.
func (r *Request) IsMSIE6() bool {
	agent := r.In.Get(header.UserAgent)
	_, version, _ := strings.Cut(agent, "MSIE ")
	return len(version) > 2 && version[1] == '.' && !strings.Contains(agent, "Opera") &&
		(version[0] == '4' || version[0] == '5' || version[0] == '6' && !strings.Contains(version, "SV1"))
}

// CanHijack tells whether the request has a connection to itself.
func (r *Request) CanHijack() bool { return r.Parent == nil && r.stream == Stream(&r.http1) }

// Hijack gives the connection's events to h once the handler has returned Done,
// and frees the task. The response's header must have been sent and drained. It
// moves what the client has already sent to early. h calls EndHijack when it is done.
func (r *Request) Hijack(h loop.Handler, early *loop.Buffer) {
	r.hijacker, r.ended = h, true
	*early, r.Conn.in = r.Conn.in, loop.Buffer{}
}

// EndHijack logs the request, with the bytes that went each way, and closes its connection.
func (r *Request) EndHijack(sent, received int64) {
	c := r.Conn
	r.Outbox.sent += sent
	r.Received += received
	r.hijacker, c.request = nil, nil
	c.Worker.Go(loop.JobFunc(func(t *loop.Task) {
		defer c.end()
		c.Worker.settle(t, r.logAndRelease(t))
	}))
}

func (r *Request) logAndRelease(t *loop.Task) (quietLogs []logging.Sink) {
	defer r.Release()
	r.Task, r.settleLogs = t, true
	r.Log()
	return r.quietLogs
}

func (r *Request) onClientEvent() {
	if r.hijacker != nil && r.Task == nil {
		r.hijacker.OnEvent()
	} else {
		r.Outbox.OnEvent()
	}
}
