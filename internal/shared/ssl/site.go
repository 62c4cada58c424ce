package ssl

import (
	"cmp"
	"crypto/x509"
	"slices"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
)

// A site is one server's settings for handshakes, compiled.
type site struct {
	*common
	ownOrder, reject bool
	recordSize       int
	// own are the fixed certificates. With variables in their paths, onDemand is set instead.
	own      []credential
	onDemand *onDemand
	sessions sessionStore
	clients  *clientPolicy
}

// A credential is a certificate of ours, with the source of its OCSP response.
type credential struct {
	*pki.Identity
	staple *staple
}

func (s *site) hasCertificate() bool { return s.own != nil || s.onDemand != nil }

// sites compiles the servers of one configuration.
type sites struct {
	*loader
	section  *conf.Section[serverSettings]
	compiled map[*serverSettings]*site
	secured  map[*block.Server]bool
}

func newSites(l *loader, section *conf.Section[serverSettings]) *sites {
	return &sites{loader: l, section: section, compiled: map[*serverSettings]*site{}, secured: map[*block.Server]bool{}}
}

func (ss *sites) findServers() error {
	for _, a := range ss.b.Addresses() {
		for _, server := range a.Servers {
			ss.secured[server] = ss.secured[server] || a.Has("ssl")
		}
	}
	return nil
}

// guard compiles a server, and makes it check each request's connection.
func (ss *sites) guard(loc *httpd.Location) error {
	settings := ss.section.At(loc.Scope)
	if loc.Kind != httpd.ServerLevel || !ss.section.Written() && !ss.secured[loc.Server.Virtual] {
		return nil
	}
	s, known := ss.compiled[settings]
	if !known {
		var err error
		s, err = ss.compile(settings)
		if ss.compiled[settings] = s; err != nil {
			return err
		}
	}
	// After a reload a TLS connection may outlast the "ssl" on its address.
	if s != nil && (ss.secured[loc.Server.Virtual] || s.clients != nil) {
		loc.On(httpd.PostRead, s.clients.admit)
	}
	return nil
}

func (ss *sites) compile(settings *serverSettings) (*site, error) {
	c, err := settings.resolved()
	if err != nil {
		return nil, err
	}
	s := &site{common: c, ownOrder: settings.ownOrder, reject: settings.reject, recordSize: int(min(settings.bufferSize, 1<<20))}
	if err = ss.loadCertificates(s, settings); err != nil {
		return nil, err
	}
	if s.sessions, err = ss.sessionStore(settings); err != nil {
		return nil, err
	}
	if s.clients, err = ss.clientPolicy(settings, c); err != nil {
		return nil, err
	}
	return s, nil
}

func (ss *sites) loadCertificates(s *site, settings *serverSettings) error {
	if err := s.checkKeys("ssl_"); err != nil {
		return err
	}
	if s.hasVariableFiles() {
		if s.onDemand = ss.onDemand(s.common); settings.stapling {
			ss.warn(s.certificates[0].at, `"ssl_stapling" ignored, as the certificate's path holds variables`)
		}
		return nil
	}
	for i := range s.certificates {
		id, err := ss.identity(s.common, i)
		if err != nil {
			return err
		}
		if s.ciphers.Level >= 2 && pki.HasWeakKey(id.Leaf) {
			return s.certificates[i].at.Errorf("ee key too small").Hint("@SECLEVEL=2 needs an RSA key of 2048 bits")
		}
		cred := credential{Identity: id}
		if cred.staple, err = ss.stapleFor(id, s.certificates[i], settings); err != nil {
			return err
		}
		// As in OpenSSL, a later certificate replaces an earlier one with the same kind of key.
		s.own = append(slices.DeleteFunc(s.own, func(c credential) bool {
			return c.Leaf.PublicKeyAlgorithm == id.Leaf.PublicKeyAlgorithm
		}), cred)
	}
	return nil
}

func (ss *sites) warn(at conf.Pos, format string, args ...any) {
	ss.b.Schema.Warnings.Add(at, at.Errorf(format, args...))
}

// listen gives each TLS address its greeter.
func (ss *sites) listen() error {
	if len(ss.b.Schema.Errors) > 0 {
		return nil // some sites are missing
	}
	for _, a := range ss.b.Addresses() {
		if !a.Has("ssl") {
			continue
		}
		ln, err := ss.newListener(a)
		if ss.b.Schema.Errors.Add(a.Pos(), err); err == nil {
			a.AddGreeter(ln.greet)
		}
	}
	return nil
}

func (ss *sites) newListener(a *block.Address) (ln *listener, err error) {
	ln = &listener{
		address: a, gate: ss.gate("client"), hosts: map[*block.Server]*host{},
		handshakes: ss.handshakeCounter("client", "TLS handshakes with clients."),
	}
	standard := ss.compiled[ss.section.At(a.Default.Scope)]
	for _, server := range a.Servers {
		own := ss.compiled[ss.section.At(server.Scope)]
		h := &host{site: own, server: server, certified: own, protocols: a.Protocols(server), sessions: own.sessions}
		if !own.hasCertificate() {
			h.certified = standard
		}
		if !h.certified.hasCertificate() && !own.reject {
			return nil, server.Scope.Pos().Errorf(`no "ssl_certificate" is defined for the "listen ... ssl" directive`).
				Hint(`add ssl_certificate and ssl_certificate_key, or "ssl_reject_handshake on"`)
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

// issuerOf looks for a certificate's issuer in its own file, and then among the trusted ones.
func (ss *sites) issuerOf(id *pki.Identity, settings *serverSettings) (*x509.Certificate, error) {
	if issuer := pki.Issuer(id.Leaf, id.Chain[1:]); issuer != nil {
		return issuer, nil
	}
	trusted, err := ss.authoritiesIn(x509.ExtKeyUsageClientAuth, settings.clientCAs, settings.trusted)
	if err != nil {
		return nil, err
	}
	return pki.Issuer(id.Leaf, trusted.All), nil
}
