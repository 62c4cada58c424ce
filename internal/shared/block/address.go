package block

import (
	"crypto/tls"
	"errors"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/hostname"
	"warmline/internal/netaddr"
	"warmline/internal/session"
)

// An Address is one address of listen directives, with the servers that share it.
type Address struct {
	engine.SocketID
	Default *Server
	Servers []*Server
	// Protocols returns the names that a server's TLS clients may choose from by
	// ALPN, best first. The outcome is [loop.Conn.NegotiatedProtocol]. It may be nil.
	Protocols func(*Server) []string
	// ECHKeys decrypt clients' hellos. QUIC needs them before its greeters can run.
	ECHKeys []tls.EncryptedClientHelloKey

	config    *engine.Config
	variables *session.Variables
	at        conf.Pos
	flags     map[string]bool
	greeters  []Greeter
	steps     Steps
	// blockServers are those of all addresses, by [Server.Index].
	blockServers []*Server
	options      engine.SocketOptions
	hasOptions   bool
	hasDefault   bool
	names        hostname.Table[*Server]
	// patterns has the names that are regular expressions, and patternServers the server of each.
	patterns       *session.RegexSet
	patternServers []*Server
}

// A Matcher returns the first pattern of a set that matches a host name, or -1, as [session.Session.MatchFirst] does.
type Matcher func(patterns *session.RegexSet, host string) int

// Has tells whether any listen directive for the address has a flag from [Builder.ListenFlag].
func (a *Address) Has(flag string) bool { return a.flags[flag] }

// Pos is the first listen directive for the address.
func (a *Address) Pos() conf.Pos { return a.at }

// FindServer returns the server for a host name in lower case.
func (a *Address) FindServer(host string, match Matcher) *Server {
	if a.HasOneServer() {
		return a.Default
	}
	if s, ok := a.names.Find(host); ok {
		return s
	}
	if host == "" || a.patterns == nil {
		return a.Default
	}
	index := match(a.patterns, host)
	if index < 0 {
		return a.Default
	}
	return a.patternServers[index]
}

// HasOneServer tells that every host leads to the default server, with nothing captured.
func (a *Address) HasOneServer() bool { return len(a.Servers) == 1 && a.patterns == nil }

func (a *Address) indexNames(b *Builder) {
	schema := b.Schema
	var regexes []*session.Regex
	for _, s := range a.Servers {
		names := s.names
		if names == nil {
			names = []serverName{{at: s.Scope.Pos()}}
		}
		for _, name := range names {
			if name.regex != nil {
				regexes = append(regexes, name.regex)
				a.patternServers = append(a.patternServers, s)
			} else if err := a.names.Add(name.text, s); errors.Is(err, hostname.ErrConflict) {
				schema.Warnings.Add(name.at, name.at.Errorf(`conflicting server name "%s" on %s, ignored`, name.text, a.Addr).
					Hint("an earlier server on this address has the name"))
			} else if err != nil && len(a.Servers) > 1 {
				schema.Errors.Add(name.at, name.at.Errorf(`invalid server name or wildcard "%s" on %s`, name.text, a.Addr).
					Hint(`"*" may stand only at the start or end, next to a dot; use "~" for a regular expression`))
			}
		}
	}
	a.patterns = b.RegexSet(regexes)
}

// HasName tells whether a host name in lower case is among the exact and wildcard names that choose a server.
func (a *Address) HasName(host string) bool {
	_, found := a.names.Find(host)
	return found && len(a.Servers) > 1
}

// Listen gives the addresses their sockets. One on a wildcard address also
// serves the specific addresses with its port, unless they ask to be bound.
// The block's owner calls it during [engine.Structuring].
func (b *Builder) Listen(serviceAt func(*Address) engine.Service) {
	byIndex := make([]*Server, len(b.servers))
	for _, s := range b.servers {
		byIndex[s.Index] = s
		s.ErrorLog = b.ErrorLog(s.Scope)
	}
	sockets := map[engine.SocketID]*engine.Socket{}
	var covered []*Address
	for _, a := range b.addressList {
		a.blockServers = byIndex
		a.indexNames(b)
		if b.coveredByWildcard(a) {
			covered = append(covered, a)
			continue
		}
		socket := &engine.Socket{SocketID: a.SocketID, Options: a.options, Pos: a.at, Block: b.Kind.Name, Service: serviceAt(a)}
		sockets[a.SocketID] = socket
		b.Schema.Errors.Add(a.at, b.AddSocket(socket))
	}
	for _, a := range covered {
		socket := sockets[a.Wildcard()]
		if socket.Specific == nil {
			socket.Specific = map[netaddr.Addr]engine.Service{}
		}
		socket.Specific[a.Addr] = serviceAt(a)
	}
}

func (b *Builder) coveredByWildcard(a *Address) bool {
	wildcard := a.Wildcard()
	return !a.Addr.IsUnix() && wildcard != a.SocketID && !a.hasOptions && b.addresses[wildcard] != nil
}
