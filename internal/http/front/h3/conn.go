package h3

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"

	"github.com/quic-go/quic-go"

	"warmline/internal/engine"
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/shared/block"
	"warmline/internal/wire/http2"
	"warmline/internal/wire/http3"
)

// streamError is the reason that goes with every violation's code, as from nginx.
const streamError = "stream error"

// A conn is a client that speaks HTTP/3. It follows its listener from one configuration to the next.
type conn struct {
	engine.Client
	// Goroutines may use these four fields, and no others.
	home         *loop.Loop
	greeted      chan struct{}
	endHandshake func()
	outerHello   *tls.ClientHelloInfo

	question *question
	// quic is nil until the handshake has succeeded.
	quic      *quic.Conn
	admission block.Admission
	limits    http2.Limits
	decoder   http3.Decoder
	side      sideStreams
	streams   []*stream
	// next is the ID of the request that will come next.
	next quic.StreamID
	departure
	// failure is why the connection carries nothing more.
	failure error
}

// service returns what the current configuration serves where the client connected.
func (c *conn) service() *service { return c.Service().(*service) }

// firstServer returns the server that TLS chose, or nil if a reload has left the client no right to be here.
func (c *conn) firstServer() *httpd.Server {
	service := c.service()
	if server := service.Listen.Readmit(&c.Client, &c.admission); server != nil {
		return service.Server(server)
	}
	return nil
}

// OnAccept implements [engine.Owner].
func (c *conn) OnAccept() {
	c.OpenWithoutSocket(c.Loop, nil)
	c.OnClose(c.onEnd)
	c.firstRefused = never
	c.Timer.Init(c.Loop, c)
	c.Timer.Set(c.Loop.After(c.service().Default.Core.HeaderTimeout))
}

// run is the connection's goroutine, from the client's hello on.
func (c *conn) run(transport *quic.Conn, streams int) {
	control, feedback, err := openSideStreams(transport, streams)
	if err != nil {
		_ = transport.CloseWithError(quic.ApplicationErrorCode(http3.StreamCreationError), streamError) // it cannot fail
		return
	}
	if !await(transport, transport.HandshakeComplete()) {
		return
	}
	c.endHandshake()
	c.home.Post(func() {
		c.side.control.init(c.Loop, control, nil)
		c.side.feedback.init(c.Loop, feedback, nil)
		c.onEstablished(transport)
	})
	if await(transport, c.greeted) {
		go c.acceptSideStreams(transport)
		c.acceptRequests(transport)
	}
}

// await returns false if the connection ends first.
func await(transport *quic.Conn, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-transport.Context().Done():
		return false
	}
}

func (c *conn) acceptRequests(transport *quic.Conn) {
	for {
		accepted, err := transport.AcceptStream(context.Background())
		if err != nil {
			return
		}
		s := &stream{conn: c, quic: accepted, remote: addrOf(transport.RemoteAddr())}
		s.in.init(c.home, accepted, s)
		s.in.readAtOnce()
		c.home.Post(s.onArrival)
	}
}

func (c *conn) onEstablished(transport *quic.Conn) {
	c.quic = transport
	if c.State() == engine.Greeting && !c.Closed() {
		c.Handler.OnEvent()
	} else {
		c.close(http3.NoError, "")
	}
}

// OnGreeted implements [block.Greeted].
func (c *conn) OnGreeted(admission block.Admission) {
	c.admission = admission
	server := c.firstServer()
	if server == nil || c.failure != nil || c.NegotiatedProtocol() != protocol {
		c.End()
		return
	}
	c.limits = mux.Limits(server.Core, c.service().mostFields)
	close(c.greeted)
	c.Timer.Set(c.Loop.After(server.Core.HeaderTimeout))
	c.OnReload() // the listener may have closed meanwhile
}

// add tells whether a new request is to be served.
func (c *conn) add(s *stream) bool {
	const idStep = 4
	id := s.quic.StreamID()
	if c.failure != nil {
		return false
	}
	server := c.firstServer()
	if server == nil {
		c.goAway(id)
	}
	if id >= c.firstRefused {
		c.refuse(s)
		return false
	}
	c.next = id + idStep
	c.Remote = s.remote // a client may move
	c.streams = append(c.streams, s)
	c.BeginWork()
	c.Enter(engine.Serving)
	c.Timer.Set(loop.Never)
	if core, now := server.Core, c.Loop.Now(); core.KeepaliveTimeout == 0 || int(c.next/idStep) >= core.KeepaliveRequests ||
		now-c.Opened > core.KeepaliveTime || c.lastCall != loop.Never && now > c.lastCall {
		c.goAway(c.next)
	}
	s.headDeadline = c.Loop.After(server.Core.HeaderTimeout)
	return true
}

// refuse resets a request that the client may send again elsewhere. Its place is not
// given back, so a client that goes on regardless runs out of streams.
func (c *conn) refuse(s *stream) {
	s.quic.CancelRead(quic.StreamErrorCode(http3.RequestRejected))
	s.quic.CancelWrite(quic.StreamErrorCode(http3.RequestRejected))
	c.sendFeedback(c.decoder.AppendAbandoned(c.side.scratch[:0], int64(s.quic.StreamID())))
}

func (c *conn) remove(s *stream) {
	i := slices.Index(c.streams, s)
	c.streams = slices.Delete(c.streams, i, i+1)
	switch {
	case len(c.streams) > 0:
	case c.failure != nil:
		c.End()
	default:
		c.rest()
	}
}

func (c *conn) wakeStreams() {
	for _, s := range c.streams {
		s.OnEvent() // a stream is removed only by a task, so not meanwhile
	}
}

// OnAbort implements [engine.Owner].
func (c *conn) OnAbort() {
	c.Close()
	c.close(http3.NoError, "")
}

// reject closes the connection for what the client has sent.
func (c *conn) reject(err error) {
	code := http3.GeneralProtocolError
	if v, ok := err.(*http3.Violation); ok {
		code = v.Code
	}
	if c.failure == nil {
		c.Logf(logging.Info, "client sent %v while processing HTTP/3 connection", err)
	}
	c.close(code, streamError)
}

// close ends the connection now, and with it whatever has not reached the client.
func (c *conn) close(code http3.Code, reason string) {
	c.closeTransport(code, reason)
	c.fail(io.ErrClosedPipe)
}

func (c *conn) closeTransport(code http3.Code, reason string) {
	if transport := c.quic; transport != nil && !c.toldClosed {
		c.toldClosed = true
		go func() { _ = transport.CloseWithError(quic.ApplicationErrorCode(code), reason) }() // it waits, but cannot fail
	}
}

// fail follows the end of the QUIC connection. The client ends when its streams have noticed.
func (c *conn) fail(cause error) {
	if c.failure != nil {
		return
	}
	c.failure = cause
	switch {
	case c.State() == engine.Greeting:
		if c.Handler != nil {
			c.Handler.OnEvent()
		}
	case len(c.streams) == 0:
		c.End()
	default:
		if errors.As(cause, new(*quic.IdleTimeoutError)) {
			c.Logf(logging.Info, "client timed out (110: Connection timed out) while processing HTTP/3 connection")
		}
		c.Loop.Post(c.wakeStreams) // one of them may be the caller
	}
}

func (c *conn) onEnd() {
	c.endQuestion()
	c.closeTransport(http3.NoError, "")
	if c.failure == nil {
		c.failure = io.ErrClosedPipe
	}
	c.side.release()
}
