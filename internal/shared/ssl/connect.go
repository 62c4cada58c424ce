package ssl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"warmline/internal/conf"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/tls/openssl"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
	"warmline/internal/upstream/pool"
)

// A HandshakeError is a failure to secure a connection to a backend. Its text is a line for the log.
type HandshakeError struct {
	Err error
	// prefix is that of the directives, for hints.
	prefix string
}

// Unwrap returns the cause.
func (e HandshakeError) Unwrap() error { return e.Err }

func (e HandshakeError) Error() string {
	const doing = " while SSL handshaking to upstream"
	if refused, ok := errors.AsType[refusal](e.Err); ok {
		return string(refused) + doing
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](e.Err); plain {
		return "SSL_do_handshake() failed (wrong version number: the backend does not seem to speak TLS)" + doing
	}
	switch e.Err {
	case loop.ErrTimeout:
		return "upstream timed out (" + conf.Cause(e.Err) + ")" + doing
	case io.EOF, io.ErrUnexpectedEOF:
		return "peer closed connection in SSL handshake" + doing
	}
	return "SSL_do_handshake() failed (" + explainFailure(e.Err, e.prefix) + ")" + doing
}

// A refusal is our own reason not to trust a backend.
type refusal string

func (r refusal) Error() string { return string(r) }

// Handshake implements [pool.Handshaker].
func (c *Connector) Handshake(t *loop.Task, conn *pool.Conn, deadline loop.Instant) error {
	secured := new(tlsconn.Conn)
	conn.SetNoDelay()
	config := c.config(conn.Key().TLSName, conn.Dest())
	if c.own != nil {
		// Like OpenSSL, send it even if the backend names other authorities. It may ask in a renegotiation.
		own := c.own.Certificate
		own.PrivateKey = secured.Key(own.PrivateKey)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	}
	err := secured.Connect(t, &conn.Conn, config, &c.queues[t.Loop.ID], deadline)
	c.handshakes.Add(t.Loop.ID, outcomeOf(secured, err), 1)
	if err != nil {
		return HandshakeError{err, c.prefix}
	}
	// crypto/tls keeps the configuration, and through this would keep ours.
	// It refuses a renegotiation with another certificate, so there is nothing more to verify.
	config.VerifyConnection = nil
	conn.Layer = secured
	return nil
}

func (c *Connector) config(name string, dest *pool.Dest) *tls.Config {
	config := &tls.Config{
		NextProtos: c.protocols, CipherSuites: c.ciphers.IDs(), CurvePreferences: c.curves, DynamicRecordSizingDisabled: true,
		Renegotiation: tls.RenegotiateFreelyAsClient,
		// crypto/tls knows neither Common Names, nor depths, nor revocation.
		InsecureSkipVerify: true, // VerifyConnection does it, for resumed sessions too
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(state, name) },
	}
	config.MinVersion, config.MaxVersion = c.versions.Span(0)
	if c.sendName {
		config.ServerName = name
	}
	if c.sessions != nil {
		config.ClientSessionCache = sessionSlot{c.sessions, backendSessionKey{dest.Pool.Name, c.id, name, dest.Addr}}
	}
	return config
}

func (c *Connector) verify(state tls.ConnectionState, name string) error {
	if !c.versions.Has(state.Version) {
		return refusal("upstream chose " + openssl.VersionName(state.Version) + ", which is not allowed")
	}
	if c.verifier == nil {
		return nil
	}
	if _, fault := c.verifier.Verify(state.PeerCertificates, time.Now()); fault != nil {
		return refusal(fmt.Sprintf("upstream SSL certificate verify error: (%v)", fault))
	}
	if !pki.Matches(state.PeerCertificates[0], name) {
		return refusal(fmt.Sprintf("upstream SSL certificate does not match %q", name))
	}
	return nil
}

// A session is resumed only where its connection could have been reused.
type backendSessionKey struct {
	upstream, connector, name string
	addr                      netaddr.Addr
}

type backendSessions = cache[backendSessionKey, *tls.ClientSessionState]

func newBackendSessions() *backendSessions {
	const most = 4096
	return newCache[backendSessionKey, *tls.ClientSessionState](most)
}

// A sessionSlot is a [tls.ClientSessionCache] with a key of its own.
type sessionSlot struct {
	sessions *backendSessions
	key      backendSessionKey
}

func (s sessionSlot) Get(string) (*tls.ClientSessionState, bool) { return s.sessions.get(s.key) }

func (s sessionSlot) Put(_ string, session *tls.ClientSessionState) {
	if session == nil {
		s.sessions.remove(s.key)
	} else {
		s.sessions.put(s.key, session, 1, time.Now().Add(24*time.Hour))
	}
}
