package ssl

import (
	"strings"

	"warmline/internal/conf"
)

// hints add a cause and a way out to errors of crypto/tls, mostly where OpenSSL would have gone on.
// It has no types for them, so they go by their text, which tests pin. A % stands for the directives' prefix.
var hints = []struct{ text, hint string }{
	{"failed to parse certificate from server",
		"the backend's certificate breaks the rules of X.509, and Go reads it even with verification off; issue it again"},
	{"failed to parse client certificate", "the client's certificate breaks the rules of X.509; issue it again"},
	{"unsupported type of public key", "the backend needs a key of the type RSA (not RSA-PSS), ECDSA or Ed25519"},
	{"remote error: tls: handshake failure",
		"the peer may want a certificate from us, or have only DHE ciphers or a key of the type RSA-PSS, which Go lacks; " +
			"give it ECDHE and a key of the type RSA or ECDSA"},
	{"peer doesn't support any of the certificate's signature algorithms", sha1Hint},
	{"missing signature_algorithms", sha1Hint},
	{"offered only unsupported versions", versionHint},
	{"selected unsupported protocol version", versionHint},
	{"no supported versions", versionHint},
}

const (
	sha1Hint    = "Go's TLS 1.2 does not sign with SHA-1, even at @SECLEVEL=0; a client that knows nothing else must use TLS 1.0 or 1.1"
	versionHint = "see %protocols; TLSv1 and TLSv1.1 also need @SECLEVEL=0 in %ciphers"
)

func explainFailure(err error, prefix string) string {
	cause := conf.Cause(err)
	for _, h := range hints {
		if strings.Contains(err.Error(), h.text) {
			return cause + ": " + strings.ReplaceAll(h.hint, "%", prefix)
		}
	}
	return cause
}
