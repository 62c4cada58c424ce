package ssl

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/tlsconn"
	"warmline/internal/wire/http1"
)

// A listener shakes hands with the clients of one address.
type listener struct {
	address    *block.Address
	hosts      map[*block.Server]*host
	echKeys    []tls.EncryptedClientHelloKey
	gate       tlsconn.Gate
	handshakes *metric.Counter
}

// A host is a server as it appears on one address.
type host struct {
	*site
	server *block.Server
	// certified has the certificates: the site itself, or the default server's.
	certified *site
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
	offer      offer
	scheme     tls.SignatureScheme
	session    sessionStamp
	ech        echOutcome
	verdict    *verdict
}

// An offer is what a client's hello listed, for variables.
type offer struct {
	ciphers []uint16
	curves  []tls.CurveID
	schemes []tls.SignatureScheme
}

func clientOf(s *session.Session) *client {
	c, _ := s.Client.Layer.(*client)
	return c
}

// A greeting is one handshake with a client.
type greeting struct {
	*listener
	client *client
	step   *block.Greeting
	conn   *engine.Client
	task   *loop.Task
	host   *host
	config *tls.Config
}

var (
	errServerName  = errors.New("the server name cannot be matched")
	errCertificate = errors.New("no certificate could be loaded")
)

func (ln *listener) greet(step *block.Greeting) bool {
	t, c, deadline := step.Task, step.Client, step.Deadline
	const handshakeRecord, oldHello = 0x16, 0x80
	var first [1]byte
	for _, err := c.Peek(first[:]); err != nil; _, err = c.Peek(first[:]) {
		if err != loop.ErrAgain || !t.Park(deadline) {
			return false
		}
	}
	if first[0] != handshakeRecord && first[0]&oldHello == 0 {
		return true // plain HTTP, which gets status 497
	}
	g := &greeting{listener: ln, client: new(client), step: step, conn: c, task: t}
	g.config = &tls.Config{GetConfigForClient: g.configure, SessionTicketsDisabled: true}
	if ln.echKeys != nil {
		g.config.GetEncryptedClientHelloKeys = g.offerECH
	}
	c.Layer = g.client
	err := g.client.Handshake(t, &c.Conn, tls.Server, g.config, ln.gate, deadline)
	if ln.handshakes.Add(t.Loop.ID, outcomeOf(&g.client.Conn, err), 1); err != nil {
		g.logFailure(err)
		return false
	}
	g.finish()
	return true
}

func (g *greeting) logFailure(err error) {
	const doing = "while SSL handshaking"
	switch {
	case err == loop.ErrTimeout:
		g.conn.Logf(logging.Info, "client timed out (%s) %s", conf.Cause(err), doing)
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		g.conn.Logf(logging.Info, "peer closed connection in SSL handshake %s", doing)
	case g.host != nil && g.host.reject:
		g.conn.Logf(logging.Info, "handshake rejected %s", doing)
	default:
		g.conn.Logf(logging.Info, "SSL_do_handshake() failed (%s) %s", conf.Cause(err), doing)
	}
}

func (g *greeting) finish() {
	c := g.client
	c.SetRecordSize(g.host.recordSize)
	state := c.State()
	if state.DidResume {
		c.offer, c.scheme = offer{}, 0
	}
	// crypto/tls keeps the configuration, and through its callbacks would keep ours.
	*g.config = tls.Config{DynamicRecordSizingDisabled: true}
	if len(state.PeerCertificates) > 0 {
		c.verdict = g.host.clients.judge(g.task, g.conn, state.PeerCertificates)
	}
}

// configure is called, off the loop, with the client's hello.
func (g *greeting) configure(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := g.client
	c.offer = offer{hello.CipherSuites, hello.SupportedCurves, hello.SignatureSchemes}
	if err := g.chooseHost(hello.ServerName); err != nil {
		return nil, err
	}
	h, config := g.host, &tls.Config{SessionTicketsDisabled: true, MinVersion: tls.VersionTLS10}
	if g.config = config; h.reject {
		return config, nil // without a certificate, crypto/tls sends unrecognized_name
	}
	config.NextProtos, config.CurvePreferences, config.EncryptedClientHelloKeys = h.protocols, h.curves, g.echKeys
	version := g.limitVersions(hello)
	credentials, err := g.credentials()
	if err != nil {
		return nil, err
	}
	g.choose(hello, version, credentials)
	if h.clients != nil {
		// The certificate is judged afterwards, so that a bad one gets a page and not an alert.
		config.ClientAuth, config.ClientCAs = tls.RequestClientCert, h.clients.announced
	}
	h.sessions.attach(config, &c.session, g.sessionContext(credentials))
	return config, nil
}

// sessionContext keeps a session to the name, certificates and demands that it was begun with.
func (g *greeting) sessionContext(credentials []credential) digest {
	var content []byte
	for _, cred := range credentials {
		content = append(content, cred.Digest[:]...)
	}
	if clients := g.host.clients; clients != nil {
		content = append(content, clients.question[:]...)
	}
	return sha256.Sum256(append(content, strings.ToLower(g.client.serverName)...))
}

// chooseHost ignores what is not a host name, which could lead a certificate's path out of its folder.
func (g *greeting) chooseHost(asked string) (err error) {
	c, server := g.client, g.address.Default
	if name, _, valid := http1.SplitAuthority(strings.ToLower(asked)); valid {
		c.serverName, c.named = asked, g.address.HasName(name)
		server = g.address.FindServer(name, func(re *session.Regex, name string) bool {
			_, matched, failure := re.MatchPatiently(name, nil)
			if c.named = matched; failure != nil {
				err = errServerName
			}
			return matched
		})
	}
	g.host = g.hosts[server]
	g.step.Server = server
	return err
}

// limitVersions returns the version that will be spoken. crypto/tls takes a
// range, so one in a gap of ssl_protocols is refused by raising the floor.
func (g *greeting) limitVersions(hello *tls.ClientHelloInfo) (version uint16) {
	allowed, config := g.host.versions, g.config
	_, config.MaxVersion = allowed.Span(0)
	for _, offered := range hello.SupportedVersions {
		if offered <= config.MaxVersion {
			version = max(version, offered)
		}
	}
	config.MinVersion, _ = allowed.Span(version)
	return version
}

func (g *greeting) credentials() (found []credential, err error) {
	d := g.host.certified.onDemand
	if d == nil {
		return g.host.certified.own, nil
	}
	err = g.client.OnLoop(func() {
		g.step.WithSession(func(s *session.Session) {
			for i := range d.certificates {
				id, _ := d.load(s, i)
				if id == nil {
					found = nil
					return
				}
				found = append(found, credential{Identity: id})
			}
		})
	})
	if err == nil && found == nil {
		err = errCertificate
	}
	return found, err
}
