package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
)

// A signed is the outer form of a certificate, a revocation list and an OCSP response.
type signed struct {
	Content   asn1.RawValue
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// A scheme is a kind of signature. crypto/x509 keeps its table of them to itself,
// and lacks some that OpenSSL writes, such as RSA-PSS with its longest salt.
type scheme struct {
	keyKind x509.PublicKeyAlgorithm
	hash    crypto.Hash
	pss     bool
}

const pssID = "1.2.840.113549.1.1.10"

var schemes = map[string]scheme{
	"1.2.840.113549.1.1.4":  {x509.RSA, crypto.MD5, false},
	"1.2.840.113549.1.1.5":  {x509.RSA, crypto.SHA1, false},
	"1.3.14.3.2.29":         {x509.RSA, crypto.SHA1, false},
	"1.2.840.113549.1.1.14": {x509.RSA, crypto.SHA224, false},
	"1.2.840.113549.1.1.11": {x509.RSA, crypto.SHA256, false},
	"1.2.840.113549.1.1.12": {x509.RSA, crypto.SHA384, false},
	"1.2.840.113549.1.1.13": {x509.RSA, crypto.SHA512, false},
	pssID:                   {x509.RSA, crypto.SHA1, true},
	"1.2.840.10045.4.1":     {x509.ECDSA, crypto.SHA1, false},
	"1.2.840.10045.4.3.1":   {x509.ECDSA, crypto.SHA224, false},
	"1.2.840.10045.4.3.2":   {x509.ECDSA, crypto.SHA256, false},
	"1.2.840.10045.4.3.3":   {x509.ECDSA, crypto.SHA384, false},
	"1.2.840.10045.4.3.4":   {x509.ECDSA, crypto.SHA512, false},
	"1.3.101.112":           {x509.Ed25519, 0, false},
}

var hashes = map[string]crypto.Hash{
	"1.3.14.3.2.26": crypto.SHA1, "2.16.840.1.101.3.4.2.4": crypto.SHA224, "2.16.840.1.101.3.4.2.1": crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384, "2.16.840.1.101.3.4.2.3": crypto.SHA512,
}

// schemeOf returns the zero scheme for one that we do not have.
func schemeOf(algorithm pkix.AlgorithmIdentifier) scheme {
	s := schemes[algorithm.Algorithm.String()]
	if !s.pss {
		return s
	}
	var parameters struct {
		Hash pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:0"`
	}
	if _, err := asn1.Unmarshal(algorithm.Parameters.FullBytes, &parameters); err != nil {
		return scheme{}
	}
	if parameters.Hash.Algorithm != nil {
		s.hash = hashes[parameters.Hash.Algorithm.String()]
	}
	return s
}

func digestOf(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}

// by tells whether the signature is that of a certificate's key.
func (s *signed) by(signer *x509.Certificate) bool {
	// A peer may send any key, and the work grows with the square of its size. OpenSSL has the same limit.
	const mostRSABits = 16384
	scheme, signature := schemeOf(s.Algorithm), s.Signature.RightAlign()
	if scheme.keyKind != keyKindOf(signer) || scheme.keyKind != x509.Ed25519 && !scheme.hash.Available() {
		return false
	}
	switch key := publicKeyOf(signer).(type) {
	case ed25519.PublicKey:
		return ed25519.Verify(key, s.Content.FullBytes, signature)
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, digestOf(scheme.hash, s.Content.FullBytes), signature)
	case *rsa.PublicKey:
		digest := digestOf(scheme.hash, s.Content.FullBytes)
		switch {
		case key.N.BitLen() > mostRSABits:
			return false
		case scheme.pss:
			return rsa.VerifyPSS(key, scheme.hash, digest, signature, nil) == nil
		}
		return rsa.VerifyPKCS1v15(key, scheme.hash, digest, signature) == nil
	}
	return false
}

func outerOf(cert *x509.Certificate) (s signed) {
	_, _ = asn1.Unmarshal(cert.Raw, &s) // what cannot be read has no scheme, and is signed by nobody
	return s
}

func signatureOf(cert *x509.Certificate) scheme { return schemeOf(outerOf(cert).Algorithm) }

func signedBy(cert, issuer *x509.Certificate) bool { return new(outerOf(cert)).by(issuer) }

type keyInfo struct {
	Algorithm pkix.AlgorithmIdentifier
	Key       asn1.BitString
}

func keyInfoOf(cert *x509.Certificate) (info keyInfo) {
	_, _ = asn1.Unmarshal(cert.RawSubjectPublicKeyInfo, &info) // crypto/x509 has parsed it before
	return info
}

// hasPSSKey tells an RSA key that is marked as being for PSS alone, which crypto/x509 does not read.
func hasPSSKey(cert *x509.Certificate) bool {
	return cert.PublicKey == nil && keyInfoOf(cert).Algorithm.Algorithm.String() == pssID
}

func keyKindOf(cert *x509.Certificate) x509.PublicKeyAlgorithm {
	if hasPSSKey(cert) {
		return x509.RSA
	}
	return cert.PublicKeyAlgorithm
}

func publicKeyOf(cert *x509.Certificate) crypto.PublicKey {
	if hasPSSKey(cert) {
		if key, err := x509.ParsePKCS1PublicKey(keyInfoOf(cert).Key.RightAlign()); err == nil {
			return key
		}
	}
	return cert.PublicKey
}
