package pki

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// RevocationLists are the CRLs of a file.
type RevocationLists struct{ byIssuer map[string][]*revocationList }

type revocationList struct {
	// The current parser of crypto/x509 refuses version 1, which "openssl ca" writes by default.
	signed  *pkix.CertificateList
	serials map[string]bool
	// scope is the issuing distribution point of a list that covers only some certificates.
	scope distributionPoint
	// partial tells a list that can revoke but not clear, such as a delta.
	partial bool
	// signer was found to have signed it. Hashing a long list for each handshake would be slow.
	signer atomic.Pointer[x509.Certificate]
}

type distributionPoint struct {
	Name        asn1.RawValue  `asn1:"optional,tag:0"`
	OnlyLeaves  bool           `asn1:"optional,tag:1"`
	OnlyCAs     bool           `asn1:"optional,tag:2"`
	OnlyReasons asn1.BitString `asn1:"optional,tag:3"`
}

var distributionPointID = asn1.ObjectIdentifier{2, 5, 29, 28}

// ParseRevocationLists reads a PEM file.
func ParseRevocationLists(text []byte) (*RevocationLists, error) {
	blocks, err := wholeBlocks(text, "X509 CRL")
	if err == nil && blocks == nil {
		err = errors.New("no revocation list in PEM format")
	}
	lists := &RevocationLists{byIssuer: map[string][]*revocationList{}}
	for _, block := range blocks {
		signed, err := x509.ParseDERCRL(block.Bytes) //nolint:staticcheck // for version 1
		if err != nil {
			return nil, err
		}
		list, content := &revocationList{signed: signed, serials: map[string]bool{}}, &signed.TBSCertList
		for _, entry := range content.RevokedCertificates {
			list.serials[entry.SerialNumber.String()] = true
		}
		for _, extension := range content.Extensions {
			if extension.Id.Equal(distributionPointID) {
				_, err = asn1.Unmarshal(extension.Value, &list.scope)
				list.partial = list.partial || err != nil || list.scope.OnlyReasons.BitLength > 0
			} else if extension.Critical {
				list.partial = true
			}
		}
		content.RevokedCertificates = nil
		issuer := content.Issuer.String()
		lists.byIssuer[issuer] = append(lists.byIssuer[issuer], list)
	}
	return lists, err
}

func (r *RevocationLists) check(chain []*x509.Certificate, now time.Time) (fault *Fault) {
	if r == nil {
		return nil
	}
	for i, cert := range chain {
		switch found := r.checkOne(cert, chain[min(i+1, len(chain)-1)], now); {
		case found == faultRevoked:
			return found
		case fault == nil:
			fault = found
		}
	}
	return fault
}

func (r *RevocationLists) checkOne(cert, issuer *x509.Certificate, now time.Time) *Fault {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(cert.RawIssuer, &name) // a name that cannot be read has no list
	fault, cleared := faultNoCRL, false
	for _, list := range r.byIssuer[name.String()] {
		switch content := &list.signed.TBSCertList; {
		case !list.signedBy(issuer):
			fault = faultCRLSignature
		case list.serials[cert.SerialNumber.String()]:
			return faultRevoked
		case !list.covers(cert) && !selfIssued(cert):
		case now.Before(content.ThisUpdate):
			fault = faultCRLNotYetValid
		case !content.NextUpdate.IsZero() && now.After(content.NextUpdate):
			fault = faultCRLExpired
		default:
			cleared = true
		}
	}
	if cleared {
		return nil
	}
	return fault
}

func (l *revocationList) signedBy(issuer *x509.Certificate) bool {
	if known := l.signer.Load(); known != nil && known.Equal(issuer) {
		return true
	}
	if issuer.KeyUsage != 0 && issuer.KeyUsage&x509.KeyUsageCRLSign == 0 ||
		issuer.CheckCRLSignature(l.signed) != nil { //nolint:staticcheck // for version 1
		return false
	}
	l.signer.Store(issuer)
	return true
}

func (l *revocationList) covers(cert *x509.Certificate) bool {
	if l.partial || l.scope.OnlyLeaves && cert.IsCA || l.scope.OnlyCAs && !cert.IsCA {
		return false
	}
	return l.scope.Name.Bytes == nil || slices.ContainsFunc(cert.CRLDistributionPoints, func(url string) bool {
		const uriTag = 6
		encoded, err := asn1.Marshal(asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: uriTag, Bytes: []byte(url)})
		return err == nil && bytes.Contains(l.scope.Name.Bytes, encoded)
	})
}
