// Package stream is the stream block: servers that take TCP connections and UDP
// datagrams, and pass them on without looking for HTTP in them. Variables, maps,
// access rules, limits, TLS, upstreams and logs come from the modules under
// shared, which plug into a [Builder] as they do into that of HTTP.
//
// A [Session] has a task only while it has something to decide. Waiting for the
// client's first bytes, and relaying, run on the loop's events.
package stream

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/shared/ssl"
)

// A Builder is one load of the stream block.
type Builder struct {
	*block.Builder

	// servers is indexed by [block.Server.Index].
	servers []*Server
	byScope map[*conf.Scope]*Server
	core    *conf.Section[coreSettings]
}

type coreSettings struct {
	proxyHeaderTimeout time.Duration
	prereadTimeout     time.Duration
	prereadSize        int64
	noDelay            bool
}

// A handler serves a session that has passed the checks.
type handler func(*Session) Status

// A Server is a server block, with what the modules attached to it.
type Server struct {
	*block.Server

	core    *coreSettings
	handler handler
	checks  [block.PhaseCount][]block.Check
	loggers []func(*session.Session)
	// proxy is nil unless the handler is proxy_pass, and tls unless one of the server's addresses has TLS.
	proxy            *proxy
	tls              *ssl.Servers
	handshakeTimeout time.Duration
	prereadsTLS      bool
}

// Block implements [block.Place].
func (s *Server) Block() *conf.Scope { return s.Scope }

// AddCheck implements [block.Place].
func (s *Server) AddCheck(phase block.Phase, check block.Check) {
	s.checks[phase] = append(s.checks[phase], check)
}

// AddLog implements [block.Place].
func (s *Server) AddLog(log func(*session.Session)) { s.loggers = append(s.loggers, log) }

// NewBuilder returns a builder that knows the core directives, set, return and pass.
func NewBuilder(load *engine.Builder) *Builder {
	type S = coreSettings
	b := &Builder{
		Builder: block.NewBuilder(load, block.Stream, "Holds the servers that pass TCP and UDP on; see [TCP and UDP](stream.md)."),
		byScope: map[*conf.Scope]*Server{},
	}
	b.core = conf.Declare(b.Schema, b.Kind.Module("core"), []conf.Directive[S]{{
		Name: "server", In: conf.Stream,
		Set: conf.Each("", 0, 0, b.openServer).Block(),
		Doc: "A server.",
	}, {
		Name: "proxy_protocol_timeout", In: b.Kind.AnyLevel, Default: "30s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.proxyHeaderTimeout }),
		Doc: "Longest wait for a client's PROXY header.",
	}, {
		Name: "preread_timeout", In: b.Kind.AnyLevel, Default: "30s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.prereadTimeout }),
		Doc: "Longest wait for the hello that `ssl_preread` looks at.",
	}, {
		Name: "preread_buffer_size", In: b.Kind.AnyLevel, Default: "16k",
		Set: conf.Size(func(s *S) *int64 { return &s.prereadSize }),
		Doc: "Longest such hello, up to 1m.",
	}, {
		Name: "tcp_nodelay", In: b.Kind.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.noDelay }),
		Doc: "Sends small writes at once, to the client and to the backend.",
	}})
	b.DatagramFlag("udp")
	b.declareVariables()
	b.declareSet()
	b.declareReturn()
	b.declarePass()
	b.During(engine.Structuring, b.listen)
	b.During(engine.Attaching, b.attachModules)
	return b
}

func (b *Builder) openServer(_ *coreSettings, c *conf.Call) error {
	s := &Server{Server: b.OpenServer(c)}
	b.servers = append(b.servers, s)
	b.byScope[s.Scope] = s
	return nil
}

// handle makes a directive such as return the handler of its server. As in nginx, the last one counts.
func (b *Builder) handle(c *conf.Call, h handler) *Server {
	s := b.byScope[c.Scope]
	if s.handler != nil {
		c.Warn(c.Errorf(`"%s" replaces the server's earlier handler`, c.Name).Hint("keep one of proxy_pass, pass and return"))
	}
	s.handler = h
	s.proxy = nil
	return s
}

func (b *Builder) listen() error {
	if len(b.servers) == 0 {
		return nil
	}
	counters := b.declareMetrics()
	b.Listen(func(a *block.Address) engine.Service {
		return &service{address: a, servers: b.servers, variables: b.Variables(), metrics: counters}
	})
	return nil
}

func (b *Builder) attachModules() error {
	for _, s := range b.servers {
		s.core = b.core.At(s.Scope)
		if s.handler == nil { // it may be there only to refuse unknown names
			s.handler = lackHandler
		}
		b.Attach(s)
	}
	return nil
}

func lackHandler(s *Session) Status {
	s.Logf(logging.Info, "no handler for server")
	return StatusInternalError
}
