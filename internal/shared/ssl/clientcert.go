package ssl

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
)

// A clientPolicy is what a server asks of its clients' certificates. A nil one asks nothing.
type clientPolicy struct {
	demand   demand
	verifier *verifier
	// announced are the authorities that clients are told of.
	announced *x509.CertPool
	ocsp      ocspScope
	responder string
	answers   *cache[digest, *pki.Fault]
	queues    tlsconn.Queues
	// question tells apart what clients are asked for; rules, how their answers are judged.
	question, rules digest
	// config is what the policy belongs to.
	config *engine.Config
}

// A verdict is how a client's certificate fared under some rules.
type verdict struct {
	rules digest
	fault *pki.Fault
	// generation is that of the configuration which has judged.
	generation int
}

func (v *verdict) isOlderThan(s *session.Session) bool { return v.generation < s.Config().Generation() }

// faultUnjudged is the verdict where the work was dropped, or has not been done again since a reload.
var faultUnjudged = &pki.Fault{Code: 50, Reason: "certificate not verified"}

// responderThreads wait for OCSP responders, about clients' certificates.
var responderThreads = loop.Threads{Limit: 128, NewestFirst: true}

func (ss *Servers) clientPolicy(s *serverSettings, c *common) (p *clientPolicy, err error) {
	switch {
	case s.demand == demandNone:
		_, err = ss.verifier(c, x509.ExtKeyUsageClientAuth, s.clientCAs) // a bad file is still an error
		return nil, err
	case s.demand == demandAnyAuthority && s.ocsp != ocspOff:
		return nil, conf.Pos{}.Errorf(`"ssl_ocsp" is incompatible with "ssl_verify_client optional_no_ca"`).Hint("turn one of them off")
	case s.demand != demandAnyAuthority && c.certificates != nil && s.clientCAs.Template == nil && s.trusted.Template == nil:
		return nil, conf.Pos{}.Errorf("no ssl_client_certificate or ssl_trusted_certificate for ssl_verify_client").
			Hint("name the authorities that issue clients' certificates")
	}
	p = &clientPolicy{demand: s.demand, ocsp: s.ocsp, responder: s.ocspResponder, queues: ss.queues(), announced: x509.NewCertPool(), config: ss.b.Config()}
	p.verifier, err = ss.verifier(c, x509.ExtKeyUsageClientAuth, s.clientCAs)
	if err != nil {
		return nil, err
	}
	named, err := ss.authoritiesIn(x509.ExtKeyUsageClientAuth, s.clientCAs)
	if err != nil {
		return nil, err
	}
	question := []byte{byte(s.demand)}
	for _, cert := range named.All {
		p.announced.AddCert(cert)
		question = append(question, cert.RawSubject...)
	}
	if z := s.ocspCache; z.size > 0 {
		p.answers = engine.Keep(ss.b, fmt.Sprint("ssl ocsp ", z), func() *cache[digest, *pki.Fault] { return newCache[digest, *pki.Fault](z.size) })
	}
	p.question = sha256.Sum256(question)
	p.rules = sha256.Sum256(fmt.Append(nil, p.verifier.digest, p.ocsp, p.responder))
	return p, nil
}

// judge parks t.
func (p *clientPolicy) judge(t *loop.Task, c *engine.Client, presented []*x509.Certificate) *verdict {
	v := &verdict{rules: p.rules, generation: p.config.Generation()}
	var chain []*x509.Certificate
	err := p.queues[t.Loop.ID].Compute(t, func() { chain, v.fault = p.verifier.Verify(presented, time.Now()) })
	if err != nil {
		return &verdict{fault: faultUnjudged} // of no generation, so that the next session tries again
	}
	if v.fault != nil || p.ocsp == ocspOff {
		return v
	}
	asked := len(chain) - 1
	if p.ocsp == ocspLeaf {
		asked = min(asked, 1)
	}
	for i := 0; i < asked && v.fault == nil; i++ {
		v.fault, err = p.askResponder(t, chain[i], chain[i+1])
	}
	if err != nil && err != loop.ErrAbandoned {
		c.Logf(logging.Error, "%s while requesting certificate status", conf.Cause(err))
	}
	return v
}

func (p *clientPolicy) askResponder(t *loop.Task, cert, issuer *x509.Certificate) (*pki.Fault, error) {
	key := sha256.Sum256(cert.Raw)
	if p.answers != nil {
		if fault, found := p.answers.get(key); found {
			return fault, nil
		}
	}
	question := pki.Question{Certificate: cert, Issuer: issuer, Responder: p.responder}
	var status *pki.Status
	var failure error
	dropped := responderThreads.Run(t, func() { status, failure = question.Ask() })
	if err := cmp.Or(dropped, failure); err != nil {
		return pki.FaultNoStatus, err
	}
	if p.answers != nil {
		const entrySize = 192
		expires := status.Expires
		if expires.IsZero() {
			expires = time.Now().Add(time.Hour)
		}
		p.answers.put(key, status.Fault, entrySize, expires)
	}
	return status.Fault, nil
}
