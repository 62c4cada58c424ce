// Package pki reads certificates, keys and revocation lists, and judges
// certificates as OpenSSL does for nginx, in its words. It knows nothing of
// configuration or of the loops; any goroutine may use what it returns.
package pki

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/youmark/pkcs8"
)

// Blocks yields the PEM blocks whose type ends in kind.
func Blocks(text []byte, kind string) iter.Seq[*pem.Block] {
	return func(yield func(*pem.Block) bool) {
		// Joining files that an editor has saved leaves byte order marks between them.
		rest := bytes.ReplaceAll(text, []byte("\xef\xbb\xbf"), nil)
		for {
			var block *pem.Block
			block, rest = pem.Decode(rest)
			if block == nil || strings.HasSuffix(block.Type, kind) && !yield(block) {
				return
			}
		}
	}
}

var (
	errNoCertificate = errors.New("no certificate in PEM format")
	errDamaged       = errors.New("a PEM block is damaged or cut short")
	errNoKey         = errors.New("no private key in PEM format")
	// ErrPassword means that no password opens a key.
	ErrPassword = errors.New("the key is encrypted, and no password fits")
	// ErrPSSKey means a certificate whose key needs signature schemes that crypto/tls lacks.
	ErrPSSKey = errors.New("its key is of the type RSA-PSS, which Go's TLS cannot use")
	// ErrMismatch means that a key is not the certificate's.
	ErrMismatch = errors.New("key values mismatch")
)

// wholeBlocks is Blocks for files in which a damaged block must not go unnoticed.
func wholeBlocks(text []byte, kind string) (blocks []*pem.Block, err error) {
	for block := range Blocks(text, kind) {
		blocks = append(blocks, block)
	}
	if bytes.Count(text, []byte(kind+"-----")) != 2*len(blocks) {
		return nil, errDamaged
	}
	return blocks, nil
}

// parseCertificate also returns the trust settings that follow a "TRUSTED CERTIFICATE".
func parseCertificate(der []byte) (cert *x509.Certificate, settings []byte, err error) {
	var outer asn1.RawValue
	settings, err = asn1.Unmarshal(der, &outer)
	if err == nil {
		cert, err = x509.ParseCertificate(outer.FullBytes)
	}
	return cert, settings, err
}

// ParseChain reads a certificate of ours, and those that follow it in its file.
func ParseChain(text []byte) (chain []*x509.Certificate, err error) {
	blocks, err := wholeBlocks(text, "CERTIFICATE")
	for _, block := range blocks {
		cert, _, err := parseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		chain = append(chain, cert)
	}
	if chain != nil && hasPSSKey(chain[0]) {
		return nil, ErrPSSKey
	}
	if err == nil && chain == nil {
		err = errNoCertificate
	}
	return chain, err
}

// IsEncrypted tells whether a key file needs a password.
func IsEncrypted(text []byte) bool { return bytes.Contains(text, []byte("ENCRYPTED")) }

// ParseKey reads a private key, trying each password if it is encrypted.
func ParseKey(text []byte, passwords []string) (crypto.Signer, error) {
	for block := range Blocks(text, "PRIVATE KEY") {
		if !strings.HasPrefix(block.Type, "ENCRYPTED") && block.Headers["DEK-Info"] == "" {
			return parsePlainKey(block.Bytes)
		}
		for _, password := range passwords {
			if key, err := decryptKey(block, []byte(password)); err == nil {
				return key, nil
			}
		}
		return nil, ErrPassword
	}
	return nil, errNoKey
}

func parsePlainKey(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return signer(x509.ParsePKCS8PrivateKey(der))
}

func signer(key crypto.PrivateKey, err error) (crypto.Signer, error) {
	if s, ok := key.(crypto.Signer); ok && err == nil {
		return s, nil
	}
	return nil, errors.New("the key is damaged, or is not RSA, ECDSA on a NIST curve, or Ed25519")
}

func decryptKey(block *pem.Block, password []byte) (key crypto.Signer, err error) {
	if block.Headers["DEK-Info"] != "" {
		der, err := x509.DecryptPEMBlock(block, password) //nolint:staticcheck // the format is weak, but people have such keys
		if err != nil {
			return nil, err
		}
		return parsePlainKey(der)
	}
	defer func() {
		if cause := recover(); cause != nil { // pkcs8 does not check the lengths in a damaged file
			err = fmt.Errorf("%v", cause)
		}
	}()
	return signer(pkcs8.ParsePKCS8PrivateKey(block.Bytes, password))
}

// An Identity is a certificate with its chain and its key.
type Identity struct {
	tls.Certificate
	Chain []*x509.Certificate
	// Digest tells one chain from another.
	Digest [sha256.Size]byte
}

// NewIdentity joins a chain and its key.
func NewIdentity(chain []*x509.Certificate, key crypto.Signer) (*Identity, error) {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	if !ok || !public.Equal(chain[0].PublicKey) {
		return nil, ErrMismatch
	}
	id := &Identity{Certificate: tls.Certificate{PrivateKey: key, Leaf: chain[0]}, Chain: chain}
	for _, cert := range chain {
		id.Certificate.Certificate = append(id.Certificate.Certificate, cert.Raw)
	}
	id.Digest = sha256.Sum256(bytes.Join(id.Certificate.Certificate, nil))
	return id, nil
}

// ParsePasswords reads a file with one password on each line.
func ParsePasswords(text []byte) (passwords []string) {
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\xef\xbb\xbf")) {
		line = strings.TrimRight(line, "\r\n")
		if line != "" {
			passwords = append(passwords, line)
		}
	}
	return passwords
}
