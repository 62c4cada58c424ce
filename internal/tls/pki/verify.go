package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A Fault is why a certificate is not accepted, with OpenSSL's number and words.
type Fault struct {
	Code   int
	Reason string
}

func (f *Fault) Error() string { return fmt.Sprintf("%d:%s", f.Code, f.Reason) }

// LacksAuthority tells a fault whose only cause is that no trusted authority vouches for the certificate.
func (f *Fault) LacksAuthority() bool {
	return f == faultSelfSigned || f == faultSelfSignedChain || f == faultNoIssuer || f == faultLoneLeaf
}

var (
	faultUnspecified     = &Fault{1, "unspecified certificate verification error"}
	faultNoCRL           = &Fault{3, "unable to get certificate CRL"}
	faultCRLSignature    = &Fault{8, "CRL signature failure"}
	faultNotYetValid     = &Fault{9, "certificate is not yet valid"}
	faultExpired         = &Fault{10, "certificate has expired"}
	faultCRLNotYetValid  = &Fault{11, "CRL is not yet valid"}
	faultCRLExpired      = &Fault{12, "CRL has expired"}
	faultSelfSigned      = &Fault{18, "self-signed certificate"}
	faultSelfSignedChain = &Fault{19, "self-signed certificate in certificate chain"}
	faultNoIssuer        = &Fault{20, "unable to get local issuer certificate"}
	faultLoneLeaf        = &Fault{21, "unable to verify the first certificate"}
	faultTooLong         = &Fault{22, "certificate chain too long"}
	faultRevoked         = &Fault{23, "certificate revoked"}
	faultPathLength      = &Fault{25, "path length constraint exceeded"}
	faultPurpose         = &Fault{26, "unsuitable certificate purpose"}
	faultCritical        = &Fault{34, "unhandled critical extension"}
	faultConstraint      = &Fault{47, "permitted subtree violation"}
	faultWeakKey         = &Fault{66, "EE certificate key too weak"}
	faultInvalidCA       = &Fault{79, "invalid CA certificate"}
)

// Authorities are trusted certificates. As in OpenSSL, only one that signed itself ends a chain.
type Authorities struct {
	// All lists every certificate, for finding an issuer.
	All []*x509.Certificate

	usage                x509.ExtKeyUsage
	roots, intermediates *x509.CertPool
}

// NewAuthorities returns an empty set, to verify clients or servers.
func NewAuthorities(usage x509.ExtKeyUsage) *Authorities {
	return &Authorities{usage: usage, roots: x509.NewCertPool(), intermediates: x509.NewCertPool()}
}

// Add reads a PEM file. It skips certificates that crypto/x509 refuses: system
// bundles have a few, and trusting less is safe.
func (a *Authorities) Add(text []byte) error {
	blocks, err := wholeBlocks(text, "CERTIFICATE")
	if err != nil {
		return err
	}
	usable, refusal := false, errNoCertificate
	for _, block := range blocks {
		cert, settings, err := parseCertificate(block.Bytes)
		if err != nil {
			refusal = err
			continue
		}
		switch usable, a.All = true, append(a.All, cert); {
		case !trustedFor(a.usage, settings):
		case selfIssued(cert):
			a.roots.AddCert(cert)
		default:
			a.intermediates.AddCert(cert)
		}
	}
	if usable {
		return nil
	}
	return refusal
}

func selfIssued(c *x509.Certificate) bool {
	return bytes.Equal(c.RawSubject, c.RawIssuer) &&
		(c.AuthorityKeyId == nil || c.SubjectKeyId == nil || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId))
}

