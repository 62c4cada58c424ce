package acme

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
)

// A KeyKind is an algorithm and a size, as in "ecdsa:256".
type KeyKind string

// DefaultKey is the cheapest to sign with.
const DefaultKey KeyKind = "ecdsa:256"

var (
	curves   = map[KeyKind]elliptic.Curve{"ecdsa:256": elliptic.P256(), "ecdsa:384": elliptic.P384(), "ecdsa:521": elliptic.P521()}
	rsaSizes = map[KeyKind]int{"rsa:2048": 2048, "rsa:3072": 3072, "rsa:4096": 4096}
)

// ParseKeyKind reads an algorithm with an optional size.
func ParseKeyKind(text string) (KeyKind, bool) {
	switch text {
	case "ecdsa":
		return DefaultKey, true
	case "rsa":
		return "rsa:2048", true
	}
	kind := KeyKind(text)
	return kind, curves[kind] != nil || rsaSizes[kind] != 0
}

// generate returns a new key in PEM.
func (k KeyKind) generate() (string, error) {
	var key crypto.Signer
	var err error
	if curve := curves[k]; curve != nil {
		key, err = ecdsa.GenerateKey(curve, rand.Reader)
	} else {
		key, err = rsa.GenerateKey(rand.Reader, rsaSizes[k])
	}
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), err
}

// SignsRequests tells whether a key can be an account's.
func SignsRequests(key crypto.Signer) bool {
	switch public := key.Public().(type) {
	case *ecdsa.PublicKey:
		return public.Params().BitSize >= 256
	case *rsa.PublicKey:
		return public.N.BitLen() >= 2048
	}
	return false
}
