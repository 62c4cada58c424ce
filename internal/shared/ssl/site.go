package ssl

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"warmline/internal/conf"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
)

// A site is one server's settings for handshakes, compiled.
type site struct {
	*common
	ownOrder, reject bool
	recordSize       int
	// ramp has no timeout if it is off.
	ramp tlsconn.Ramp
	// own are the fixed certificates. With variables in their paths, onDemand is set instead.
	own      []credential
	onDemand *onDemand
	sessions sessionStore
	clients  *clientPolicy
	// terms is the same for two sites only if they allow and demand the same in a handshake.
	terms digest
}

// A credential is a certificate of ours, with the source of its OCSP response.
type credential struct {
	*pki.Identity
	staple *staple
	source file
}

// secureFlag returns the parameter of listen that would give an address TLS.
func secureFlag(a *block.Address) string {
	if a.Has("quic") {
		return "quic"
	}
	return "ssl"
}

func secures(a *block.Address) bool { return a.Has(secureFlag(a)) }

func (s *site) hasCertificate() bool { return s.own != nil || s.onDemand != nil }

// Servers are the TLS settings of one block's servers.
type Servers struct {
	*loader
	section  *conf.Section[serverSettings]
	compiled map[*serverSettings]*site
	// secured has the servers of addresses with TLS.
	secured   map[*block.Server]*site
	listeners map[*block.Address]*listener
}

func newServers(l *loader, section *conf.Section[serverSettings]) *Servers {
	return &Servers{
		loader: l, section: section, compiled: map[*serverSettings]*site{},
		secured: map[*block.Server]*site{}, listeners: map[*block.Address]*listener{},
	}
}

// compileAll includes the servers without TLS, as a bad file is an error there too.
func (ss *Servers) compileAll() error {
	for _, a := range ss.b.Addresses() {
		if !ss.section.Written() && !secures(a) {
			continue
		}
		for _, server := range a.Servers {
			settings := ss.section.At(server.Scope)
			if _, known := ss.compiled[settings]; !known {
				s, err := ss.compile(settings)
				ss.b.Schema.Errors.Add(server.Scope.Pos(), err)
				ss.compiled[settings] = s
			}
			if secures(a) {
				ss.secured[server] = ss.compiled[settings]
			}
		}
	}
	return nil
}

func (ss *Servers) compile(settings *serverSettings) (*site, error) {
	c, err := ss.resolve(settings.common, "ssl_")
	if err != nil {
		return nil, err
	}
	s := &site{common: c, ownOrder: settings.ownOrder, reject: settings.reject, recordSize: int(min(settings.bufferSize, 1<<20))}
	if settings.ramps {
		s.ramp = settings.ramp
	}
	if err := ss.loadCertificates(s, settings); err != nil {
		return nil, err
	}
	s.sessions, err = ss.sessionStore(settings)
	if err != nil {
		return nil, err
	}
	s.clients, err = ss.clientPolicy(settings, c)
	if err != nil {
		return nil, err
	}
	terms := fmt.Append(nil, c.versions, c.ciphers.IDs(), c.curves)
	if s.clients != nil {
		terms = append(terms, s.clients.question[:]...)
	}
	s.terms = sha256.Sum256(terms)
	return s, nil
}

func (ss *Servers) loadCertificates(s *site, settings *serverSettings) error {
	if err := s.checkKeys("ssl_"); err != nil {
		return err
	}
	if s.hasVariableFiles() {
		s.onDemand = ss.onDemand(s.common)
		if settings.stapling {
			ss.warn(s.certificates[0].at, `"ssl_stapling" ignored, as the certificate's path holds variables`)
		}
		return nil
	}
	for i := range s.certificates {
		id, err := ss.identity(s.common, i)
		if err != nil {
			return err
		}
		cred := credential{Identity: id, source: s.certificates[i]}
		cred.staple, err = ss.stapleFor(id, s.certificates[i], settings)
		if err != nil {
			return err
		}
		// As in OpenSSL, a later certificate replaces an earlier one with the same kind of key.
		s.own = append(slices.DeleteFunc(s.own, func(c credential) bool {
			return c.Leaf.PublicKeyAlgorithm == id.Leaf.PublicKeyAlgorithm
		}), cred)
	}
	return nil
}

