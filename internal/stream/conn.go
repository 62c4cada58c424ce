package stream

import (
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A service is the stream block at one address.
type service struct {
	address   *block.Address
	servers   []*Server
	variables *session.Variables
	metrics   *metrics
}

// NewOwner implements [engine.Service].
func (s *service) NewOwner() engine.Owner { return new(conn) }

// ErrorLog implements [engine.Service].
func (s *service) ErrorLog() logging.ErrorLog { return s.address.Default.ErrorLog }

func (s *service) defaultServer() *Server { return s.servers[s.address.Default.Index] }

// A conn is the [engine.Owner] of a session's client. It gives the session a task whenever that has something to do.
type conn struct {
	engine.Client
	session Session
}

// OnAccept implements [engine.Owner].
func (c *conn) OnAccept() {
	c.Timer.Init(c.Loop, c)
	c.session.begin(c, c.Service().(*service))
	c.resume()
}

func (c *conn) resume() { c.session.common.Task = c.Loop.Go(c) }

// Run takes the session as far as it can go, which makes a conn a [loop.Job].
func (c *conn) Run(t *loop.Task) {
	status := StatusInternalError // in case of a panic
	defer func() { c.settle(t, status) }()
	status = c.session.advance()
}

func (c *conn) settle(t *loop.Task, status Status) {
	s := &c.session
	if status == suspended {
		s.common.Task = nil
		if s.relay != nil {
			s.relay.OnEvent()
		}
		return
	}
	defer c.End()
	if status == passed {
		return
	}
	logs := s.end(status)
	if c.Network() == engine.TCP {
		s.common.Task = t // events must not start another
		c.Shard.AwaitLogs(t, logs)
		c.dropInput()
	}
}

// dropInput comes before the close. With input unread that would be a reset, which destroys what the client has yet to get.
func (c *conn) dropInput() {
	const most = 256 << 10
	if c.Closed() || c.Broken() || !c.SocketReadable() {
		return
	}
	var scratch loop.Buffer
	_, _ = c.ReadSocket(scratch.Room(c.Loop, most))
	scratch.Release(c.Loop)
}

// OnEvent is called for the client's socket, the backend's, and the timer.
func (c *conn) OnEvent() {
	switch s := &c.session; {
	case s.common.Task != nil:
		s.common.Task.Wake()
	case s.relay != nil:
		s.relay.OnEvent()
	case s.Common != nil: // else it has ended
		c.resume()
	}
}

// OnAbort implements [engine.Owner].
func (c *conn) OnAbort() {
	c.session.aborted = true
	c.Enter(engine.Streaming) // or it would be chosen again to make room
	c.Close()
	c.OnEvent()
}

// OnReload implements [engine.Owner]. A session stays on the configuration that it began on.
func (c *conn) OnReload() {
	if peer := c.session.peer; peer != nil {
		peer.review()
	}
}
