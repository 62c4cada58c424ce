package pki

import (
	"crypto/ecdh"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"golang.org/x/crypto/cryptobyte"
)

// ParseECH reads the file that "openssl ech" writes: an X25519 key and a list
// of configurations. advertised ones are sent to clients that used another.
func ParseECH(text []byte, advertised bool) (keys []tls.EncryptedClientHelloKey, err error) {
	var secret *ecdh.PrivateKey
	for block := range Blocks(text, "PRIVATE KEY") {
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		secret, _ = key.(*ecdh.PrivateKey)
	}
	if secret == nil {
		return nil, errors.New("no X25519 private key in PEM format")
	}
	errList := errors.New("no well-formed ECHCONFIG block")
	for block := range Blocks(text, "ECHCONFIG") {
		var list, content cryptobyte.String
		if whole := cryptobyte.String(block.Bytes); !whole.ReadUint16LengthPrefixed(&list) {
			return nil, errList
		}
		for !list.Empty() {
			start := list
			if !list.Skip(2) || !list.ReadUint16LengthPrefixed(&content) {
				return nil, errList
			}
			keys = append(keys, tls.EncryptedClientHelloKey{
				Config: start[:len(start)-len(list)], PrivateKey: secret.Bytes(), SendAsRetry: advertised})
		}
	}
	if keys == nil {
		return nil, errList
	}
	return keys, nil
}