func (l *loader) warn(at conf.Pos, format string, args ...any) {
	l.b.Schema.Warnings.Add(at, at.Errorf(format, args...))
}

// listen gives each TLS address its greeter.
func (ss *Servers) listen() error {
	if len(ss.b.Schema.Errors) > 0 {
		return nil // some sites are missing
	}
	for _, a := range ss.b.Addresses() {
		if !secures(a) {
			continue
		}
		ln, err := ss.newListener(a)
		if err != nil {
			ss.b.Schema.Errors.Add(a.Pos(), err)
			continue
		}
		ss.listeners[a] = ln
		greet := ln.greet
		if a.Has("quic") {
			greet = newQUICListener(ln).greet
		}
		a.AddGreeter(block.Greeter{Step: block.TLSHandshake, Greet: greet, Review: ln.review})
	}
	return nil
}

func (ss *Servers) newListener(a *block.Address) (ln *listener, err error) {
	ln = &listener{
		address: a, queues: ss.queues(), hosts: map[*block.Server]*host{}, refusesPlain: ss.b.Kind != block.HTTP,
		handshakes: ss.handshakeCounter("client", "TLS handshakes with clients."),
	}
	standard := ss.secured[a.Default]
	for _, server := range a.Servers {
		own := ss.secured[server]
		h := &host{site: own, server: server, certified: own, sessions: own.sessions}
		if a.Protocols != nil {
			h.protocols = a.Protocols(server)
		}
		server.Certificates = ss.certificatesOf(own)
		if !own.hasCertificate() {
			h.certified = standard
		}
		if !h.certified.hasCertificate() && !own.reject {
			return nil, server.Scope.Pos().Errorf(`no "ssl_certificate" is defined for the "listen ... %s" directive`, secureFlag(a)).
				Hint(`add ssl_certificate and ssl_certificate_key, or "ssl_reject_handshake on"`)
		}
		if a.Has("quic") && !own.versions.Has(tls.VersionTLS13) {
			return nil, server.Scope.Pos().Errorf(`"ssl_protocols" must enable TLSv1.3 for the "listen ... quic" directive`).
				Hint("QUIC has no other version: add TLSv1.3")
		}
		// In nginx the default server's cache and keys serve the whole address.
		h.sessions.cache = cmp.Or(h.sessions.cache, standard.sessions.cache)
		if h.sessions.keys != nil && !h.sessions.keys.fixed && standard.sessions.keys != nil && standard.sessions.keys.fixed {
			h.sessions.keys = standard.sessions.keys
		}
		ln.hosts[server] = h
	}
	ln.echKeys, err = ss.echKeys(ss.section.At(a.Default.Scope).echFiles)
	return ln, err
}

func (ss *Servers) certificatesOf(s *site) (list []block.Certificate) {
	for _, c := range s.own {
		list = append(list, block.Certificate{File: shownPath(ss.b.ConfPath(""), c.source.Source), At: c.source.at, Leaf: c.Leaf})
	}
	return list
}

// issuerOf looks for a certificate's issuer in its own file, and then among the trusted ones.
func (ss *Servers) issuerOf(id *pki.Identity, settings *serverSettings) (*x509.Certificate, error) {
	if issuer := pki.Issuer(id.Leaf, id.Chain[1:]); issuer != nil {
		return issuer, nil
	}
	trusted, err := ss.authoritiesIn(x509.ExtKeyUsageClientAuth, settings.clientCAs, settings.trusted)
	if err != nil {
		return nil, err
	}
	return pki.Issuer(id.Leaf, trusted.All), nil
}
