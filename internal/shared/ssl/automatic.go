package ssl

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"warmline/internal/loop"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
)

// challengeProtocol is the name by ALPN of TLS-ALPN-01 (RFC 8737).
const challengeProtocol = "acme-tls/1"

var errNotIssued = errors.New("the certificate has not been issued yet")

// An Automation is what handshakes need of ACME.
type Automation struct {
	// Source returns nil for a server without acme_certificate. Its result returns nil until there is a certificate.
	Source func(*block.Server) func() *pki.Identity
	// Challenge, unless nil, returns the certificate that answers an authority. It may park the task.
	Challenge func(t *loop.Task, serverName string) (*tls.Certificate, error)
}

// Automate is called as the load finishes. Where a certificate is just ACME's two variables, handshakes skip them.
func (ss *Servers) Automate(a Automation) {
	for address, ln := range ss.listeners {
		if address.Has("ssl") {
			ln.challenge = a.Challenge
		}
		for server, h := range ln.hosts {
			if h.certified != h.site {
				server = address.Default
			}
			if !isOnly(h.certified.certificates, "acme_certificate") || !isOnly(h.certified.keys, "acme_certificate_key") {
				continue
			}
			h.automatic = a.Source(server)
			if h.automatic == nil && !h.reject {
				ss.warn(server.Scope.Pos(), `every handshake will fail: the server uses $acme_certificate, but has no "acme_certificate"`)
			}
		}
	}
}

func isOnly(files []file, variable string) bool {
	return len(files) == 1 && slices.Contains([]string{"$" + variable, "${" + variable + "}"}, strings.ToLower(files[0].Source))
}

func (hs *handshake) automaticCredentials() ([]credential, error) {
	id := hs.host.automatic()
	if id == nil {
		return nil, errNotIssued
	}
	hs.automatic[0].Identity = id
	return hs.automatic[:], nil
}

func (ln *listener) isChallenge(hello *tls.ClientHelloInfo) bool {
	return ln.challenge != nil && len(hello.SupportedProtos) == 1 && hello.SupportedProtos[0] == challengeProtocol
}

// answerChallenge leaves the handshake without a host, so that the connection ends with it.
func (hs *handshake) answerChallenge(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	cert, err := hs.challenge(hs.greeting.Task, hello.ServerName)
	if err != nil {
		return nil, err
	}
	return &tls.Config{SessionTicketsDisabled: true, NextProtos: []string{challengeProtocol}, Certificates: []tls.Certificate{*cert}}, nil
}
