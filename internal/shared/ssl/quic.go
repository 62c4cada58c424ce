package ssl

import (
	"crypto"
	"crypto/tls"
	"io"

	"warmline/internal/loop"
	"warmline/internal/shared/block"
)

// A QUICClient is the owner of a client of `listen ... quic`, whose handshake runs off the loop.
type QUICClient interface {
	// Handshake parks t until the handshake has ended. It runs the callbacks of config on
	// t. The configuration that those return is used elsewhere, but only until then.
	Handshake(t *loop.Task, config *tls.Config, deadline loop.Instant) (tls.ConnectionState, error)
}

// A quicListener gives QUIC's handshakes the same terms as a listener gives those over TCP.
type quicListener struct {
	*listener
	// signing has a place for each signature that may be computed at once, so that they leave processors to the loops.
	signing chan struct{}
}

func newQUICListener(ln *listener) *quicListener {
	ln.address.ECHKeys = ln.echKeys
	return &quicListener{ln, make(chan struct{}, len(ln.queues))}
}

func (ln *quicListener) greet(g *block.Greeting) bool {
	hs := &handshake{listener: ln.listener, greeting: g, client: new(client)}
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := hs.configure(hello)
		if err == nil && len(config.Certificates) > 0 {
			cert := &config.Certificates[0]
			cert.PrivateKey = queuedKey{cert.PrivateKey.(crypto.Signer), ln.signing}
		}
		return config, err
	}}
	if ln.echKeys != nil {
		config.GetEncryptedClientHelloKeys = hs.offerECH
	}
	g.Client.Layer = hs.client
	g.Task.Client = hs
	state, err := g.Owner().(QUICClient).Handshake(g.Task, config, g.Deadline)
	if err == nil {
		hs.client.Adopt(state)
	}
	hs.count(outcomeOf(&hs.client.Conn, err))
	if err != nil {
		hs.logFailure(err)
		return false
	}
	return hs.finish()
}

type queuedKey struct {
	crypto.Signer
	places chan struct{}
}

func (k queuedKey) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	k.places <- struct{}{}
	defer func() { <-k.places }()
	return k.Signer.Sign(random, digest, options)
}
