package pki

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ocsp"
)

const (
	// ResponderTimeout limits one question to a responder.
	ResponderTimeout = 60 * time.Second
	maxResponse      = 64 << 10
	clockSkew        = 5 * time.Minute
)

// The faults of a check by OCSP. OpenSSL has no numbers for them.
var (
	FaultNoStatus      = &Fault{50, "certificate status request failed"}
	faultUnknownStatus = &Fault{50, "certificate status unknown"}
)

// A Status is a responder's answer.
type Status struct {
	Raw []byte
	// Fault is nil if the certificate is good.
	Fault *Fault
	// Expires is zero if the responder names no time.
	Expires time.Time
}

// A Question asks a responder about a certificate.
type Question struct {
	Certificate, Issuer *x509.Certificate
	// Responder replaces the URL in the certificate.
	Responder string
	// Unverified accepts an answer whoever signed it.
	Unverified bool
}

// URL returns the responder's address, or "" if there is none that is plain HTTP.
func (q *Question) URL() string {
	i := slices.IndexFunc(q.Certificate.OCSPServer, func(url string) bool { return strings.HasPrefix(url, "http://") })
	if i < 0 {
		return q.Responder
	}
	return cmp.Or(q.Responder, q.Certificate.OCSPServer[i])
}

var responders = &http.Client{
	Timeout:       ResponderTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxResponse},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Ask blocks until the responder has answered.
func (q *Question) Ask(ctx context.Context) (*Status, error) {
	if q.URL() == "" {
		return nil, errors.New("no OCSP responder URL in the certificate")
	}
	encoded, err := ocsp.CreateRequest(q.Certificate, q.Issuer, nil)
	if err != nil {
		return nil, err
	}
	target := strings.TrimSuffix(q.URL(), "/") + "/" + url.QueryEscape(base64.StdEncoding.EncodeToString(encoded))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	response, err := responders.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the long URL
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("OCSP responder sent status %d", response.StatusCode)
	}
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
		return nil, err
	}
	return q.read(raw, time.Now())
}

func (q *Question) read(raw []byte, now time.Time) (*Status, error) {
	answer, err := ocsp.ParseResponseForCert(raw, q.Certificate, nil)
	switch {
	case err != nil:
		return nil, err
	case !q.Unverified && !q.mayAnswer(answer, now):
		return nil, errors.New("the OCSP response is not signed by the issuer or its delegate")
	case answer.ThisUpdate.After(now.Add(clockSkew)), !answer.NextUpdate.IsZero() && answer.NextUpdate.Before(now.Add(-clockSkew)):
		return nil, errors.New("the OCSP response is not current")
	}
	faults := map[int]*Fault{ocsp.Revoked: faultRevoked, ocsp.Unknown: faultUnknownStatus}
	return &Status{Raw: raw, Fault: faults[answer.Status], Expires: answer.NextUpdate}, nil
}

// mayAnswer relies on the parser having checked the signature of any certificate that came with the answer.
func (q *Question) mayAnswer(answer *ocsp.Response, now time.Time) bool {
	signer := answer.Certificate
	if signer == nil || bytes.Equal(signer.RawSubjectPublicKeyInfo, q.Issuer.RawSubjectPublicKeyInfo) {
		return answer.CheckSignatureFrom(q.Issuer) == nil
	}
	return slices.Contains(signer.ExtKeyUsage, x509.ExtKeyUsageOCSPSigning) && signer.CheckSignatureFrom(q.Issuer) == nil &&
		now.After(signer.NotBefore) && now.Before(signer.NotAfter)
}

// CheckStaple tells whether a file holds an OCSP response at all.
func CheckStaple(raw []byte) error {
	var outer struct {
		Status asn1.Enumerated
		Body   asn1.RawValue `asn1:"explicit,tag:0,optional"`
	}
	if _, err := asn1.Unmarshal(raw, &outer); err != nil {
		return errors.New("no OCSP response in DER format")
	}
	return nil
}
