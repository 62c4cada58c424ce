package tlsconn

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"io"
)

// Key returns the form of a private key to give crypto/tls for this connection.
// A key that is slow to use is used off the loop. For the others, the change of threads would cost more.
func (c *Conn) Key(key crypto.PrivateKey) crypto.PrivateKey {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return slowRSAKey{slowKey{key, c}, key}
	case *ecdsa.PrivateKey:
		if key.Curve != elliptic.P256() {
			return slowKey{key, c}
		}
	}
	return key
}

type slowKey struct {
	crypto.Signer
	conn *Conn
}

func (k slowKey) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	return k.compute(func() ([]byte, error) { return k.Signer.Sign(random, digest, options) })
}

func (k slowKey) compute(f func() ([]byte, error)) (result []byte, err error) {
	h := k.conn.handshake
	if h == nil {
		return f() // a renegotiation has no task to park
	}
	if refusal := h.queue.Compute(h.task, func() { result, err = f() }); refusal != nil {
		return nil, refusal
	}
	return result, err
}

// A slowRSAKey also serves the ciphers without forward secrecy.
type slowRSAKey struct {
	slowKey
	key *rsa.PrivateKey
}

func (k slowRSAKey) Decrypt(random io.Reader, message []byte, options crypto.DecrypterOpts) ([]byte, error) {
	return k.compute(func() ([]byte, error) { return k.key.Decrypt(random, message, options) })
}
