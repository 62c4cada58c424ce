package httpd

import (
	"warmline/internal/conf"
	"warmline/internal/shared/block"
)

// A Server is a server block. Its Location holds the directives outside any location.
type Server struct {
	Location
	// Virtual has the server's names.
	Virtual *block.Server
	// AllowsConnect lets CONNECT requests in.
	AllowsConnect bool

	named map[string]*Location
}

// Name returns the first server_name.
func (s *Server) Name() string { return s.Virtual.Name }

func (b *Builder) openServer(_ *structure, c *conf.Call) error {
	s := &Server{Virtual: b.OpenServer(c)}
	s.Location = Location{Scope: s.Virtual.Scope, Server: s}
	b.addLocation(&s.Location)
	b.compiled.servers = append(b.compiled.servers, s)
	return nil
}

// An Address is one address of listen directives, with the HTTP servers that share it.
type Address struct {
	Listen  *block.Address
	Default *Server

	compiled *compiled
}

// Address returns the HTTP side of an address.
func (b *Builder) Address(a *block.Address) *Address {
	return &Address{Listen: a, Default: b.compiled.servers[a.Default.Index], compiled: b.compiled}
}

// Server returns the HTTP side of one of the address's servers.
func (a *Address) Server(s *block.Server) *Server { return a.compiled.servers[s.Index] }
