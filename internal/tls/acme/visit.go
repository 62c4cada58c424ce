package acme

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// The limits of one visit. An order that takes longer goes on in the next.
const (
	longestVisit   = 3 * time.Minute
	longestRequest = 30 * time.Second
	longestDial    = 10 * time.Second
	mostBytes      = 16 << 20
	largestHeader  = 64 << 10
)

// A visit is one try's dealings with the authority, by the holder of the store's lock.
type visit struct {
	*Settings
	issuer *Issuer
	client *acme.Client
	line   *line
}

func newVisit(i *Issuer, s *Settings) *visit {
	l := &line{bytesLeft: mostBytes, transport: &http.Transport{
		DialContext: s.dial, MaxResponseHeaderBytes: largestHeader,
		TLSClientConfig: &tls.Config{RootCAs: s.Roots, InsecureSkipVerify: !s.Verify},
	}}
	client := &acme.Client{Directory: s.Directory, UserAgent: s.UserAgent, HTTPClient: &http.Client{Transport: l, Timeout: longestRequest}}
	return &visit{Settings: s, issuer: i, client: client, line: l}
}

func (v *visit) end() { v.line.transport.CloseIdleConnections() }

// advice returns the authority's renewal information (RFC 9773), or nil. Without it, the earlier plan holds.
func (v *visit) advice(ctx context.Context, leaf *x509.Certificate) *acme.RenewalInfo {
	ctx, cancel := context.WithTimeout(ctx, longestRequest)
	defer cancel()
	info, err := v.client.GetRenewalInfo(ctx, leaf)
	if err != nil {
		return nil
	}
	return &info
}

func (v *visit) backoffAfter(err error) backoff {
	_, ofStore := errors.AsType[*fs.PathError](err)
	if ofStore || v.line.down || errors.Is(err, context.DeadlineExceeded) {
		return afterOutage
	}
	return afterRefusal
}

func (s *Settings) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: longestDial}
	host, port, err := net.SplitHostPort(address)
	if err != nil || s.Lookup == nil || net.ParseIP(host) != nil {
		return dialer.DialContext(ctx, network, address)
	}
	addrs, err := s.Lookup(ctx, host)
	for _, addr := range addrs {
		var conn net.Conn
		conn, err = dialer.DialContext(ctx, network, net.JoinHostPort(addr.String(), port))
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// A line carries a visit's requests, one at a time, and notes what acmez does not pass on.
type line struct {
	transport *http.Transport
	bytesLeft int
	// down tells that the last request got no answer, or a 5xx.
	down       bool
	retryAfter time.Time
}

// RoundTrip implements [http.RoundTripper].
func (l *line) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.transport.RoundTrip(request)
	l.down = err != nil || response.StatusCode >= http.StatusInternalServerError
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		l.retryAfter = parseRetryAfter(response.Header.Get("Retry-After"), time.Now())
	}
	response.Body = meteredBody{response.Body, l}
	return response, nil
}

// parseRetryAfter returns the zero time for what is neither seconds nor a date.
func parseRetryAfter(value string, now time.Time) time.Time {
	at, _ := http.ParseTime(value)
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		at = now.Add(time.Duration(seconds) * time.Second)
	}
	return earlier(at, now.Add(longestRetryAfter))
}

type meteredBody struct {
	io.ReadCloser
	line *line
}

var errTooMuch = errors.New("the authority has sent more than 16 MB")

func (b meteredBody) Read(p []byte) (int, error) {
	if b.line.bytesLeft <= 0 {
		return 0, errTooMuch
	}
	n, err := b.ReadCloser.Read(p)
	b.line.bytesLeft -= n
	return n, err
}

// isProblem tells whether the authority has answered with a problem of some type.
func isProblem(err error, kind string) bool {
	problem, ok := errors.AsType[acme.Problem](err)
	return ok && problem.Type == kind
}
