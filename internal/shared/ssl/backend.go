package ssl

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
	"warmline/internal/upstream/pool"
)

type backendSettings struct {
	common
	name                    *session.Template
	sendName, verify, reuse bool
}

// Backends are one protocol's directives for TLS, such as proxy_ssl_*.
type Backends struct {
	*loader
	prefix   string
	section  *conf.Section[backendSettings]
	compiled map[connectorKey]*Connector
}

type connectorKey struct {
	settings  *backendSettings
	protocols string
}

// DeclareBackends adds the directives for a protocol such as "proxy" to a load.
func DeclareBackends(b *block.Builder, protocol string) *Backends {
	type S = backendSettings
	in := b.Kind.AnyLevel
	bs := &Backends{loader: newLoader(b), prefix: protocol + "_ssl_", compiled: map[connectorKey]*Connector{}}
	table := commonDirectives(bs.loader, bs.prefix, "backend", in, func(s *S) *common { return &s.common })
	bs.section = conf.Declare(b.Schema, b.Kind.Module(protocol), append(table, []conf.Directive[S]{{
		Name: bs.prefix + "verify", In: in, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.verify }),
		Doc: "Checks the backend's certificate, and that it is for the name.",
	}, {
		Name: bs.prefix + "name", In: in,
		Set: conf.Value("name", func(s *S) **session.Template { return &s.name }, b.Template),
		Doc: "That name; by default the host in the address. It may hold variables.",
	}, {
		Name: bs.prefix + "server_name", In: in, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.sendName }),
		Doc: "Sends the name by SNI.",
	}, {
		Name: bs.prefix + "session_reuse", In: in, Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.reuse }),
		Doc: "Resumes an earlier session on a new connection.",
	}}...))
	return bs
}

// A Connector secures connections to backends. It is a [pool.Handshaker].
type Connector struct {
	*common
	name      *session.Template
	sendName  bool
	protocols []string
	// verifier is nil if the backend is not verified, and sessions if none are resumed.
	verifier *verifier
	sessions *backendSessions
	own      *pki.Identity
	onDemand *onDemand
	// id is the same for two connectors only if their connections are interchangeable.
	id         string
	prefix     string
	queues     tlsconn.Queues
	handshakes *metric.Counter
}

// Connector returns the one for a block, which offers the protocols by ALPN.
func (bs *Backends) Connector(scope *conf.Scope, protocols ...string) (*Connector, error) {
	s := bs.section.At(scope)
	key := connectorKey{s, strings.Join(protocols, ",")}
	if c := bs.compiled[key]; c != nil {
		return c, nil
	}
	resolved, err := bs.resolve(s.common, bs.prefix)
	if err != nil {
		return nil, err
	}
	c := &Connector{
		common: resolved, name: s.name, sendName: s.sendName, protocols: protocols, prefix: bs.prefix, queues: bs.queues(),
		handshakes: bs.handshakeCounter("upstream", "TLS handshakes with backends."),
	}
	err = bs.loadFiles(c, s)
	if err != nil {
		return nil, err
	}
	var trust digest
	if c.verifier != nil {
		trust = c.verifier.digest
	}
	if s.reuse {
		c.sessions = engine.Keep(bs.b, "ssl backend sessions", newBackendSessions)
	}
	sum := sha256.Sum256(fmt.Append(nil, c.versions, c.ciphers.IDs(), c.curves, protocols, s.sendName, s.reuse, trust))
	c.id = string(sum[:])
	bs.compiled[key] = c
	c.present(c.own)
	return c, nil
}

func (bs *Backends) loadFiles(c *Connector, s *backendSettings) (err error) {
	err = c.checkKeys(bs.prefix)
	switch {
	case err != nil:
	case c.hasVariableFiles():
		c.onDemand = bs.onDemand(c.common)
	case c.certificates != nil:
		c.own, err = bs.identity(c.common, 0)
	}
	switch {
	case err != nil || !s.verify:
	case c.trusted.Template == nil:
		return conf.Pos{}.Errorf("no %[1]strusted_certificate for %[1]sverify", bs.prefix).
			Hint("for public authorities write: %strusted_certificate /etc/ssl/certs/ca-certificates.crt;", bs.prefix)
	default:
		c.verifier, err = bs.verifier(c.common, x509.ExtKeyUsageServerAuth, file{})
	}
	return err
}

func (c *Connector) present(own *pki.Identity) {
	c.own = own
	if own != nil {
		c.id += string(own.Digest[:])
	}
}

// Offering returns a connector like c that offers other protocols by ALPN. It keeps the list.
func (c *Connector) Offering(protocols []string) *Connector {
	if slices.Equal(protocols, c.protocols) {
		return c
	}
	other := *c
	other.protocols = protocols
	other.id += fmt.Sprintf("%q", protocols)
	return &other
}

// Varies tells that the name or the certificate depends on the request.
func (c *Connector) Varies() bool { return c.onDemand != nil || c.name != nil && !c.name.IsConstant() }

// Fixed fills in a key as far as that can be done without a request. host is the default name.
func (c *Connector) Fixed(key *pool.Key, host string) {
	if c.name != nil && c.name.IsConstant() {
		host = c.name.Source
	}
	key.TLS, key.TLSName = c.id, c.bareName(host)
}

// Secure makes want ask for TLS. It logs, and returns false, if the session's certificate cannot be loaded.
func (c *Connector) Secure(s *session.Session, want *pool.Want, host string) bool {
	if c.name != nil {
		host = s.Expand(c.name)
	}
	if c.onDemand != nil {
		own, ok := c.onDemand.load(s, 0)
		if !ok {
			return false
		}
		c = new(*c)
		c.present(own)
	}
	want.Key.TLS, want.Key.TLSName, want.Handshake = c.id, c.bareName(host), c
	return true
}

// bareName drops a port, and the whole name if nothing depends on it, so that more connections are shared.
func (c *Connector) bareName(host string) string {
	if !c.sendName && c.verifier == nil {
		return ""
	}
	if literal, bracketed := strings.CutPrefix(host, "["); bracketed {
		host, _, _ = strings.Cut(literal, "]")
		return host
	}
	if strings.Count(host, ":") > 1 {
		if _, err := netip.ParseAddr(host); err == nil {
			return host
		}
	}
	host, _, _ = strings.Cut(host, ":")
	return host
}
