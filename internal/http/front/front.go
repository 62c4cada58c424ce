// Package front speaks HTTP/1 and HTTP/2 to clients. It turns what they send
// into an [httpd.Request], gives that a [httpd.Stream] for the response, and
// keeps connections between requests. Package h3 does the same for HTTP/3.
// Nothing else knows which version a client speaks.
package front

import (
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/shared/block"
)

// A service is HTTP at one address.
type service struct {
	*httpd.Address
	// http2 has the settings of every location, by [httpd.Location.Index].
	http2 []*http2Settings
	// longestHead and mostFields are the most that any of the address's servers allows.
	longestHead, mostFields int
}

// Declare adds the front ends to a load. It comes first in the list of modules.
// overQUIC returns the service for an address of `listen ... quic`.
func Declare(b *httpd.Builder, overQUIC func(*httpd.Address) engine.Service) {
	section := declareHTTP2(b)
	declareVariables(b)
	b.During(engine.Structuring, func() error {
		var settings []*http2Settings
		for _, loc := range b.Locations() {
			settings = append(settings, section.At(loc.Scope))
		}
		b.Listen(func(a *block.Address) engine.Service {
			if a.Network == engine.UDP {
				return overQUIC(b.Address(a))
			}
			return newService(b.Address(a), settings)
		})
		return nil
	})
}

func newService(a *httpd.Address, http2 []*http2Settings) *service {
	s := &service{Address: a, http2: http2}
	for _, server := range a.Listen.Servers {
		core := a.Server(server).Core
		large := int64(core.LargeHeaderBuffers.Count) * core.LargeHeaderBuffers.Size
		s.mostFields = max(s.mostFields, core.MaxHeaders)
		s.longestHead = max(s.longestHead, int(min(core.HeaderBufferSize+large, 1<<30)))
	}
	a.Listen.Protocols = s.protocols
	return s
}

// NewOwner implements [engine.Service].
func (s *service) NewOwner() engine.Owner { return new(conn) }

// ErrorLog implements [engine.Service].
func (s *service) ErrorLog() logging.ErrorLog { return s.Default.ErrorLog }

func (s *service) protocols(server *block.Server) []string {
	names := []string{"h2", "http/1.1", "http/1.0", "http/0.9"}
	if s.offersHTTP2(s.Server(server)) {
		return names
	}
	return names[1:]
}

func (s *service) offersHTTP2(server *httpd.Server) bool {
	return s.http2[server.Index].enabled || s.Listen.Has("http2")
}
