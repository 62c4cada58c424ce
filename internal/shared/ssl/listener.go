package ssl

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"sync/atomic"

	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
	"warmline/internal/wire/http1"
)

// A listener shakes hands with the clients of one address.
type listener struct {
	address    *block.Address
	hosts      map[*block.Server]*host
	echKeys    []tls.EncryptedClientHelloKey
	queues     tlsconn.Queues
	handshakes *metric.Counter
	// refusesPlain is false where the protocol has a way to tell a client that it should have used TLS.
	refusesPlain bool
	// challenge is [Automation.Challenge].
	challenge func(*loop.Task, string) (*tls.Certificate, error)
	// lastOverload is when the log was last told of one, as a [loop.Instant].
	lastOverload atomic.Int64
}

// A host is a server as it appears on one address.
type host struct {
	*site
	server *block.Server
	// certified has the certificates: the site itself, or the default server's.
	certified *site
	// automatic, unless nil, gives the certificate in its place.
	automatic func() *pki.Identity
	protocols []string
	sessions  sessionStore
}

// A client is the TLS side of a client's connection, and its [loop.Layer].
// It must not refer to a configuration, which it may long outlive.
type client struct {
	tlsconn.Conn
	// serverName is what the client asked for. named tells that a server has that name.
	serverName string
	named      bool
	// asked tells that the handshake asked for a certificate.
	asked   bool
	scheme  tls.SignatureScheme
	offer   offer
	session sessionStamp
	ech     echOutcome
	// shown is our own certificate.
	shown *x509.Certificate
	// verdict is nil if the client has shown no certificate.
	verdict *verdict
}

// An offer is what a client's hello listed, for variables.
type offer struct {
	ciphers []uint16
	curves  []tls.CurveID
	schemes []tls.SignatureScheme
}

// clientOf returns nil for a connection without TLS.
func clientOf(c *engine.Client) *client {
	secured, _ := c.Layer.(*client)
	return secured
}

// ServerName returns the name that a client has asked for in its handshake, or "".
func ServerName(conn *engine.Client) string {
	if c := clientOf(conn); c != nil {
		return c.serverName
	}
	return ""
}

// findHost returns the host for the name that a client has asked for, and notes whether a server has it.
func (ln *listener) findHost(c *client, match block.Matcher) *host {
	name, _, valid := http1.SplitAuthority(strings.ToLower(c.serverName))
	if !valid {
		c.serverName = "" // it could lead a certificate's path out of its folder
		return ln.hosts[ln.address.Default]
	}
	c.named = ln.address.HasName(name)
	return ln.hosts[ln.address.FindServer(name, func(patterns *session.RegexSet, name string) int {
		index := match(patterns, name)
		c.named = index >= 0
		return index
	})]
}

// findHostNow is findHost where nothing may wait. It returns nil if a pattern takes too long for that.
func (ln *listener) findHostNow(c *client) *host {
	tooSlow := false
	h := ln.findHost(c, func(patterns *session.RegexSet, name string) int {
		index, err := patterns.FindFirstNow(name)
		tooSlow = err != nil
		return index
	})
	if tooSlow {
		return nil
	}
	return h
}

// review returns the server for a connection from before a reload, or nil if it could not be made now.
// A client's certificate is judged again later, by [Servers.Check], since that may have to wait.
func (ln *listener) review(conn *engine.Client) *block.Server {
	c := clientOf(conn)
	if c == nil {
		return ln.address.Default
	}
	if h := ln.findHostNow(c); h != nil && h.allows(c) {
		return h.server
	}
	return nil
}

func (h *host) allows(c *client) bool {
	state := c.State()
	switch {
	case h.reject, !h.versions.Has(state.Version):
		return false
	case state.Version < tls.VersionTLS13 && !h.ciphers.Has(state.CipherSuite):
		return false
	case state.CurveID != 0 && !slices.Contains(h.curves, state.CurveID):
		return false
	case c.Protocol != "" && !slices.Contains(h.protocols, c.Protocol):
		return false
	case h.clients == nil:
		return c.verdict == nil
	}
	// A client that was not asked may well have a certificate, and can show it on a new connection.
	return c.asked
}
