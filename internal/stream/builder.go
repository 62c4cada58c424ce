// Package stream is the stream block: servers that take TCP connections and do
// not speak HTTP on them. Variables, maps, access rules and logs come from the
// modules under shared, which plug into a [Builder] as they do into that of HTTP.
package stream

import (
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A Builder is one load of the stream block.
type Builder struct {
	*block.Builder

	// servers is indexed by [block.Server.Index].
	servers []*Server
	byScope map[*conf.Scope]*Server
}

// A Handler serves a session that has passed the checks, and returns its status.
type Handler func(*Session) Status

// A Server is a server block, with what the modules attached to it.
type Server struct {
	*block.Server

	handler Handler
	checks  [block.PhaseCount][]block.Check
	loggers []func(*session.Session)
}

// Block implements [block.Place].
func (s *Server) Block() *conf.Scope { return s.Scope }

// AddCheck implements [block.Place].
func (s *Server) AddCheck(phase block.Phase, check block.Check) {
	s.checks[phase] = append(s.checks[phase], check)
}

// AddLog implements [block.Place].
func (s *Server) AddLog(log func(*session.Session)) { s.loggers = append(s.loggers, log) }

// NewBuilder returns a builder that knows the core directives.
func NewBuilder(load *engine.Builder) *Builder {
	b := &Builder{
		Builder: block.NewBuilder(load, block.Stream, "Holds the servers that take TCP connections."),
		byScope: map[*conf.Scope]*Server{},
	}
	conf.Declare(b.Schema, b.Kind.Module("core"), []conf.Directive[struct{}]{{
		Name: "server", In: conf.Stream,
		Set: conf.Each("", 0, 0, b.openServer).Block(),
		Doc: "A server.",
	}})
	b.declareVariables()
	b.declareReturn()
	b.During(engine.Structuring, b.listen)
	b.During(engine.Attaching, b.attachModules)
	return b
}

func (b *Builder) openServer(_ *struct{}, c *conf.Call) error {
	s := &Server{Server: b.OpenServer(c)}
	b.servers = append(b.servers, s)
	b.byScope[s.Scope] = s
	return nil
}

// Handle makes a directive such as return the handler of its server.
func (b *Builder) Handle(c *conf.Call, handler Handler) { b.byScope[c.Scope].handler = handler }

func (b *Builder) listen() error {
	b.Listen(func(a *block.Address) engine.Service {
		return &service{address: a, servers: b.servers, variables: b.Variables()}
	})
	return nil
}

func (b *Builder) attachModules() error {
	for _, s := range b.servers {
		if at := s.Scope.Pos(); s.handler == nil {
			b.Schema.Errors.Add(at, at.Errorf("no handler for server").Hint("add a return directive"))
		}
		b.Attach(s)
	}
	return nil
}
