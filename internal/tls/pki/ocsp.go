package pki

import (
	"cmp"
	"crypto/x509"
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
	responderTimeout = 60 * time.Second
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
	Timeout:       responderTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxResponse},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Ask blocks until the responder has answered.
func (q *Question) Ask() (*Status, error) {
	if q.URL() == "" {
		return nil, errors.New("no OCSP responder URL in the certificate")
	}
	encoded, err := ocsp.CreateRequest(q.Certificate, q.Issuer, nil)
	if err != nil {
		return nil, err
	}
	target := strings.TrimSuffix(q.URL(), "/") + "/" + url.QueryEscape(base64.StdEncoding.EncodeToString(encoded))
	response, err := responders.Get(target)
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
