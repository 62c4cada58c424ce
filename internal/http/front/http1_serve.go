package front

import (
	"strings"
	"time"

	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An http1Stream is the [httpd.Stream] of an HTTP/1 request.
type http1Stream struct {
	r    *httpd.Request
	conn *conn
	// tunnel gets the connection's events once it has stopped being HTTP.
	tunnel    loop.Handler
	dechunker http1.Dechunker
	left      int64 // of a body with a length
	chunkedIn bool
	// sound tells that the request's framing is understood, so that the next one can be found.
	sound     bool
	keepAlive bool
	pipelined bool
	framing   framing
	// halfClosed tells that the client had stopped sending before the request began, as `nc` does.
	halfClosed bool
}

// A framing is how the client finds the end of a response.
type framing uint8

const (
	counted framing = iota // by its length, or it has no body
	chunked
	untilClose
)

var http1Streams = httpd.NewSlot[http1Stream]()

// Reset implements [session.State].
func (s *http1Stream) Reset() { *s = http1Stream{} }

func (c *conn) newHTTP1Stream(t *loop.Task) *http1Stream {
	service := c.service()
	r := service.NewRequest(&c.Client, t, c.since)
	if service.Listen.HasGreeters() { // which may have chosen another than the default
		if server := c.firstServer(service); server != nil {
			r.UseServer(server)
		}
	}
	loop.Uses(t, c)
	s := http1Streams.Get(r)
	s.r = r
	s.conn = c
	s.halfClosed = c.HungUp() && (c.pipelined || !c.gaveUp())
	s.pipelined = c.pipelined
	r.Attach(s, &c.Conn)
	return s
}

// gaveUp tells a client that stopped sending because its request had to wait, in the kernel's
// queue or the loop's. One that only has no more to say, as `nc`, stops with its last byte.
func (c *conn) gaveUp() bool {
	const promptly, longAgo = 50 * time.Millisecond, 2 * time.Second
	sentRequest, stopped := loop.Silence(c.FD())
	return sentRequest-stopped > promptly || stopped > longAgo
}

// Run serves the requests that have arrived, which makes a conn a [loop.Job].
func (c *conn) Run(t *loop.Task) {
	if !c.isAdmitted() {
		c.end()
		return
	}
	if c.Requests == 0 && c.wantsHTTP2() {
		c.startHTTP2(c.firstServer(c.service()))
		return
	}
	returned := false // saves the call of recover
	defer func() {
		if returned {
			return
		}
		if cause := recover(); cause != nil {
			c.Loop.Report(loop.Panic(cause))
			c.Reset()
			defer c.end()
			c.releaseRequest()
		}
	}()
	c.serveRequests(t)
	returned = true
}

func (c *conn) serveRequests(t *loop.Task) {
	for {
		s := c.newHTTP1Stream(t)
		c.stream = s
		s.r.Serve(s.parseHead(c.takeHead(s.r)))
		if s.tunnel != nil {
			s.r.Task = nil
			s.tunnel.OnEvent()
			return
		}
		if nextReady := c.finish(s); !nextReady {
			return
		}
		t.Spend(16 << 10)
		if !c.isAdmitted() {
			c.end()
			return
		}
	}
}

func (c *conn) releaseRequest() {
	if s := c.stream; s != nil {
		c.stream = nil
		s.r.Release()
	}
}

// finish ends a request, and tells whether the next one is ready.
func (c *conn) finish(s *http1Stream) bool {
	r, core := s.r, s.r.Core()
	delivered := r.Outbox.Drain() == nil && r.Complete()
	keep := delivered && s.keepAlive && s.sound && (s.bodyRead() || !r.Body.Streaming() && s.skipBody())
	var quietLogs []logging.Sink
	if keep {
		r.Log()
	} else {
		quietLogs = r.LogBeforeClose(r.Log)
	}
	task, inputLeft := r.Task, !s.sound || !s.bodyRead() || s.pipelined
	if !delivered && s.framing == untilClose {
		c.Reset() // an orderly close would pass for the end of the body
	}
	s.resetIfTimedOut()
	c.releaseRequest()
	if quietLogs != nil {
		c.Shard.AwaitLogs(task, quietLogs)
	}
	mayHaveInput := inputLeft || c.in.Len() > 0 || c.Readable() && !c.HungUp()
	switch {
	case c.Closed():
	case keep && c.isAdmitted():
		return c.keepAlive(core)
	case delivered && (core.LingeringClose == httpd.LingerAlways || core.LingeringClose == httpd.LingerOn && mayHaveInput):
		c.linger(core)
		return false
	}
	c.end()
	return false
}

func (s *http1Stream) resetIfTimedOut() {
	if s.r.TimedOut() && s.r.Core().ResetTimedOut {
		s.conn.Reset()
	}
}

func (c *conn) keepAlive(core *httpd.Core) bool {
	l := c.Loop
	c.Enter(engine.Idle)
	c.pipelined = c.in.Len() > 0
	c.SparedUntil = l.After(core.KeepaliveMinTimeout)
	if c.ListenerClosed() {
		// The response promised to keep the connection, so a request may be on its way.
		c.Timer.Set(max(c.SparedUntil, l.After(c.Shard.Grace())))
	} else {
		c.Timer.Set(l.After(core.KeepaliveTimeout))
	}
	if c.nagle == core.TCPNoDelay {
		c.nagle = !core.TCPNoDelay
		c.SetNagle(c.nagle)
	}
	return c.readHead()
}

// Cancelled implements [httpd.Stream].
func (s *http1Stream) Cancelled() error {
	if c := s.conn; c.Broken() || c.HungUp() && !s.halfClosed {
		return session.ErrClientGone
	}
	return nil
}

// mayKeepAlive applies the keepalive_* directives to the response about to be sent.
func (s *http1Stream) mayKeepAlive() bool {
	r, c, core := s.r, s.conn, s.r.Core()
	if c.MustMakeWay() {
		return false
	}
	return s.keepAlive && s.sound && !r.ClosesAfter() && !c.ListenerClosed() && c.isAdmitted() &&
		core.KeepaliveTimeout > 0 && c.Requests < core.KeepaliveRequests &&
		r.Started-c.Opened <= core.KeepaliveTime && !browserMishandlesKeepAlive(r)
}

func browserMishandlesKeepAlive(r *httpd.Request) bool {
	disabled := r.Core().KeepaliveDisable
	if disabled&httpd.BrowserMSIE6 != 0 && r.Method == "POST" && r.IsMSIE6() {
		return true
	}
	if disabled&httpd.BrowserSafari == 0 {
		return false
	}
	agent := r.In.Get(header.UserAgent)
	return strings.Contains(agent, "Safari/") && strings.Contains(agent, "Mac OS X") &&
		!strings.Contains(agent, "Chrome/") && !strings.Contains(agent, "Gecko/")
}

// EndsConnection implements [httpd.SoleStream].
func (s *http1Stream) EndsConnection() bool { return !s.keepAlive }

// BeginTunnel implements [httpd.Tunneler].
func (s *http1Stream) BeginTunnel(h loop.Handler, early *loop.Buffer) *loop.Conn {
	s.tunnel = h
	*early = s.conn.in
	s.conn.in = loop.Buffer{}
	return &s.conn.Conn
}

// EndTunnel implements [httpd.Tunneler].
func (s *http1Stream) EndTunnel() {
	c := s.conn
	s.tunnel = nil
	c.stream = nil
	c.Loop.Go(loop.JobFunc(func(t *loop.Task) {
		defer c.end()
		c.Shard.AwaitLogs(t, logAndRelease(s.r, t))
	}))
}

func logAndRelease(r *httpd.Request, t *loop.Task) (quietLogs []logging.Sink) {
	defer r.Release()
	r.Task = t
	return r.LogBeforeClose(r.Log)
}

func (s *http1Stream) onEvent() {
	if s.tunnel != nil && s.r.Task == nil {
		s.tunnel.OnEvent()
	} else {
		s.r.Outbox.OnEvent()
	}
}
