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
	// session is nil unless the client has one already.
	session *session.Session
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

// Takes tells whether the address's clients go through a step.
func (a *Address) Takes(step Steps) bool { return a.steps&step != 0 }

// TakeStep runs one greeter on a session's task, for a block that has checks to make between
// them. It returns the server that the greeter chose, or nil if the client must leave.
func (a *Address) TakeStep(step Steps, s *session.Session, deadline loop.Instant) *Server {
	g := &Greeting{Task: s.Task, Client: s.Client, Deadline: deadline, Server: a.Default, address: a, session: s}
	defer func() { s.Task.Client = nil }() // a greeter may have named itself
	for _, greeter := range a.greeters {
		if greeter.Step == step && (!greeter.Greet(g) || s.Client.Closed()) {
			return nil
		}
	}
	return g.Server
}

// Owner returns whom the connection goes back to.
func (g *Greeting) Owner() Greeted { return g.owner }

// WithSession lets a greeter evaluate variables for the server that has been chosen.
func (g *Greeting) WithSession(use func(*session.Session)) {
	if g.session != nil {
		owner := g.session.Owner
		defer func() { g.session.Owner = owner }()
		g.session.Owner = handshake{g}
		use(g.session)
		return
	}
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
