package front

import (
	"time"

	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/shared/block"
)

// A conn is a client that speaks HTTP. Only while it is served does it have a
// task, and only with unread input a buffer.
type conn struct {
	engine.Client

	// stream is the HTTP/1 request in progress.
	stream *http1Stream
	http2  *http2Conn
	in     loop.Buffer
	// since is when the request began to arrive, or when lingering must end.
	since loop.Instant
	// lingerTimeout is copied so that the connection does not keep a configuration alive.
	lingerTimeout time.Duration
	// scanned is how much of in is known to hold no whole head, or a whole head's length, negated.
	scanned   int32
	admission block.Admission
	pipelined bool
	nagle     bool
}

// service returns what the current configuration serves where the client connected.
func (c *conn) service() *service { return c.Service().(*service) }

// OnAccept implements [engine.Owner].
func (c *conn) OnAccept() {
	c.Timer.Init(c.Loop, (*connTimeout)(c))
	c.awaitHead()
}

func (c *conn) awaitHead() { c.Timer.Set(c.Loop.After(c.service().Default.Core.HeaderTimeout)) }

// OnEvent moves the connection on when its socket is ready.
func (c *conn) OnEvent() {
	switch c.State() {
	case engine.Silent, engine.Idle, engine.Reading:
		if !c.admission.Granted() {
			c.greet()
		} else {
			c.serveIfReady()
		}
	case engine.Serving:
		if c.stream != nil {
			c.stream.onEvent()
		}
	case engine.Lingering:
		c.dropInput()
	}
}

func (c *conn) serveIfReady() {
	if ready := c.readHead(); ready {
		c.Loop.Go(c)
	}
}

// greet starts the address's greeters at the first byte.
func (c *conn) greet() {
	switch address := c.service().Listen; {
	case !address.HasGreeters():
		c.admission = address.Admit(address.Default)
		c.serveIfReady()
	case c.Readable():
		deadline := c.Timer.Due()
		c.Timer.Set(loop.Never)
		address.Greet(&c.Client, c, deadline)
	}
}

// OnGreeted implements [block.Greeted].
func (c *conn) OnGreeted(admission block.Admission) {
	c.admission = admission
	if !c.isAdmitted() { // there was a reload meanwhile
		c.end()
		return
	}
	c.awaitHead()
	c.serveIfReady()
}

// firstServer returns the server that answers until a request names its host: the default,
// or the one that TLS chose. It returns nil if a reload has left the client no right to be here.
func (c *conn) firstServer(service *service) *httpd.Server {
	server := service.Listen.Readmit(&c.Client, &c.admission)
	if server == nil {
		return nil
	}
	return service.Server(server)
}

func (c *conn) isAdmitted() bool {
	return c.admission.IsCurrent(&c.Client) || c.firstServer(c.service()) != nil
}

// connTimeout is a conn as the handler of its timer.
type connTimeout conn

func (t *connTimeout) OnEvent() {
	c := (*conn)(t)
	if waited := c.State(); c.BeginsWork && c.Readable() {
		// Its request has come in time, and has been waiting for the loop.
		c.OnEvent()
		if c.State() != waited {
			return
		}
	}
	switch c.State() {
	case engine.Reading:
		c.abandonHead(httpd.StatusRequestTimeout)
	case engine.Silent:
		c.Logf(logging.Info, "client timed out (110: Connection timed out) while waiting for request")
		c.end()
	case engine.Idle:
		if c.ListenerClosed() {
			// A request that has just arrived would be answered with a reset.
			c.Poll()
			c.serveIfReady()
		}
		if c.State() == engine.Idle {
			c.end()
		}
	case engine.Lingering:
		c.end()
	}
}

// OnAbort implements [engine.Owner].
func (c *conn) OnAbort() {
	switch {
	case c.http2 != nil:
		c.http2.abort()
	case c.State() == engine.Serving:
		c.Close()
		c.OnEvent()
	default:
		c.end()
	}
}

// OnReload implements [engine.Owner]. An HTTP/2 connection has settings of the old configuration, so it gets a GOAWAY.
// Another is closed if the new one would refuse it: now if it is idle, or else before its next request.
func (c *conn) OnReload() {
	switch {
	case c.http2 != nil:
		c.http2.leave()
	case c.State() <= engine.Idle && c.admission.Granted() && !c.isAdmitted():
		c.end()
	}
}

// end closes the connection, which must have no request.
func (c *conn) end() {
	c.in.Release(c.Loop)
	c.End()
}

// linger closes without destroying the response: closing a socket with unread
// input sends a reset, which makes the client drop what it has not read yet.
func (c *conn) linger(core *httpd.Core) {
	c.in.Release(c.Loop)
	if err := c.CloseWrite(); err != nil {
		c.end()
		return
	}
	c.Enter(engine.Lingering)
	c.since = c.Loop.After(core.LingeringTime)
	c.lingerTimeout = core.LingeringTimeout
	c.dropInput()
}

func (c *conn) dropInput() {
	const readsPerTurn = 64
	l := c.Loop
	var scratch loop.Buffer
	defer scratch.Release(l)
	c.Timer.Set(min(c.since, l.After(c.lingerTimeout)))
	for range readsPerTurn {
		_, err := c.ReadSocket(scratch.Room(l, 32<<10))
		if err == loop.ErrAgain {
			return
		}
		if err != nil {
			c.end()
			return
		}
	}
	l.Post(c.OnEvent)
}
