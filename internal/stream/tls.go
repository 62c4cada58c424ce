package stream

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/shared/block"
	"warmline/internal/shared/ssl"
	"warmline/internal/wire/http1"
)

type tlsSettings struct {
	handshakeTimeout time.Duration
	protocols        []string
}

// longestProtocol is the most that ALPN can carry.
const longestProtocol = 255

// DeclareTLS adds the ssl_* directives to a load.
func DeclareTLS(b *Builder) {
	servers := ssl.Declare(b.Builder)
	section := conf.Declare(b.Schema, b.Kind.Module("ssl"), []conf.Directive[tlsSettings]{{
		Name: "ssl_handshake_timeout", In: b.Kind.AnyLevel, Default: "60s",
		Set: conf.Duration(func(s *tlsSettings) *time.Duration { return &s.handshakeTimeout }),
		Doc: "Longest time for a client's handshake.",
	}, {
		Name: "ssl_alpn", In: b.Kind.AnyLevel,
		Set: conf.Func("protocol ...", 1, conf.Many, func(s *tlsSettings, c *conf.Call) error {
			s.protocols = c.Args
			return checkProtocols(c)
		}),
		Doc: "The protocols that a client may choose by ALPN. One that offers only others is refused.",
	}})
	b.Prepare(func() error {
		for _, a := range b.Addresses() {
			a.Protocols = func(s *block.Server) []string { return section.At(s.Scope).protocols }
		}
		for _, s := range b.servers {
			if servers.Secured(s.Server) {
				s.tls = servers
				s.handshakeTimeout = section.At(s.Scope).handshakeTimeout
			}
		}
		return nil
	})
}

func checkProtocols(c *conf.Call) error {
	for _, name := range c.Args {
		if len(name) > longestProtocol {
			return c.Errorf(`"%s" directive protocol too long`, c.Name).Hint("a name has at most %d bytes", longestProtocol)
		}
	}
	return nil
}

func (s *Session) shakeHands() Status {
	address := s.service.address
	if !address.Takes(block.TLSHandshake) {
		return proceed
	}
	if status := s.greet(block.TLSHandshake, s.Server.handshakeTimeout, StatusInternalError); status != proceed {
		return status
	}
	s.findServer(ssl.ServerName(s.Client)) // again, for the captures
	return s.checkCertificate()
}

func (s *Session) checkCertificate() Status {
	if !s.service.address.Takes(block.TLSHandshake) {
		return proceed
	}
	if err := s.Server.tls.Check(&s.Session, s.service.address, s.Server.Server, ""); err != nil {
		s.Logf(logging.Info, "%v while SSL handshaking", err)
		return StatusInternalError
	}
	return proceed
}

// findServer returns the server for a name from a hello, and sets the captures of its pattern.
func (s *Session) findServer(name string) *Server {
	host, _, valid := http1.SplitAuthority(s.Arena.Lower(name))
	if !valid || host == "" {
		return s.Server
	}
	return s.service.servers[s.service.address.FindServer(host, s.MatchFirst).Index]
}
