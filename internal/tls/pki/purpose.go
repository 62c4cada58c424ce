package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
)

var (
	keyUsageID      = asn1.ObjectIdentifier{2, 5, 29, 15}
	altNamesID      = asn1.ObjectIdentifier{2, 5, 29, 17}
	constraintsID   = asn1.ObjectIdentifier{2, 5, 29, 30}
	extendedUsageID = asn1.ObjectIdentifier{2, 5, 29, 37}
	netscapeTypeID  = asn1.ObjectIdentifier{2, 16, 840, 1, 113730, 1, 1}
	addressBlocksID = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 7}
	systemNumbersID = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 8}
	proxyInfoID     = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 14}
	ocspNoCheckID   = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 48, 1, 5}
	// handledHere are extensions that crypto/x509 may report as unhandled.
	handledHere = []asn1.ObjectIdentifier{altNamesID, constraintsID, netscapeTypeID, ocspNoCheckID}
)

// extension returns nil if the certificate has none of that kind.
func extension(cert *x509.Certificate, id asn1.ObjectIdentifier) *pkix.Extension {
	for i := range cert.Extensions {
		if cert.Extensions[i].Id.Equal(id) {
			return &cert.Extensions[i]
		}
	}
	return nil
}

func hasUnknownCriticalExtension(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.UnhandledCriticalExtensions, func(id asn1.ObjectIdentifier) bool {
		return !slices.ContainsFunc(handledHere, id.Equal)
	})
}

// allows tells that keyUsage is absent, or has one of the usages.
func allows(cert *x509.Certificate, usages x509.KeyUsage) bool {
	return extension(cert, keyUsageID) == nil || cert.KeyUsage&usages != 0
}

// allowsExtended tells the same of extendedKeyUsage. As in OpenSSL, "any" is none of them.
func allowsExtended(cert *x509.Certificate, usages ...x509.ExtKeyUsage) bool {
	return extension(cert, extendedUsageID) == nil ||
		slices.ContainsFunc(cert.ExtKeyUsage, func(usage x509.ExtKeyUsage) bool { return slices.Contains(usages, usage) })
}

// The bits of nsCertType.
const (
	netscapeClient    = 0
	netscapeServer    = 1
	netscapeAuthority = 5
)

// allowsNetscape tells the same of nsCertType.
func allowsNetscape(cert *x509.Certificate, bit int) bool {
	e := extension(cert, netscapeTypeID)
	if e == nil {
		return true
	}
	var bits asn1.BitString
	_, err := asn1.Unmarshal(e.Value, &bits)
	return err == nil && bits.At(bit) == 1
}

// isAuthority tells whether a certificate may issue others. Only at the top of
// a chain do the forms count that are older than basicConstraints.
func isAuthority(cert *x509.Certificate, isTop bool) bool {
	switch {
	case !allows(cert, x509.KeyUsageCertSign):
		return false
	case cert.BasicConstraintsValid || !isTop:
		return cert.IsCA
	}
	return cert.Version == 1 && selfSigned(cert) || extension(cert, keyUsageID) != nil ||
		extension(cert, netscapeTypeID) != nil && allowsNetscape(cert, netscapeAuthority)
}

// suits tells whether a certificate is meant for a TLS client or server, or for issuing to one.
func suits(cert *x509.Certificate, usage x509.ExtKeyUsage, isIssuer bool) bool {
	extended, netscapeBit := []x509.ExtKeyUsage{usage}, netscapeClient
	keyUsages := x509.KeyUsageDigitalSignature | x509.KeyUsageKeyAgreement
	if usage == x509.ExtKeyUsageServerAuth {
		extended = append(extended, x509.ExtKeyUsageMicrosoftServerGatedCrypto, x509.ExtKeyUsageNetscapeServerGatedCrypto)
		netscapeBit = netscapeServer
		keyUsages |= x509.KeyUsageKeyEncipherment
	}
	switch {
	case !allowsExtended(cert, extended...):
		return false
	case isIssuer:
		return isAuthority(cert, true)
	}
	return allows(cert, keyUsages) && allowsNetscape(cert, netscapeBit)
}
