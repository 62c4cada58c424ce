package ssl

import (
	"crypto/tls"
	"slices"

	"warmline/internal/tls/pki"
)

// An echOutcome is what became of a client's Encrypted Client Hello.
type echOutcome struct {
	tried     bool
	outerName string
}

func (ss *Servers) echKeys(files []file) (keys []tls.EncryptedClientHelloKey, err error) {
	for i, f := range files {
		text, err := ss.read(f, "ECH configuration")
		if err != nil {
			return nil, err
		}
		more, err := pki.ParseECH(text, i == 0)
		if err != nil {
			return nil, ss.explain(f, "ECH configuration", err)
		}
		keys = slices.Concat(keys, more)
	}
	return keys, nil
}

// offerECH is called with the outer hello.
func (hs *handshake) offerECH(hello *tls.ClientHelloInfo) ([]tls.EncryptedClientHelloKey, error) {
	hs.client.ech = echOutcome{tried: true, outerName: hello.ServerName}
	return hs.echKeys, nil
}
