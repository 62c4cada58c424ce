package httpd

import (
	"errors"
	"os"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/hostname"
	"warmline/internal/netaddr"
)

// A Server is a server block. Its Location holds the directives outside any location.
type Server struct {
	Location
	// Name is the first server_name.
	Name string
	// AllowsConnect lets CONNECT requests in.
	AllowsConnect bool

	names   []serverName
	listens bool
	named   map[string]*Location
}

type serverName struct {
	at    conf.Pos
	text  string
	regex *Regex
}

// Names yields each server_name, with its pattern if it is one.
func (s *Server) Names(yield func(string, *Regex) bool) {
	for _, name := range s.names {
		if !yield(name.text, name.regex) {
			return
		}
	}
}

func (b *Builder) openServer(_ *structure, c *conf.Call) error {
	s := &Server{}
	s.Location = Location{Scope: c.Enter(conf.Server), Server: s}
	b.addLocation(&s.Location)
	b.config.Servers = append(b.config.Servers, s)
	s.Scope.Then(func() error {
		if s.listens {
			return nil
		}
		return b.listenByDefault(s)
	})
	return nil
}

func (b *Builder) addServerNames(_ *structure, c *conf.Call) (err error) {
	s := b.locations[c.Scope].Server
	for _, text := range c.Args {
		name := serverName{at: c.Pos, text: text}
		switch {
		case text == "~":
			return c.Errorf(`empty regex in server name "~"`)
		case strings.HasPrefix(text, "~"):
			if name.regex, err = b.Regex(c.Pos, text[1:], text != strings.ToLower(text)); err != nil {
				return err
			}
		case text == "." || strings.HasPrefix(text, "*") && (len(text) < 3 || text[1] != '.'):
			return c.Errorf(`server name "%s" is invalid`, text).Hint(`a catch-all is "listen ... default_server"`)
		case strings.EqualFold(text, "$hostname"):
			text, _ = os.Hostname()
			fallthrough
		default:
			name.text = strings.ToLower(text)
		}
		if s.names = append(s.names, name); len(s.names) == 1 {
			s.Name = strings.TrimPrefix(name.text, ".")
		}
	}
	return nil
}

// An Address is one address of listen directives, with the servers that share it.
type Address struct {
	Addr    netaddr.Addr
	Default *Server
	Servers []*Server

	config     *Config
	at         conf.Pos
	flags      map[string]bool
	greeters   []Greeter
	options    SocketOptions
	hasOptions bool
	hasDefault bool
	names      hostname.Table[*Server]
	patterns   []serverPattern
	// longestHead and mostFields are the most that any of the servers allows.
	longestHead int
	mostFields  int
}

type serverPattern struct {
	regex  *Regex
	server *Server
}

// Has tells whether any listen directive for the address has a flag from [Builder.ListenFlag].
func (a *Address) Has(flag string) bool { return a.flags[flag] }

// Pos is the first listen directive for the address.
func (a *Address) Pos() conf.Pos { return a.at }

// FindServer returns the server for a host name in lower case. match tries a pattern.
func (a *Address) FindServer(host string, match func(*Regex, string) bool) *Server {
	if len(a.Servers) == 1 && len(a.patterns) == 0 {
		return a.Default
	}
	if s, ok := a.names.Find(host); ok {
		return s
	}
	for _, p := range a.patterns {
		if host != "" && match(p.regex, host) {
			return p.server
		}
	}
	return a.Default
}

func (a *Address) indexNames(schema *conf.Schema) {
	for _, s := range a.Servers {
		large := s.Core.LargeHeaderBuffers
		a.mostFields = max(a.mostFields, s.Core.MaxHeaders)
		a.longestHead = max(a.longestHead, int(min(s.Core.HeaderBufferSize+int64(large.Count)*large.Size, 1<<30)))
		names := s.names
		if names == nil {
			names = []serverName{{at: s.Scope.Pos()}}
		}
		for _, name := range names {
			if name.regex != nil {
				a.patterns = append(a.patterns, serverPattern{name.regex, s})
			} else if err := a.names.Add(name.text, s); errors.Is(err, hostname.ErrConflict) {
				schema.Warnings.Add(name.at, name.at.Errorf(`conflicting server name "%s" on %s, ignored`, name.text, a.Addr).
					Hint("an earlier server on this address has the name"))
			} else if err != nil && len(a.Servers) > 1 {
				schema.Errors.Add(name.at, name.at.Errorf(`invalid server name or wildcard "%s" on %s`, name.text, a.Addr).
					Hint(`"*" may stand only at the start or end, next to a dot; use "~" for a regular expression`))
			}
		}
	}
}