// trustedFor applies what "openssl x509 -addtrust" and "-addreject" wrote.
func trustedFor(usage x509.ExtKeyUsage, encoded []byte) bool {
	var settings struct {
		Trust  []asn1.ObjectIdentifier `asn1:"optional"`
		Reject []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	if len(encoded) == 0 {
		return true
	}
	_, err := asn1.Unmarshal(encoded, &settings)
	covers := func(id asn1.ObjectIdentifier) bool {
		return usage.OID().EqualASN1OID(id) || x509.ExtKeyUsageAny.OID().EqualASN1OID(id)
	}
	return err == nil && !slices.ContainsFunc(settings.Reject, covers) &&
		(len(settings.Trust) == 0 || slices.ContainsFunc(settings.Trust, covers))
}

// A Verifier judges the certificates that peers present.
type Verifier struct {
	Authorities *Authorities
	// Revoked, if set, must have a current list for every issuer in the chain.
	Revoked *RevocationLists
	// Depth is the most intermediate certificates.
	Depth int
	// StrongKeys refuses RSA keys below 2048 bits.
	StrongKeys bool
}

// Verify returns the chain from the peer's certificate, which comes first, to a root.
func (v *Verifier) Verify(presented []*x509.Certificate, now time.Time) ([]*x509.Certificate, *Fault) {
	a := v.Authorities
	options := x509.VerifyOptions{Roots: a.roots, Intermediates: a.intermediates, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{a.usage}}
	if len(presented) > 1 {
		options.Intermediates = a.intermediates.Clone()
	}
	for _, cert := range presented[1:] {
		options.Intermediates.AddCert(cert)
	}
	chains, err := presented[0].Verify(options)
	if err != nil {
		return nil, faultOf(err, presented, now)
	}
	if usage := presented[0].KeyUsage; usage != 0 && usage&(x509.KeyUsageDigitalSignature|x509.KeyUsageKeyEncipherment|x509.KeyUsageKeyAgreement) == 0 {
		return nil, faultPurpose
	}
	fault := faultTooLong
	for _, chain := range chains {
		switch {
		case len(chain) > v.Depth+2:
		case v.StrongKeys && slices.ContainsFunc(chain, HasWeakKey):
			fault = faultWeakKey
		default:
			if fault = v.Revoked.check(chain, now); fault == nil {
				return chain, nil
			}
		}
	}
	return nil, fault
}

// HasWeakKey tells an RSA key below 2048 bits.
func HasWeakKey(cert *x509.Certificate) bool {
	key, isRSA := cert.PublicKey.(interface{ Size() int })
	return isRSA && key.Size() < 2048/8
}

func faultOf(err error, presented []*x509.Certificate, now time.Time) *Fault {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		switch invalid.Reason {
		case x509.Expired:
			if now.Before(invalid.Cert.NotBefore) {
				return faultNotYetValid
			}
			return faultExpired
		case x509.IncompatibleUsage:
			return faultPurpose
		case x509.TooManyIntermediates:
			return faultPathLength
		case x509.NotAuthorizedToSign:
			return faultInvalidCA
		case x509.CANotAuthorizedForThisName:
			return faultConstraint
		}
	}
	if _, ok := errors.AsType[x509.UnhandledCriticalExtension](err); ok {
		return faultCritical
	}
	switch _, unknown := errors.AsType[x509.UnknownAuthorityError](err); {
	case !unknown:
		return faultUnspecified
	case selfIssued(presented[0]):
		return faultSelfSigned
	case selfIssued(presented[len(presented)-1]):
		return faultSelfSignedChain
	case len(presented) == 1:
		return faultLoneLeaf
	}
	return faultNoIssuer
}

// Matches tells whether a server's certificate is for a name. As in nginx, one without DNS names goes by its Common Name.
func Matches(cert *x509.Certificate, name string) bool {
	if cert.VerifyHostname(name) == nil {
		return true
	}
	if len(cert.DNSNames) > 0 {
		// nginx compares an address as text, so such certificates are in use.
		_, err := netip.ParseAddr(name)
		return err == nil && slices.Contains(cert.DNSNames, name)
	}
	byCommonName := x509.Certificate{DNSNames: []string{cert.Subject.CommonName}}
	return name != "" && (strings.EqualFold(cert.Subject.CommonName, name) || byCommonName.VerifyHostname(name) == nil)
}

// Issuer returns the candidate that signed a certificate, or nil.
func Issuer(cert *x509.Certificate, candidates []*x509.Certificate) *x509.Certificate {
	for _, candidate := range candidates {
		if bytes.Equal(candidate.RawSubject, cert.RawIssuer) && cert.CheckSignatureFrom(candidate) == nil {
			return candidate
		}
	}
	return nil
}
