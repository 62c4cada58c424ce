package ssl

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
)

const statusMisdirected = 421

// A clientPolicy is what a server asks of its clients' certificates. A nil one asks nothing.
type clientPolicy struct {
	demand   demand
	verifier *verifier
	// announced are the authorities that clients are told of.
	announced *x509.CertPool
	ocsp      ocspScope
	responder string
	answers   *lru[digest, *pki.Fault]
	gate      tlsconn.Gate
	// question tells apart what clients are asked for; rules, how their answers are judged.
	question, rules digest
}

// A verdict is how a client's certificate fared under some rules.
type verdict struct {
	rules digest
	fault *pki.Fault
}

func (ss *sites) clientPolicy(s *serverSettings, c *common) (p *clientPolicy, err error) {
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
	p = &clientPolicy{demand: s.demand, ocsp: s.ocsp, responder: s.ocspResponder, gate: ss.gate("client"), announced: x509.NewCertPool()}
	if p.verifier, err = ss.verifier(c, x509.ExtKeyUsageClientAuth, s.clientCAs); err != nil {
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
		p.answers = engine.Keep(ss.b, fmt.Sprint("ssl ocsp ", z), func() *lru[digest, *pki.Fault] { return newLRU[digest, *pki.Fault](z.size) })
	}
	p.question, p.rules = sha256.Sum256(question), sha256.Sum256(fmt.Append(nil, p.verifier.digest, p.ocsp, p.responder))
	return p, nil
}

// admit is the first handler of every request to a server that speaks TLS.
func (p *clientPolicy) admit(r *httpd.Request) httpd.Result {
	c := clientOf(&r.Session)
	switch {
	case c == nil && r.Address().Listen.Has("ssl"):
		return r.Refuse(httpd.StatusPlainToTLS, "client sent plain HTTP request to HTTPS port")
	case c == nil || p == nil:
		return httpd.Next
	case c.named && r.Host != "" && !strings.EqualFold(r.Host, c.serverName):
		return r.Refuse(statusMisdirected, "client attempted to request the server name different from the one that was negotiated")
	case c.verdict == nil && p.demand == demandRequired:
		return r.Refuse(httpd.StatusNoCertificate, "client sent no required SSL certificate")
	case c.verdict == nil:
		return httpd.Next
	case c.verdict.rules != p.rules:
		// The handshake was with another server, or before a reload that may have revoked the certificate.
		c.verdict = p.judge(r.Task, r.Client, c.State().PeerCertificates)
	}
	if fault := c.verdict.fault; fault != nil && (p.demand != demandAnyAuthority || !fault.LacksAuthority()) {
		return r.Refuse(httpd.StatusCertificateError, "client SSL certificate verify error: (%v)", fault)
	}
	return httpd.Next
}

func (p *clientPolicy) judge(t *loop.Task, c *engine.Client, presented []*x509.Certificate) *verdict {
	v := &verdict{rules: p.rules}
	var chain []*x509.Certificate
	_ = p.gate.Run(t, loop.Never, func() { chain, v.fault = p.verifier.Verify(presented, time.Now()) }) // there is no deadline
	if v.fault != nil || p.ocsp == ocspOff {
		return v
	}
	var err error
	t.Offload(func() {
		for i := 0; i < len(chain)-1 && v.fault == nil && (i == 0 || p.ocsp == ocspChain); i++ {
			v.fault, err = p.askResponder(chain[i], chain[i+1])
		}
	})
	if err != nil {
		c.Logf(logging.Error, "%s while requesting certificate status", conf.Cause(err))
	}
	return v
}

func (p *clientPolicy) askResponder(cert, issuer *x509.Certificate) (*pki.Fault, error) {
	key := sha256.Sum256(cert.Raw)
	if p.answers != nil {
		if fault, found := p.answers.get(key); found {
			return fault, nil
		}
	}
	status, err := (&pki.Question{Certificate: cert, Issuer: issuer, Responder: p.responder}).Ask(context.Background())
	if err != nil {
		return pki.FaultNoStatus, err
	}
	if expires := status.Expires; p.answers != nil {
		const entrySize = 192
		if expires.IsZero() {
			expires = time.Now().Add(time.Hour)
		}
		p.answers.put(key, status.Fault, entrySize, expires)
	}
	return status.Fault, nil
}
