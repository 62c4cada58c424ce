package ssl

import (
	"fmt"
	"sync"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/tls/pki"
)

const (
	stapleRetry   = 5 * time.Minute
	stapleRefresh = time.Hour
)

// stapleThreads fetch responses. Each certificate has at most one fetch in their queue.
var stapleThreads = loop.Threads{Limit: 16}

// A staple is the OCSP response for a certificate of ours. As in nginx it is
// fetched when a client first asks, and no handshake waits for it.
type staple struct {
	// question is nil for a response from a file.
	question *pki.Question
	runtime  *engine.Runtime
	name     string

	mu       sync.Mutex
	response []byte
	expires  time.Time
	due      time.Time
	fetching bool
}

func (ss *Servers) stapleFor(id *pki.Identity, cert file, s *serverSettings) (*staple, error) {
	if !s.stapling {
		return nil, nil
	}
	if f := s.staplingFile; f.Template != nil {
		response, err := ss.read(f, "OCSP response")
		if err == nil {
			err = ss.explain(f, "OCSP response", pki.CheckStaple(response))
		}
		return &staple{response: response}, err
	}
	issuer, err := ss.issuerOf(id, s)
	q := &pki.Question{Certificate: id.Leaf, Issuer: issuer, Responder: s.staplingResponder, Unverified: !s.staplingVerify}
	name := shownPath(ss.b.ConfPath(""), cert.Source)
	switch {
	case err != nil:
		return nil, err
	case issuer == nil:
		ss.warn(cert.at, `"ssl_stapling" ignored, issuer certificate not found for certificate "%s"`, name)
	case q.URL() == "":
		ss.warn(cert.at, `"ssl_stapling" ignored, no OCSP responder URL in the certificate "%s"`, name)
	default:
		return engine.Keep(ss.b, fmt.Sprintf("ssl staple %x %s %t", id.Digest, q.URL(), q.Unverified), func() *staple {
			return &staple{question: q, runtime: ss.b.Runtime, name: name}
		}), nil
	}
	return nil, nil
}

// current returns the response, or nil, and starts a fetch if one is due.
func (s *staple) current() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.question != nil && !s.fetching && now.After(s.due) {
		s.fetching = true
		stapleThreads.Go(s.fetch)
	}
	if !s.expires.IsZero() && now.After(s.expires) {
		return nil
	}
	return s.response
}

func (s *staple) fetch() {
	status, err := s.question.Ask()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetching = false
	s.due = time.Now().Add(stapleRetry)
	switch {
	case err != nil:
		s.log(conf.Cause(err))
	case status.Fault != nil:
		s.response = nil
		s.log(status.Fault.Reason)
	default:
		wait := stapleRefresh
		if !status.Expires.IsZero() {
			wait = min(wait, time.Until(status.Expires)-stapleRetry)
		}
		s.response = status.Raw
		s.expires = status.Expires
		s.due = time.Now().Add(max(wait, stapleRetry))
	}
}

func (s *staple) log(cause string) {
	s.runtime.ErrorLog().Printf(logging.Error, `%s while requesting certificate status, responder: %s, certificate: "%s"`,
		cause, s.question.URL(), s.name)
}

// Close does nothing. It lets a response be kept across reloads.
func (s *staple) Close() {}
