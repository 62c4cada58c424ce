package pki

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// RevocationLists are the CRLs of a file.
type RevocationLists struct{ byIssuer map[name][]*revocationList }

type revocationList struct {
	signed                 signed
	thisUpdate, nextUpdate time.Time
	serials                map[string]bool
	// scope is the issuing distribution point of a list that covers only some certificates.
	scope distributionPoint
	// partial tells a list that can revoke but not clear, such as a delta.
	partial bool
	// signer was found to have signed it. Hashing a long list for each handshake would be slow.
	signer atomic.Pointer[x509.Certificate]
}

// listContent is read here because crypto/x509 refuses version 1, which "openssl ca" writes by default.
type listContent struct {
	Version    int `asn1:"optional"`
	Algorithm  pkix.AlgorithmIdentifier
	Issuer     asn1.RawValue
	ThisUpdate time.Time
	NextUpdate time.Time                 `asn1:"optional"`
	Revoked    []pkix.RevokedCertificate `asn1:"optional"`
	Extensions []pkix.Extension          `asn1:"optional,explicit,tag:0"`
}

type distributionPoint struct {
	Name           asn1.RawValue  `asn1:"optional,tag:0"`
	OnlyLeaves     bool           `asn1:"optional,tag:1"`
	OnlyCAs        bool           `asn1:"optional,tag:2"`
	OnlyReasons    asn1.BitString `asn1:"optional,tag:3"`
	Indirect       bool           `asn1:"optional,tag:4"`
	OnlyAttributes bool           `asn1:"optional,tag:5"`
}

var (
	deltaID             = asn1.ObjectIdentifier{2, 5, 29, 27}
	distributionPointID = asn1.ObjectIdentifier{2, 5, 29, 28}
	authorityKeyID      = asn1.ObjectIdentifier{2, 5, 29, 35}
)

// ParseRevocationLists reads a PEM file.
func ParseRevocationLists(text []byte) (*RevocationLists, error) {
	blocks, err := wholeBlocks(text, "X509 CRL")
	if err == nil && blocks == nil {
		err = errors.New("no revocation list in PEM format")
	}
	lists := &RevocationLists{byIssuer: map[name][]*revocationList{}}
	for _, block := range blocks {
		list, issuer, err := parseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("a revocation list is damaged: %w", err)
		}
		lists.byIssuer[issuer] = append(lists.byIssuer[issuer], list)
	}
	return lists, err
}

func parseRevocationList(der []byte) (*revocationList, name, error) {
	list := &revocationList{serials: map[string]bool{}}
	var content listContent
	if _, err := asn1.Unmarshal(der, &list.signed); err != nil {
		return nil, "", err
	}
	if _, err := asn1.Unmarshal(list.signed.Content.FullBytes, &content); err != nil {
		return nil, "", err
	}
	list.thisUpdate = content.ThisUpdate
	list.nextUpdate = content.NextUpdate
	for _, entry := range content.Revoked {
		list.serials[entry.SerialNumber.String()] = true
		if slices.ContainsFunc(entry.Extensions, func(e pkix.Extension) bool { return e.Critical }) {
			list.partial = true
		}
	}
	for _, e := range content.Extensions {
		switch {
		case e.Id.Equal(distributionPointID):
			_, err := asn1.Unmarshal(e.Value, &list.scope)
			if scope := &list.scope; err != nil || scope.OnlyReasons.BitLength > 0 || scope.Indirect || scope.OnlyAttributes {
				list.partial = true
			}
		case e.Id.Equal(deltaID), e.Critical && !e.Id.Equal(authorityKeyID):
			list.partial = true
		}
	}
	return list, canonical(content.Issuer.FullBytes), nil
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
	fault, cleared := faultNoCRL, false
	for _, list := range r.byIssuer[canonical(cert.RawIssuer)] {
		switch {
		case !list.signedBy(issuer):
			fault = faultCRLSignature
		case list.serials[cert.SerialNumber.String()]:
			return faultRevoked
		case !list.covers(cert) && !selfSigned(cert):
		case now.Before(list.thisUpdate):
			fault = faultCRLNotYetValid
		case !list.nextUpdate.IsZero() && now.After(list.nextUpdate):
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
	if !allows(issuer, x509.KeyUsageCRLSign) || !l.signed.by(issuer) {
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
		encoded, err := asn1.Marshal(asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: uriName, Bytes: []byte(url)})
		return err == nil && bytes.Contains(l.scope.Name.Bytes, encoded)
	})
}
