package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"time"
)

// Authorities are trusted certificates. As in OpenSSL, only one that signed
// itself ends a chain, unless "openssl x509 -addtrust" has marked it.
type Authorities struct {
	// All lists every certificate, in the order of the files.
	All []*x509.Certificate

	usage     x509.ExtKeyUsage
	bySubject map[name][]*x509.Certificate
	marks     map[*x509.Certificate]mark
}

// A mark is what the settings after a "TRUSTED CERTIFICATE" say about our usage.
type mark uint8

const (
	unmarked mark = iota
	markedTrusted
	markedRejected
)

// NewAuthorities returns an empty set, to verify clients or servers.
func NewAuthorities(usage x509.ExtKeyUsage) *Authorities {
	return &Authorities{usage: usage, bySubject: map[name][]*x509.Certificate{}, marks: map[*x509.Certificate]mark{}}
}

// Add reads a PEM file. It skips certificates that crypto/x509 refuses: system
// bundles have a few, and trusting less is safe.
func (a *Authorities) Add(text []byte) error {
	blocks, err := wholeBlocks(text, "CERTIFICATE")
	if err != nil {
		return err
	}
	before, refusal := len(a.All), errNoCertificate
	for _, block := range blocks {
		cert, settings, err := parseCertificate(block.Bytes)
		if err != nil {
			refusal = err
			continue
		}
		subject := canonical(cert.RawSubject)
		a.All = append(a.All, cert)
		a.bySubject[subject] = append(a.bySubject[subject], cert)
		a.marks[cert] = markFor(a.usage, settings)
	}
	if len(a.All) == before {
		return refusal
	}
	return nil
}

func markFor(usage x509.ExtKeyUsage, encoded []byte) mark {
	var settings struct {
		Trust  []asn1.ObjectIdentifier `asn1:"optional"`
		Reject []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	if len(encoded) == 0 {
		return unmarked
	}
	_, err := asn1.Unmarshal(encoded, &settings)
	covers := func(id asn1.ObjectIdentifier) bool {
		return usage.OID().EqualASN1OID(id) || x509.ExtKeyUsageAny.OID().EqualASN1OID(id)
	}
	switch {
	case err != nil || slices.ContainsFunc(settings.Reject, covers):
		return markedRejected
	case slices.ContainsFunc(settings.Trust, covers):
		return markedTrusted
	case len(settings.Trust) > 0:
		return markedRejected
	}
	return unmarked
}

// A path leads from a peer's certificate towards a root.
type path struct {
	certs []*x509.Certificate
	// presented is how many of the first certificates came from the peer and are not among the authorities.
	presented int
}

func (p *path) top() *x509.Certificate { return p.certs[len(p.certs)-1] }

// buildPath goes by names and key identifiers; signatures are checked later. Like
// OpenSSL it prefers a trusted issuer and never turns back, so its cost is bounded.
func (a *Authorities) buildPath(presented []*x509.Certificate, depth int, now time.Time) (path, *Fault) {
	const mostConsidered = 32
	p := path{certs: presented[:1:1], presented: 1}
	unused := slices.Clone(presented[1:min(len(presented), mostConsidered)])
	for !selfSigned(p.top()) && a.marks[p.top()] == unmarked {
		if len(p.certs) > depth+1 {
			return p, faultTooLong
		}
		issuer := likelyIssuer(p.top(), a.bySubject[canonical(p.top().RawIssuer)], now)
		switch {
		case issuer != nil && !slices.Contains(p.certs, issuer):
			p.certs = append(p.certs, issuer)
			continue
		case p.presented < len(p.certs):
			return p, faultNoRoot
		}
		issuer = likelyIssuer(p.top(), unused, now)
		if issuer == nil {
			return p, faultNoIssuer
		}
		unused = slices.DeleteFunc(unused, issuer.Equal)
		p.certs = append(p.certs, issuer)
		p.presented++
	}
	if p.presented == len(p.certs) {
		twins := a.bySubject[canonical(p.top().RawSubject)]
		i := slices.IndexFunc(twins, p.top().Equal)
		switch {
		case i < 0 && len(p.certs) == 1:
			return p, faultSelfSigned
		case i < 0:
			return p, faultSelfSignedChain
		}
		p.presented--
		p.certs = append(p.certs[:p.presented:p.presented], twins[i])
	}
	if a.marks[p.top()] == markedRejected {
		return p, faultRejected
	}
	return p, nil
}

// likelyIssuer returns the first current candidate that a certificate names, or else the one that ends last.
func likelyIssuer(cert *x509.Certificate, candidates []*x509.Certificate, now time.Time) (best *x509.Certificate) {
	for _, candidate := range candidates {
		switch {
		case !namesAsIssuer(cert, candidate):
		case checkDates(candidate, now) == nil:
			return candidate
		case best == nil || candidate.NotAfter.After(best.NotAfter):
			best = candidate
		}
	}
	return best
}

func namesAsIssuer(cert, issuer *x509.Certificate) bool {
	otherKey := cert.AuthorityKeyId != nil && issuer.SubjectKeyId != nil && !bytes.Equal(cert.AuthorityKeyId, issuer.SubjectKeyId)
	return !otherKey && sameName(cert.RawIssuer, issuer.RawSubject) && keyKindOf(issuer) == signatureOf(cert).keyKind
}

func selfSigned(c *x509.Certificate) bool { return namesAsIssuer(c, c) }

// selfIssued also holds for a certificate by which an authority vouches for its next key.
func selfIssued(c *x509.Certificate) bool { return sameName(c.RawSubject, c.RawIssuer) }

// Issuer returns the candidate that signed a certificate, or nil.
func Issuer(cert *x509.Certificate, candidates []*x509.Certificate) *x509.Certificate {
	for _, candidate := range candidates {
		if namesAsIssuer(cert, candidate) && signedBy(cert, candidate) {
			return candidate
		}
	}
	return nil
}
