package ssl

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"slices"

	"warmline/internal/tls/openssl"
)

// choose picks the certificate, and below TLS 1.3 the cipher. crypto/tls
// ignores the order of its lists, so it is given only the one that OpenSSL
// would choose. If nothing fits, it gets everything and sends the right alert.
func (hs *handshake) choose(hello *tls.ClientHelloInfo, version uint16, credentials []credential) {
	chosen := credentials[0]
	if version == tls.VersionTLS13 {
		hs.pickByScheme(hello, version, credentials, &chosen)
		hs.avoidCostlyCurves(hello)
	} else if cipher := hs.pickCipher(hello, version, credentials, &chosen); cipher != nil {
		hs.config.CipherSuites = []uint16{cipher.ID}
	} else {
		hs.config.CipherSuites = hs.host.ciphers.IDs()
	}
	hs.client.shown = chosen.Leaf
	cert := chosen.Certificate
	cert.PrivateKey = hs.client.Key(cert.PrivateKey)
	if hs.client.scheme != 0 {
		cert.SupportedSignatureAlgorithms = []tls.SignatureScheme{hs.client.scheme}
	}
	const statusRequest = 5
	if chosen.staple != nil && slices.Contains(hello.Extensions, statusRequest) {
		cert.OCSPStaple = chosen.staple.current()
	}
	hs.config.Certificates = []tls.Certificate{cert}
}

var (
	autoCurves, _, _     = openssl.ParseCurves("auto")
	cheapCurves, _, _    = openssl.ParseCurves("auto:-secp384r1:-secp521r1")
	cheapestCurves, _, _ = openssl.ParseCurves("auto:-secp384r1:-secp521r1:-X25519")
)

// avoidCostlyCurves asks a client that leads with P-384 or P-521 for a cheaper key share, as
// OpenSSL does by default. crypto/tls would take the one it got. Where we have to ask anyway,
// we ask for P-256, which Go computes faster than X25519.
func (hs *handshake) avoidCostlyCurves(hello *tls.ClientHelloInfo) {
	hasP256 := slices.Contains(hello.SupportedCurves, tls.CurveP256)
	switch {
	case !slices.Equal(hs.host.curves, autoCurves):
	case hasP256 && hs.client.LacksX25519Share():
		hs.config.CurvePreferences = cheapestCurves
	case hasP256 || slices.Contains(hello.SupportedCurves, tls.X25519):
		hs.config.CurvePreferences = cheapCurves
	}
}

// ownSchemes is our order of signature algorithms, cheapest first.
var ownSchemes = []tls.SignatureScheme{
	tls.ECDSAWithP256AndSHA256, tls.ECDSAWithP384AndSHA384, tls.ECDSAWithP521AndSHA512, tls.Ed25519,
	tls.PSSWithSHA256, tls.PSSWithSHA384, tls.PSSWithSHA512, tls.PKCS1WithSHA256, tls.PKCS1WithSHA384, tls.PKCS1WithSHA512,
}

func (hs *handshake) pickByScheme(hello *tls.ClientHelloInfo, version uint16, credentials []credential, chosen *credential) bool {
	leading, other := hello.SignatureSchemes, ownSchemes
	if hs.host.ownOrder {
		leading, other = other, leading
	}
	for _, scheme := range leading {
		i := slices.IndexFunc(credentials, func(c credential) bool { return signs(c.Leaf, scheme, version) })
		if i >= 0 && slices.Contains(other, scheme) {
			*chosen = credentials[i]
			hs.client.scheme = scheme
			return true
		}
	}
	return false
}

func (hs *handshake) pickCipher(hello *tls.ClientHelloInfo, version uint16, credentials []credential, chosen *credential) *openssl.Cipher {
	mutual := slices.DeleteFunc(slices.Clone(hs.host.ciphers.Ciphers), func(c *openssl.Cipher) bool {
		return c.NeedsTLS12 && version < tls.VersionTLS12 || !slices.Contains(hello.CipherSuites, c.ID)
	})
	if !hs.host.ownOrder {
		place := map[uint16]int{}
		for _, c := range mutual {
			place[c.ID] = slices.Index(hello.CipherSuites, c.ID)
		}
		slices.SortFunc(mutual, func(a, b *openssl.Cipher) int { return place[a.ID] - place[b.ID] })
	}
	sharesCurve := slices.ContainsFunc(hs.host.curves, func(id tls.CurveID) bool {
		return id <= tls.X25519 && slices.Contains(hello.SupportedCurves, id) // the hybrids are for TLS 1.3
	})
	for _, cipher := range mutual {
		fitting := slices.DeleteFunc(slices.Clone(credentials), func(c credential) bool {
			curve := curveOf(c.Leaf)
			return cipher.ECDSA == (c.Leaf.PublicKeyAlgorithm == x509.RSA) || curve != 0 && !slices.Contains(hello.SupportedCurves, curve)
		})
		switch {
		case len(fitting) == 0, cipher.ECDHE && !sharesCurve:
		case !cipher.ECDHE || version < tls.VersionTLS12 || len(hello.SignatureSchemes) == 0:
			*chosen = fitting[0]
			return cipher
		case hs.pickByScheme(hello, version, fitting, chosen):
			return cipher
		}
	}
	return nil
}

func curveOf(cert *x509.Certificate) tls.CurveID {
	if key, ok := cert.PublicKey.(*ecdsa.PublicKey); ok {
		switch key.Params().BitSize {
		case 256:
			return tls.CurveP256
		case 384:
			return tls.CurveP384
		case 521:
			return tls.CurveP521
		}
	}
	return 0
}

var ecdsaCurves = map[tls.SignatureScheme]tls.CurveID{
	tls.ECDSAWithP256AndSHA256: tls.CurveP256, tls.ECDSAWithP384AndSHA384: tls.CurveP384, tls.ECDSAWithP521AndSHA512: tls.CurveP521,
}

// signs tells whether a certificate's key can make a kind of signature.
func signs(cert *x509.Certificate, scheme tls.SignatureScheme, version uint16) bool {
	switch key := cert.PublicKey.(type) {
	case *ecdsa.PublicKey:
		curve, isECDSA := ecdsaCurves[scheme]
		return isECDSA && (version < tls.VersionTLS13 || curve == curveOf(cert))
	case ed25519.PublicKey:
		return scheme == tls.Ed25519
	case *rsa.PublicKey:
		const smallestForSHA512 = 130
		switch scheme {
		case tls.PSSWithSHA256, tls.PSSWithSHA384:
			return true
		case tls.PSSWithSHA512:
			return key.Size() >= smallestForSHA512
		case tls.PKCS1WithSHA256, tls.PKCS1WithSHA384, tls.PKCS1WithSHA512:
			return version < tls.VersionTLS13
		}
	}
	return false
}
