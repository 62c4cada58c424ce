package tlsconn

import (
	"crypto/tls"
	"errors"

	"golang.org/x/crypto/cryptobyte"
)

// ErrDottedName is why crypto/tls calls some hellos malformed that OpenSSL takes.
var ErrDottedName = errors.New("the server name (SNI) ends in a dot, which TLS forbids; the client must send it without")

// helloExtras is what crypto/tls does not tell of a client's hello.
type helloExtras struct {
	// whole is false for a hello that is broken, or goes on in another record. Nothing is known of it.
	whole bool
	// maxFragment is the most plaintext that the client wants in a record, or 0.
	maxFragment  int32
	dottedName   bool
	sharesX25519 bool
}

// scanHello looks at a connection's first record.
func scanHello(record cryptobyte.String) (found helloExtras) {
	const (
		beforeSessionID   = headerSize + 4 + 2 + 32 // the message's header, the version and the random
		serverName        = 0
		maxFragmentLength = 1
		keyShare          = 51
	)
	var skipped, extensions cryptobyte.String
	found.whole = record.Skip(beforeSessionID) &&
		record.ReadUint8LengthPrefixed(&skipped) && // the session ID
		record.ReadUint16LengthPrefixed(&skipped) && // the ciphers
		record.ReadUint8LengthPrefixed(&skipped) && // the compression methods
		record.ReadUint16LengthPrefixed(&extensions)
	var kind uint16
	var content cryptobyte.String
	for extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&content) {
		switch {
		case kind == serverName && len(content) > 0:
			found.dottedName = content[len(content)-1] == '.'
		case kind == maxFragmentLength && len(content) == 1 && content[0] >= 1 && content[0] <= 4:
			found.maxFragment = 256 << content[0]
		case kind == keyShare:
			found.sharesX25519 = hasShare(content, tls.X25519)
		}
	}
	return found
}

func hasShare(content cryptobyte.String, curve tls.CurveID) bool {
	var shares, key cryptobyte.String
	var id uint16
	content.ReadUint16LengthPrefixed(&shares)
	for shares.ReadUint16(&id) && shares.ReadUint16LengthPrefixed(&key) {
		if tls.CurveID(id) == curve {
			return true
		}
	}
	return false
}

// LacksX25519Share tells, during [Conn.Accept], that the client's hello is known to hold no key for that curve.
func (c *Conn) LacksX25519Share() bool {
	h := c.handshake
	return h != nil && h.hello.whole && !h.hello.sharesX25519
}
