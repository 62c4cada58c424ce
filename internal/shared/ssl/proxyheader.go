package ssl

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"strconv"

	"warmline/internal/engine"
	"warmline/internal/tls/openssl"
	"warmline/internal/wire/proxyproto"
)

// Describe returns what the PROXY protocol tells a backend of a client's TLS, or nil if it has none.
func Describe(conn *engine.Client) *proxyproto.TLS {
	const unspecified = 1 // OpenSSL's code, which stands for a missing certificate
	c := clientOf(conn)
	if c == nil {
		return nil
	}
	state := c.State()
	t := &proxyproto.TLS{
		ServerName: c.serverName, Protocol: c.Protocol, Resumed: state.DidResume, Verify: unspecified,
		Version: openssl.VersionName(state.Version), Cipher: openssl.CipherName(state.CipherSuite),
		SignatureAlgorithm: signatureNames[c.shown.SignatureAlgorithm], KeyAlgorithm: keyName(c.shown),
	}
	if c.verdict == nil {
		return t
	}
	t.HasCertificate = true
	t.CommonName = state.PeerCertificates[0].Subject.CommonName
	t.Verify = 0
	if fault := c.verdict.fault; fault != nil {
		t.Verify = uint32(max(fault.Code, unspecified))
	}
	return t
}

// signatureNames are OpenSSL's.
var signatureNames = map[x509.SignatureAlgorithm]string{
	x509.SHA1WithRSA: "RSA-SHA1", x509.SHA256WithRSA: "RSA-SHA256", x509.SHA384WithRSA: "RSA-SHA384", x509.SHA512WithRSA: "RSA-SHA512",
	x509.SHA256WithRSAPSS: "RSASSA-PSS", x509.SHA384WithRSAPSS: "RSASSA-PSS", x509.SHA512WithRSAPSS: "RSASSA-PSS",
	x509.ECDSAWithSHA1: "ecdsa-with-SHA1", x509.ECDSAWithSHA256: "ecdsa-with-SHA256",
	x509.ECDSAWithSHA384: "ecdsa-with-SHA384", x509.ECDSAWithSHA512: "ecdsa-with-SHA512", x509.PureEd25519: "ED25519",
}

func keyName(cert *x509.Certificate) string {
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return "RSA" + strconv.Itoa(key.N.BitLen())
	case *ecdsa.PublicKey:
		return "EC" + strconv.Itoa(key.Params().BitSize)
	}
	return ""
}
