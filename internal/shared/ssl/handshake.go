package ssl

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/tlsconn"
)

// A handshake is one with a client. crypto/tls calls its methods on the greeting's task.
type handshake struct {
	*listener
	greeting *block.Greeting
	client   *client
	// host is nil until the client's hello has been read.
	host   *host
	config *tls.Config
	// automatic is room for a certificate from ACME.
	automatic [1]credential
}

var (
	errServerName  = errors.New("the server name cannot be matched")
	errCertificate = errors.New("no certificate could be loaded")
)

func (ln *listener) greet(g *block.Greeting) bool {
	const handshakeRecord, oldHello = 0x16, 0x80
	if g.Client.Secure() {
		g.Client.Logf(logging.Error, `a connection that has TLS already was passed to "listen ... ssl"`)
		return false
	}
	first, ok := peekFirstByte(g)
	if !ok {
		return false
	}
	if first != handshakeRecord && first&oldHello == 0 && !ln.refusesPlain {
		return true
	}
	hs := &handshake{listener: ln, greeting: g, client: new(client)}
	hs.config = &tls.Config{GetConfigForClient: hs.configure, SessionTicketsDisabled: true}
	if ln.echKeys != nil {
		hs.config.GetEncryptedClientHelloKeys = hs.offerECH
	}
	g.Client.Layer = hs.client
	g.Task.Client = hs
	loopID := g.Task.Loop.ID
	err := hs.client.Accept(g.Task, &g.Client.Conn, hs.config, &ln.queues[loopID], g.Deadline)
	hs.count(outcomeOf(&hs.client.Conn, err))
	if err != nil {
		hs.logFailure(err)
		return false
	}
	return hs.host != nil && hs.finish()
}

// count charges the default server with a handshake that never named one.
func (hs *handshake) count(result int) {
	l, server := hs.greeting.Task.Loop, hs.address.Default
	hs.handshakes.Add(l.ID, result, 1)
	if hs.host != nil {
		server = hs.host.server
	}
	if server.Account != nil {
		server.Account.On(l.ID, l.Now()).Handshakes[result]++
	}
}

func peekFirstByte(g *block.Greeting) (first byte, ok bool) {
	for {
		var room [1]byte
		_, err := g.Client.Peek(room[:])
		if err != loop.ErrAgain || !g.Task.Park(g.Deadline) {
			return room[0], err == nil
		}
	}
}

// Cancelled makes a handshake a [loop.Canceller], so that work queued for a client that has left is dropped.
func (hs *handshake) Cancelled() error {
	if hs.greeting.Client.HungUp() {
		return session.ErrClientGone
	}
	return nil
}

func (hs *handshake) logFailure(err error) {
	const doing = "while SSL handshaking"
	conn := hs.greeting.Client
	switch {
	case err == loop.ErrTimeout:
		conn.Logf(logging.Info, "client timed out (%s) %s", conf.Cause(err), doing)
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		conn.Logf(logging.Info, "peer closed connection in SSL handshake %s", doing)
	case err == tlsconn.ErrOverload:
		if now := conn.Loop.Now(); now-loop.Instant(hs.lastOverload.Load()) >= time.Second {
			hs.lastOverload.Store(int64(now))
			conn.Logf(logging.Warn, "%v; add an ECDSA certificate, or raise worker_processes", err)
		}
	case hs.host != nil && hs.host.reject:
		conn.Logf(logging.Info, "handshake rejected %s", doing)
	default:
		conn.Logf(logging.Info, "SSL_do_handshake() failed (%s) %s", explainFailure(err, "ssl_"), doing)
	}
}

func (hs *handshake) finish() bool {
	c, g := hs.client, hs.greeting
	c.LimitRecords(hs.host.recordSize)
	if hs.host.ramp.Timeout > 0 {
		c.RampRecords(hs.host.ramp)
	}
	state := c.State()
	if state.DidResume {
		c.offer = offer{}
		c.scheme = 0
	}
	// crypto/tls keeps the configuration, and through its callbacks would keep ours.
	// It does not promise to read only this field from now on; the tests of records and of memory pin that.
	*hs.config = tls.Config{DynamicRecordSizingDisabled: true}
	if len(state.PeerCertificates) == 0 {
		return true
	}
	c.verdict = hs.host.clients.judge(g.Task, g.Client, state.PeerCertificates)
	return !g.Client.Broken()
}

// configure is called with the client's hello.
func (hs *handshake) configure(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if hs.isChallenge(hello) {
		return hs.answerChallenge(hello)
	}
	c := hs.client
	c.offer = offer{hello.CipherSuites, hello.SupportedCurves, hello.SignatureSchemes}
	c.serverName = hello.ServerName
	if err := hs.chooseHost(); err != nil {
		return nil, err
	}
	h := hs.host
	config := &tls.Config{SessionTicketsDisabled: true, MinVersion: tls.VersionTLS10}
	hs.config = config
	if h.reject {
		return config, nil // without a certificate, crypto/tls sends unrecognized_name
	}
	config.NextProtos = h.protocols
	config.CurvePreferences = h.curves
	config.EncryptedClientHelloKeys = hs.echKeys
	version := hs.limitVersions(hello)
	credentials, err := hs.credentials()
	if err != nil {
		return nil, err
	}
	hs.choose(hello, version, credentials)
	if h.clients != nil {
		// The certificate is judged afterwards, so that a bad one gets a page and not an alert.
		config.ClientAuth = tls.RequestClientCert
		config.ClientCAs = h.clients.announced
		c.asked = true
	}
	h.sessions.attach(config, &c.session, hs.sessionContext(credentials))
	return config, nil
}

func (hs *handshake) chooseHost() error {
	hs.host = hs.findHostNow(hs.client)
	if hs.host == nil {
		hs.greeting.WithSession(func(s *session.Session) {
			if h := hs.findHost(hs.client, s.FindFirst); !s.Failed() {
				hs.host = h
			}
		})
	}
	if hs.host == nil {
		return errServerName
	}
	hs.greeting.Server = hs.host.server
	return nil
}

// sessionContext keeps a session to the name, certificates and terms that it was begun with.
func (hs *handshake) sessionContext(credentials []credential) digest {
	content := append(make([]byte, 0, 256), hs.host.terms[:]...)
	for _, cred := range credentials {
		content = append(content, cred.Digest[:]...)
	}
	return sha256.Sum256(append(content, strings.ToLower(hs.client.serverName)...))
}

// limitVersions returns the version that will be spoken. crypto/tls takes a
// range, so one in a gap of ssl_protocols is refused by raising the floor.
func (hs *handshake) limitVersions(hello *tls.ClientHelloInfo) (version uint16) {
	allowed, config := hs.host.versions, hs.config
	_, config.MaxVersion = allowed.Span(0)
	for _, offered := range hello.SupportedVersions {
		if offered <= config.MaxVersion {
			version = max(version, offered)
		}
	}
	config.MinVersion, _ = allowed.Span(version)
	return version
}

func (hs *handshake) credentials() ([]credential, error) {
	if hs.host.automatic != nil {
		return hs.automaticCredentials()
	}
	d := hs.host.certified.onDemand
	if d == nil {
		return hs.host.certified.own, nil
	}
	var found []credential
	hs.greeting.WithSession(func(s *session.Session) {
		for i := range d.certificates {
			id, _ := d.load(s, i)
			if id == nil {
				return
			}
			found = append(found, credential{Identity: id})
		}
	})
	switch {
	case hs.greeting.Client.HungUp():
		return nil, io.EOF // it has left while the files were read
	case len(found) < len(d.certificates):
		return nil, errCertificate
	}
	return found, nil
}
