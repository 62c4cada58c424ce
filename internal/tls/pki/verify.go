package pki

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"slices"
	"time"
)

// A Verifier judges the certificates that peers present.
//
// It does not use [x509.Certificate.Verify], which lets in certificates that
// OpenSSL refuses (it has no constraints on subjects, and few purposes), refuses
// others that OpenSSL takes, and gives one error for faults that nginx tells apart.
type Verifier struct {
	Authorities *Authorities
	// Revoked, if set, must have a current list for every issuer in the chain.
	Revoked *RevocationLists
	// Depth is the most intermediate certificates.
	Depth int
	// Level is OpenSSL's security level, from 0 to 2.
	Level int
}

// Verify returns the chain from the peer's certificate, which comes first, to a root.
func (v *Verifier) Verify(presented []*x509.Certificate, now time.Time) ([]*x509.Certificate, *Fault) {
	p, pathFault := v.Authorities.buildPath(presented, v.Depth, now)
	// nginx has OpenSSL go on after a fault, and reports the last. These are in the reverse of its order.
	fault := cmp.Or(
		checkResources(p.certs),
		checkConstraints(p.certs),
		checkSignaturesAndDates(p.certs, pathFault == nil, now),
		v.Revoked.check(p.certs, now),
		v.checkStrength(p.certs),
		v.checkExtensions(p),
		pathFault,
	)
	if fault != nil {
		return nil, fault
	}
	if HasWeakKey(presented[0], v.Level) {
		return nil, faultWeakKey
	}
	return p.certs, nil
}

func (v *Verifier) checkExtensions(p path) (fault *Fault) {
	intermediates := 0 // below the certificate, without those that are self-issued
	for i, cert := range p.certs {
		isIssuer, isTop := i > 0, i == len(p.certs)-1
		if hasUnknownCriticalExtension(cert) {
			fault = faultCritical
		}
		if extension(cert, proxyInfoID) != nil {
			fault = faultProxy
		}
		if isIssuer && !isAuthority(cert, isTop) {
			fault = faultInvalidCA
		}
		if v.Authorities.marks[cert] != markedTrusted && !suits(cert, v.Authorities.usage, isIssuer) {
			fault = faultPurpose
		}
		if cert.BasicConstraintsValid && cert.MaxPathLen >= 0 && intermediates > cert.MaxPathLen {
			fault = faultPathLength
		}
		if isIssuer && !selfIssued(cert) {
			intermediates++
		}
	}
	return fault
}

func (v *Verifier) checkStrength(chain []*x509.Certificate) (fault *Fault) {
	for i, cert := range chain {
		if i > 0 && HasWeakKey(cert, v.Level) {
			fault = faultWeakCAKey
		}
		hash := signatureOf(cert).hash
		if v.Level > 0 && i < len(chain)-1 && (hash == crypto.SHA1 || hash == crypto.MD5) {
			fault = faultWeakDigest
		}
	}
	return fault
}

// HasWeakKey tells a key that is too short for a security level. Only RSA can be, among the kinds that Go has.
func HasWeakKey(cert *x509.Certificate, level int) bool {
	fewestBits := [...]int{0, 1024, 2048}[level]
	key, isRSA := publicKeyOf(cert).(interface{ Size() int })
	return isRSA && key.Size() < fewestBits/8
}

// checkSignaturesAndDates goes from the top down. The top's own signature says nothing, and is not checked.
func checkSignaturesAndDates(chain []*x509.Certificate, trusted bool, now time.Time) (fault *Fault) {
	top := chain[len(chain)-1]
	switch {
	case trusted || selfSigned(top):
		fault = checkDates(top, now)
	case len(chain) == 1:
		fault = cmp.Or(checkDates(top, now), faultLoneLeaf)
	}
	for i, cert := range slices.Backward(chain[:len(chain)-1]) {
		issuer := chain[i+1]
		if !allows(issuer, x509.KeyUsageCertSign) {
			fault = faultMayNotSign
		}
		if !signedBy(cert, issuer) {
			fault = faultSignature
		}
		fault = cmp.Or(checkDates(cert, now), fault)
	}
	return fault
}

func checkDates(cert *x509.Certificate, now time.Time) *Fault {
	switch {
	case now.After(cert.NotAfter):
		return faultExpired
	case now.Before(cert.NotBefore):
		return faultNotYetValid
	}
	return nil
}

// checkResources refuses a peer that claims addresses or AS numbers (RFC 3779), as we cannot check the claim.
func checkResources(chain []*x509.Certificate) *Fault {
	if extension(chain[0], addressBlocksID) != nil || extension(chain[0], systemNumbersID) != nil {
		return faultResources
	}
	return nil
}
