package block

import (
	"crypto/x509"
	"os"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/session"
)

// A Server is a server block.
type Server struct {
	Scope *conf.Scope
	// Index numbers the block's servers from 0, so that its owner can keep more about each.
	Index int
	// Name is the first server_name.
	Name     string
	ErrorLog logging.ErrorLog
	// Account counts what comes before a request, such as a handshake. It is nil in the stream block.
	Account *metric.Account
	// Certificates are those that it has read from files, if it listens with TLS.
	Certificates []Certificate

	names   []serverName
	listens bool
}

// A Certificate is one that a server shows to its clients.
type Certificate struct {
	File string
	At   conf.Pos
	Leaf *x509.Certificate
}

type serverName struct {
	at    conf.Pos
	text  string
	regex *session.Regex
}

// Names yields each server_name, with its pattern if it is one.
func (s *Server) Names(yield func(string, *session.Regex) bool) {
	for _, name := range s.names {
		if !yield(name.text, name.regex) {
			return
		}
	}
}

// OpenServer makes a directive's block a server.
func (b *Builder) OpenServer(c *conf.Call) *Server {
	s := &Server{Scope: c.Enter(b.Kind.Server), Index: len(b.servers)}
	b.servers[s.Scope] = s
	s.Scope.Then(func() error {
		if s.listens {
			return nil
		}
		return b.listenByDefault(s)
	})
	return s
}

func (b *Builder) addServerNames(_ *struct{}, c *conf.Call) (err error) {
	s := b.servers[c.Scope]
	for _, text := range c.Args {
		name := serverName{at: c.Pos, text: text}
		switch {
		case text == "~":
			return c.Errorf(`empty regex in server name "~"`)
		case strings.HasPrefix(text, "~"):
			name.regex, err = b.Regex(c.Pos, text[1:], text != strings.ToLower(text))
			if err != nil {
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
		s.names = append(s.names, name)
		if len(s.names) == 1 {
			s.Name = strings.TrimPrefix(name.text, ".")
		}
	}
	return nil
}

// GreetedServer returns the server that a greeting has chosen, or nil if the session is not a greeting's.
func GreetedServer(s *session.Session) *Server {
	if h, ok := s.Owner.(handshake); ok {
		return h.Server
	}
	return nil
}
