package acme_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

// advise makes the authority suggest a window for every renewal, and ask to be asked again at once.
func (a *authority) advise(from, until time.Time) {
	a.on(renewalInfo, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		_, _ = fmt.Fprintf(w, `{"suggestedWindow": {"start": %q, "end": %q}}`, from.Format(time.RFC3339), until.Format(time.RFC3339))
		return true
	})
}

// trustingAnyTime is trusting for a test that a slow machine must not fail by letting a certificate of seconds expire.
func (a *authority) trustingAnyTime(name string) *tls.Config {
	roots := a.trusting(name).RootCAs
	return &tls.Config{ServerName: name, InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		leaf, chain := s.PeerCertificates[0], x509.NewCertPool()
		chain.AddCert(s.PeerCertificates[1])
		_, err := leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots, Intermediates: chain, CurrentTime: leaf.NotAfter})
		return err
	}}
}

func TestRenewalUnderLoadFailsNoHandshake(t *testing.T) {
	begin(t)
	for _, kind := range []string{"http-01", "tls-alpn-01"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a := startAuthority(t, lasting(8))
			a.advise(time.Now().Add(-2*time.Hour), time.Now().Add(-time.Hour))
			p := scenario.Config[*authority]{Main: "worker_processes 2;", HTTP: site("challenge "+kind+";", oneName), Data: a}.Start(t)
			awaitIssues(t, p, 1)
			config := a.trustingAnyTime("site.test")
			first, err := handshake(a.TLS, config)
			scenario.Must(t, err)
			kept, err := tls.Dial("tcp", a.TLS, config)
			scenario.Must(t, err)

			var handshakes, renewed atomic.Int64
			var clients sync.WaitGroup
			for range 4 {
				clients.Go(func() {
					for deadline := time.Now().Add(scenario.Patience); renewed.Load() < 20 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
						leaf, err := handshake(a.TLS, config)
						if err != nil {
							t.Error(err)
							return
						}
						handshakes.Add(1)
						if !leaf.Equal(first) {
							renewed.Add(1)
						}
					}
				})
			}
			clients.Wait()
			t.Logf("%d handshakes", handshakes.Load())
			if renewed.Load() < 20 {
				t.Error("the certificate was not renewed")
			}
			scenario.NewClient(t, kept).Get("/").Want(200, "secure")
			wantText(t, a.pebble.Output(), "is a replacement of")
		})
	}
}

func TestRenewalFollowsTheAuthoritysWindow(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	from := time.Now().Add(10 * 24 * time.Hour).Truncate(time.Second)
	a.advise(from, from.Add(time.Hour))
	p := scenario.Start(t, site("", oneName)+"server { listen {{listen}}; location / { warmline_status; } }", a)
	c := awaitStatus(t, p, "a certificate", settled).Certificates[0]
	if c.NextOrder.Before(from) || c.NextOrder.After(from.Add(time.Hour)) {
		t.Errorf("the renewal is at %v, want within an hour after %v", c.NextOrder, from)
	}
	out, err := status(t, p).Output()
	scenario.Must(t, err)
	wantText(t, string(out), "site.test    pebble  ecdsa:256  in 90 days  in 10 days")
	wantText(t, p.Get("/").Body, `warmline_acme_expiry_time_seconds{issuer="pebble",names="site.test",key="ecdsa:256"} 1`)

	// When the stored advice is old, a new window takes its place.
	p.Stop()
	editRecord(t, p, `"ask_at": "[^"]*"`, `"ask_at": "2000-01-01T00:00:00Z"`)
	sooner := from.Add(-5 * 24 * time.Hour)
	a.advise(sooner, sooner.Add(time.Hour))
	p.Launch()
	awaitStatus(t, p, "the new window", func(r report) bool { return r.Certificates[0].NextOrder.Sub(sooner).Abs() <= time.Hour })
	a.wantTotals(1, 1)
}

func TestOldCertificateServesWhileTheAuthorityIsDown(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "a certificate", settled)
	first := a.served("site.test")
	p.Stop()
	makeDue(t, p)
	a.goDown()
	p.Launch()

	r := awaitStatus(t, p, "two failures", func(r report) bool { return r.Certificates[0].Tries >= 2 })
	v := r.Verdicts[0]
	wantText(t, fmt.Sprintln(v), "acme_failing warning", "site.test cannot be renewed", "expires in 90 days", "/dir", "EOF")
	p.WaitFor("error.log", `(?s)next try is in 1s.*next try is in 2s`)
	if !a.served("site.test").Equal(first) {
		t.Error("another certificate is served")
	}
	a.recover()
	r = awaitStatus(t, p, "the renewal", settled)
	if r.Verdicts[0].Kind == "acme_failing" || a.served("site.test").Equal(first) {
		t.Errorf("the certificate was not renewed: %v", r.Verdicts)
	}
	a.wantTotals(1, 2)
}

func TestRefusalIsNotRepeatedByRestartsOrReloads(t *testing.T) {
	begin(t)
	a := startAuthority(t, settings{"domainBlocklist": []string{"site.test"}})
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "the refusal", failing)
	asked := a.requests.Load()
	for range 3 {
		p.Kill()
		p.Launch()
		p.ReloadFile()
		r := awaitStatus(t, p, "the stored refusal", failing)
		wantText(t, fmt.Sprintln(r.Verdicts[0]), "acme_failing critical", "no certificate for site.test", "failed 1 time", "rejectedIdentifier")
	}
	if _, err := handshake(a.TLS, a.trusting("site.test")); err == nil {
		t.Error("a handshake has succeeded")
	}
	p.WaitFor("error.log", "the certificate has not been issued yet")
	if more := a.requests.Load() - asked; more > 0 {
		t.Errorf("the authority got %d more requests", more)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	a.on(newOrder, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "application/problem+json")
		w.Header().Set("Retry-After", "36000")
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = fmt.Fprint(w, `{"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many\n\u001b[31mcertificates"}`)
		return true
	})
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "the refusal", failing)
	p.Stop()
	p.Launch()
	c := awaitStatus(t, p, "the stored refusal", failing).Certificates[0]
	wantText(t, c.Problem, "too many [31mcertificates")
	if time.Until(c.NextOrder) < 9*time.Hour {
		t.Errorf("the next try is at %v", c.NextOrder)
	}
}

func TestUntrustedAuthorityIsToldNothing(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, strings.Replace(site("", oneName), "ssl_trusted_certificate {{.Trust}};", "", 1), a)
	p.WaitFor("error.log", "certificate signed by unknown authority")
	if n := a.requests.Load(); n > 0 {
		t.Errorf("the authority got %d requests", n)
	}
}
