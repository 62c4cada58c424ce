package pki

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// Responses (RFC 6960, 4.2.1) are read here because x/crypto/ocsp knows neither RSA-PSS nor
// Ed25519, looks only at the first certificate, and does not compare the issuer.

type outerResponse struct {
	Status asn1.Enumerated
	Body   struct {
		Type  asn1.ObjectIdentifier
		Bytes []byte
	} `asn1:"optional,explicit,tag:0"`
}

type basicResponse struct {
	Content      asn1.RawValue
	Algorithm    pkix.AlgorithmIdentifier
	Signature    asn1.BitString
	Certificates []asn1.RawValue `asn1:"optional,explicit,tag:0"`
}

type responseContent struct {
	Version    int `asn1:"optional,explicit,tag:0"`
	Responder  asn1.RawValue
	ProducedAt time.Time `asn1:"generalized"`
	Answers    []answer
}

type answer struct {
	About struct {
		Hash                  pkix.AlgorithmIdentifier
		IssuerName, IssuerKey []byte
		Serial                *big.Int
	}
	// Status is told by its tag.
	Status     asn1.RawValue
	ThisUpdate time.Time `asn1:"generalized"`
	NextUpdate time.Time `asn1:"optional,generalized,explicit,tag:0"`
}

var errNoResponse = errors.New("no OCSP response in DER format")

// CheckStaple tells whether a file holds an OCSP response at all.
func CheckStaple(raw []byte) error {
	if _, err := asn1.Unmarshal(raw, new(outerResponse)); err != nil {
		return errNoResponse
	}
	return nil
}

func parseResponse(raw []byte) (basic basicResponse, answers []answer, err error) {
	var outer outerResponse
	var content responseContent
	if _, err := asn1.Unmarshal(raw, &outer); err != nil {
		return basic, nil, errNoResponse
	}
	if outer.Status != 0 {
		return basic, nil, fmt.Errorf("OCSP response not successful (%d)", outer.Status)
	}
	if _, err := asn1.Unmarshal(outer.Body.Bytes, &basic); err != nil {
		return basic, nil, errNoResponse
	}
	if _, err := asn1.Unmarshal(basic.Content.FullBytes, &content); err != nil {
		return basic, nil, errNoResponse
	}
	return basic, content.Answers, nil
}

func (q *Question) read(raw []byte, now time.Time) (*Status, error) {
	basic, answers, err := parseResponse(raw)
	if err != nil {
		return nil, err
	}
	if !q.Unverified && !q.isGenuine(&basic, now) {
		return nil, errors.New("the OCSP response is not signed by the issuer or its delegate")
	}
	i := slices.IndexFunc(answers, q.isAnsweredBy)
	if i < 0 {
		return nil, errors.New("certificate status not found in the OCSP response")
	}
	a := answers[i]
	isOver := !a.NextUpdate.IsZero() && a.NextUpdate.Before(now.Add(-clockSkew))
	if isOver || a.ThisUpdate.After(now.Add(clockSkew)) {
		return nil, errors.New("the OCSP response is not current")
	}
	const good, revoked = 0, 1
	status := &Status{Raw: raw, Fault: faultUnknownStatus, Expires: a.NextUpdate}
	switch a.Status.Tag {
	case good:
		status.Fault = nil
	case revoked:
		status.Fault = faultRevoked
	}
	return status, nil
}

func (q *Question) isAnsweredBy(a answer) bool {
	hash := hashes[a.About.Hash.Algorithm.String()]
	return hash.Available() && a.About.Serial.Cmp(q.Certificate.SerialNumber) == 0 &&
		bytes.Equal(a.About.IssuerName, digestOf(hash, q.Issuer.RawSubject)) &&
		bytes.Equal(a.About.IssuerKey, digestOf(hash, keyInfoOf(q.Issuer).Key.RightAlign()))
}

func (q *Question) isGenuine(basic *basicResponse, now time.Time) bool {
	response := signed{basic.Content, basic.Algorithm, basic.Signature}
	return response.by(q.Issuer) || slices.ContainsFunc(basic.Certificates, func(raw asn1.RawValue) bool {
		delegate, err := x509.ParseCertificate(raw.FullBytes)
		return err == nil && slices.Contains(delegate.ExtKeyUsage, x509.ExtKeyUsageOCSPSigning) &&
			!hasUnknownCriticalExtension(delegate) && checkDates(delegate, now) == nil &&
			signedBy(delegate, q.Issuer) && response.by(delegate)
	})
}
