package block

import (
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
)

// A Greeter handles what a client sends before its protocol, such as a TLS handshake.
type Greeter struct {
	Step Steps
	// Greet returns false to have the connection closed.
	Greet func(*Greeting) bool
	// Review, if set, is given a connection that took the step under an earlier configuration. It
	// returns the server that it would choose now, or nil if it would refuse the client. It must not park.
	Review func(*engine.Client) *Server
}

// Steps is a set of greeters' kinds.
type Steps uint8

// The kinds.
const (
	ProxyHeader Steps = 1 << iota
	TLSHandshake
)

// A Greeting is one client's way through an address's greeters.
type Greeting struct {
	// Task is woken by the connection's events.
	Task     *loop.Task
	Client   *engine.Client
	Deadline loop.Instant
	// Server is the address's default, until a greeter chooses another.
	Server *Server

	address *Address
	owner   Greeted
}

// Greeted is the owner of a client that is being greeted.
type Greeted interface {
	loop.Handler
	// OnGreeted gives the connection back. It runs on the greeting's task.
	OnGreeted(Admission)
}

// AddGreeter adds a step for the address's new connections. Steps run in the order of the module list.
func (a *Address) AddGreeter(g Greeter) {
	a.greeters = append(a.greeters, g)
	a.steps |= g.Step
}

// HasGreeters tells that new connections must go through [Address.Greet].
func (a *Address) HasGreeters() bool { return a.greeters != nil }

// Greet runs the greeters on a task. It ends the client if one of them fails.
func (a *Address) Greet(c *engine.Client, owner Greeted, deadline loop.Instant) {
	c.Enter(engine.Greeting)
	a.config.Hold(c.Shard)
	c.Handler = c.Shard.Go(&Greeting{Client: c, Deadline: deadline, Server: a.Default, address: a, owner: owner})
}

// Run implements [loop.Job].
func (g *Greeting) Run(t *loop.Task) {
	c := g.Client
	defer g.address.config.Release(c.Shard)
	defer func() {
		if c.State() == engine.Greeting { // a greeter has failed or panicked
			c.End()
		}
	}()
	g.Task = t
	for _, greeter := range g.address.greeters {
		if !greeter.Greet(g) || c.Closed() {
			return
		}
	}
	c.Handler = g.owner
	c.Enter(engine.Silent)
	g.owner.OnGreeted(g.address.Admit(g.Server))
}

// WithSession lets a greeter evaluate variables for the server that has been chosen.
func (g *Greeting) WithSession(use func(*session.Session)) {
	session.Run(handshake{g}, g.address.variables, g.Client, g.Task, use)
}

// A handshake is a Greeting as the owner of a session.
type handshake struct{ *Greeting }

func (h handshake) ServerName() string         { return h.Server.Name }
func (h handshake) ErrorLog() logging.ErrorLog { return h.Server.ErrorLog }
func (h handshake) WarnsOfUninitialized() bool { return false }

func (h handshake) DescribeForLog(line []byte) []byte {
	return append(append(line, ", server: "...), h.Server.Name...)
}

func (h handshake) Cancelled() error {
	if h.Client.HungUp() {
		return session.ErrClientGone
	}
	return nil
}
