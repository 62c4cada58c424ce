package tlsconn

import (
	"errors"

	"golang.org/x/crypto/cryptobyte"
)

// ErrDottedName is why crypto/tls calls some hellos malformed that OpenSSL takes.
var ErrDottedName = errors.New("the server name (SNI) ends in a dot, which TLS forbids; the client must send it without")

// helloExtras is what crypto/tls does not tell of a client's hello.
type helloExtras struct {
	// maxFragment is the most plaintext that the client wants in a record, or 0.
	maxFragment int32
	dottedName  bool
}

// scanHello looks at a connection's first record. It finds nothing in a hello that is broken or goes on in another.
func scanHello(record cryptobyte.String) (found helloExtras) {
	const (
		beforeSessionID   = headerSize + 4 + 2 + 32 // the message's header, the version and the random
		serverName        = 0
		maxFragmentLength = 1
	)
	var skipped, extensions cryptobyte.String
	wellFormed := record.Skip(beforeSessionID) &&
		record.ReadUint8LengthPrefixed(&skipped) && // the session ID
		record.ReadUint16LengthPrefixed(&skipped) && // the ciphers
		record.ReadUint8LengthPrefixed(&skipped) && // the compression methods
		record.ReadUint16LengthPrefixed(&extensions)
	if !wellFormed {
		return found
	}
	var kind uint16
	var content cryptobyte.String
	for extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&content) {
		switch {
		case kind == serverName && len(content) > 0:
			found.dottedName = content[len(content)-1] == '.'
		case kind == maxFragmentLength && len(content) == 1 && content[0] >= 1 && content[0] <= 4:
			found.maxFragment = 256 << content[0]
		}
	}
	return found
}
