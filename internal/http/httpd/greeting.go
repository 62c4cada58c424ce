package httpd

import (
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A Greeter handles what a client sends before HTTP, such as a TLS handshake.
// The connection's events wake t. It returns false to have the connection closed.
type Greeter func(t *loop.Task, c *Conn, deadline loop.Instant) bool

// Greet adds a step for the address's new connections. Steps run in the order of the module list.
func (a *Address) Greet(g Greeter) { a.greeters = append(a.greeters, g) }

// Protocols returns the names that a server's TLS clients may choose from by
// ALPN, best first. The outcome is [loop.Conn.NegotiatedProtocol].
func (a *Address) Protocols(s *Server) []string {
	names := []string{"h2", "http/1.1", "http/1.0", "http/0.9"}
	if a.OffersHTTP2(s) {
		return names
	}
	return names[1:]
}

// Names tells whether a host name in lower case is among the exact and wildcard names that choose a server.
func (a *Address) Names(host string) bool {
	_, found := a.names.Find(host)
	return found && len(a.Servers) > 1
}

// awaitsGreeting tells whether a new connection is not ready for HTTP yet. It starts the greeters at the first byte.
func (c *Conn) awaitsGreeting() bool {
	if c.greeted {
		return false
	}
	address := c.Address()
	if c.greeted = address.greeters == nil; c.greeted || !c.Readable() {
		return !c.greeted
	}
	deadline := c.timer.Due()
	c.timer.Set(loop.Never)
	c.enter(greeting)
	address.config.hold(c.Worker)
	c.Handler = c.Worker.Go(loop.JobFunc(func(t *loop.Task) { c.greet(t, address, deadline) }))
	return true
}

func (c *Conn) greet(t *loop.Task, address *Address, deadline loop.Instant) {
	defer address.config.release(c.Worker)
	defer func() {
		if !c.greeted {
			c.end()
		}
	}()
	for _, greet := range address.greeters {
		if !greet(t, c, deadline) || c.Closed() {
			return
		}
	}
	c.greeted, c.Handler = true, c
	c.enter(opened)
	c.timer.Set(c.Worker.After(address.Default.Core.HeaderTimeout))
	c.OnEvent()
}

// abortGreeting closes the socket under a greeter, which then fails.
func (c *Conn) abortGreeting() {
	if task := c.Handler; task != nil {
		c.Close()
		task.OnEvent()
	}
}

// LogGreeting writes to the error log about a connection that has no request yet.
func (c *Conn) LogGreeting(level logging.Level, format string, args ...any) {
	c.logf(level, format, args...)
}

// Imagine lets a greeter evaluate variables, in an empty request to a server of its address.
func (c *Conn) Imagine(t *loop.Task, a *Address, s *Server, use func(*Request)) {
	r := c.newRequestAt(a, t, c.Opened)
	defer r.Release()
	r.Attach(noClient{}, noClient{})
	r.useServer(s)
	use(r)
}
