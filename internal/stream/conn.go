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
}

// NewOwner implements [engine.Service].
func (s *service) NewOwner() engine.Owner { return new(conn) }

// ErrorLog implements [engine.Service].
func (s *service) ErrorLog() logging.ErrorLog { return s.address.Default.ErrorLog }

// A conn is the [engine.Owner] of a session's client.
type conn struct {
	engine.Client
	session Session
}

// OnAccept implements [engine.Owner].
func (c *conn) OnAccept() {
	service := c.Service().(*service)
	c.Enter(engine.Streaming)
	s := &c.session
	s.common.Begin(service.variables, &c.Client, nil, c.Opened)
	s.Open(s, &s.common)
	s.Server = service.servers[service.address.Default.Index]
	s.Task = c.Loop.Go(c)
}

// Run serves the session, which makes a conn a [loop.Job].
func (c *conn) Run(t *loop.Task) {
	defer c.End()
	c.Shard.AwaitLogs(t, c.session.serve())
}

// OnEvent wakes the session's task.
func (c *conn) OnEvent() {
	if t := c.session.common.Task; t != nil {
		t.Wake()
	}
}

// OnAbort implements [engine.Owner].
func (c *conn) OnAbort() {
	c.Close()
	c.OnEvent()
}

// OnReload implements [engine.Owner]. A session stays on the configuration that it began on.
func (c *conn) OnReload() {}
