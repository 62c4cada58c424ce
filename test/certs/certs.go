// Package certs makes certificates for tests.
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Cert is a certificate with its key. It can issue others.
type Cert struct {
	*x509.Certificate
	Key crypto.Signer
	// chain is the certificate and its intermediates.
	chain [][]byte
}

// An Option changes a certificate before it is signed.
type Option func(*Cert)

// Authority lets the certificate issue others.
func Authority(c *Cert) {
	c.IsCA = true
	c.BasicConstraintsValid = true
	c.DNSNames = nil
	c.KeyUsage |= x509.KeyUsageCertSign | x509.KeyUsageCRLSign
}

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

// RSA gives it a key of 2048 bits, in place of one on P-256. All share one key, which is slow to make.
func RSA(c *Cert) {
	c.Key = rsaKey()
	c.KeyUsage |= x509.KeyUsageKeyEncipherment
}

// ShortRSA gives it a key of 1024 bits.
func ShortRSA(c *Cert) { c.Key = must(rsa.GenerateKey(rand.Reader, 1024)) }

// Subject replaces its name, and takes its DNS names away.
func Subject(name pkix.Name) Option {
	return func(c *Cert) {
		c.Subject = name
		c.DNSNames = nil
	}
}

// Extension adds one that is already encoded, in place of any other of its kind.
func Extension(id []int, critical bool, value string) Option {
	return func(c *Cert) {
		c.ExtraExtensions = append(c.ExtraExtensions, pkix.Extension{Id: id, Critical: critical, Value: []byte(value)})
	}
}

// Expired makes it have ended an hour ago.
func Expired(c *Cert) { c.NotAfter = time.Now().Add(-time.Hour) }

// Names replaces its DNS names.
func Names(names ...string) Option { return func(c *Cert) { c.DNSNames = names } }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var serials atomic.Int64

// SelfSigned returns a certificate with a name as its Common Name and DNS name.
func SelfSigned(name string, options ...Option) *Cert { return issue(nil, name, options) }

// Issue is SelfSigned for a certificate that c signs.
func (c *Cert) Issue(name string, options ...Option) *Cert { return issue(c, name, options) }

func issue(issuer *Cert, name string, options []Option) *Cert {
	c := &Cert{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Certificate: &x509.Certificate{
		SerialNumber: big.NewInt(0xabc00 + serials.Add(1)), Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(60 * time.Hour), KeyUsage: x509.KeyUsageDigitalSignature,
	}}
	for _, option := range options {
		option(c)
	}
	signer := issuer
	if issuer == nil {
		signer = c
	}
	der := must(x509.CreateCertificate(rand.Reader, c.Certificate, signer.Certificate, c.Key.Public(), signer.Key))
	c.Certificate = must(x509.ParseCertificate(der))
	if issuer != nil {
		c.chain = slices.Concat([][]byte{der}, issuer.chain)
	}
	return c
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// PEM returns the certificate and its intermediates.
func (c *Cert) PEM() (text string) {
	for _, der := range c.TLS().Certificate {
		text += encode("CERTIFICATE", der)
	}
	return text
}

// KeyPEM returns the key.
func (c *Cert) KeyPEM() string {
	return encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(c.Key)))
}

// Bundle returns one file that serves as both certificate and key.
func (c *Cert) Bundle() string { return c.PEM() + c.KeyPEM() }

// TLS returns the form that crypto/tls takes.
func (c *Cert) TLS() tls.Certificate {
	if c.chain == nil {
		return tls.Certificate{Certificate: [][]byte{c.Raw}, PrivateKey: c.Key}
	}
	return tls.Certificate{Certificate: c.chain, PrivateKey: c.Key}
}

// CRL returns a current revocation list in PEM.
func (c *Cert) CRL(revoked ...*Cert) string {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(time.Hour)}
	for _, r := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: r.SerialNumber, RevocationTime: list.ThisUpdate})
	}
	return encode("X509 CRL", must(x509.CreateRevocationList(rand.Reader, list, c.Certificate, c.Key)))
}
