package tls_test

import (
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ocsp"

	"warmline/test/certs"
	"warmline/test/scenario"
)

const verifying = own + `ssl_client_certificate root.pem; add_header X-Verify $ssl_client_verify always;`

func TestClientCertificatesAreJudged(t *testing.T) {
	t.Parallel()
	middle := root.Issue("middle", certs.Authority)
	lower := middle.Issue("lower", certs.Authority)
	revoked := middle.Issue("revoked")
	p := start(t, verifying+`
		server { listen {{listen}} ssl; ssl_verify_client on; ssl_crl crl.pem; error_page 495 =403 /ok; error_page 496 =401 /ok; }
		server { listen {{listen "optional"}} ssl; ssl_verify_client optional; }
		server { listen {{listen "any"}} ssl; ssl_verify_client optional_no_ca; }`,
		files{"crl.pem": root.CRL() + middle.CRL(revoked) + lower.CRL()})

	forServers := func(c *certs.Cert) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }
	for _, c := range []struct {
		cert            *certs.Cert
		status, lenient int
		verify          string
	}{
		{nil, 401, 200, "NONE"},
		{root.Issue("direct"), 200, 200, "SUCCESS"},
		{middle.Issue("indirect"), 200, 200, "SUCCESS"},
		{revoked, 403, 200, "FAILED:certificate revoked"},
		{root.Issue("unlisted", certs.Authority).Issue("x"), 403, 200, "FAILED:unable to get certificate CRL"},
		{root.Issue("old", certs.Expired), 403, 400, "FAILED:certificate has expired"},
		{root.Issue("server", forServers), 403, 400, "FAILED:unsuitable certificate purpose"},
	} {
		for _, version := range bothVersions {
			client := hello{cert: c.cert, version: version}
			client.dial(t, p.Addr()).Get("/ok").WantHeader("X-Verify", c.verify).Want(c.status, "ok")
			client.dial(t, p.AddrOf("any")).Get("/ok").WantStatus(c.lenient)
		}
	}
	hello{cert: lower.Issue("deep")}.dial(t, p.AddrOf("optional")).Get("/ok").WantStatus(400)
	hello{cert: certs.SelfSigned("self")}.dial(t, p.AddrOf("any")).Get("/ok").
		Want(200, "ok").WantHeader("X-Verify", "FAILED:self-signed certificate")

	scenario.Differs(t, "nginx logs an alert after a bad signature")
	hello{cert: certs.SelfSigned("root", certs.Authority).Issue("forged")}.dial(t, p.Addr()).Get("/ok").WantStatus(403)
}

func TestClientCertificateVariables(t *testing.T) {
	t.Parallel()
	cert := root.Issue("x", func(c *certs.Cert) {
		c.Subject = pkix.Name{Country: []string{"DE"}, Organization: []string{`A, "B" + C/D`}, CommonName: " Jürgen\n"}
	})
	p := start(t, verifying+`server { listen {{listen}} ssl; ssl_verify_client on;
		location /dn { return 200 "$ssl_client_s_dn|$ssl_client_s_dn_legacy|$ssl_client_i_dn"; }
		location /id { return 200 "$ssl_client_serial|$ssl_client_fingerprint|$ssl_client_v_end|$ssl_client_v_remain"; }
		location /pem { return 200 $ssl_client_escaped_cert; } }`, nil)

	client := hello{cert: cert}.dial(t, p.Addr())
	client.Get("/dn").Want(200, `CN=\ J\C3\BCrgen\0A,O=A\, \"B\" \+ C/D,C=DE|/C=DE/O=A, "B" \+ C\/D/CN= J\xC3\xBCrgen\x0A|CN=root`)
	client.Get("/id").Want(200, fmt.Sprintf("%06X|%x|%s|2", cert.SerialNumber, sha1.Sum(cert.Raw), cert.NotAfter.Format("Jan _2 15:04:05 2006 GMT")))
	if text, _ := url.PathUnescape(client.Get("/pem").Body); text != cert.PEM() {
		t.Errorf("got the certificate %q", text)
	}
}

func TestCertificateForOneServerDoesNotOpenAnother(t *testing.T) {
	t.Parallel()
	other := certs.SelfSigned("other", certs.Authority)
	p := start(t, verifying+`ssl_verify_client on;
		server { listen {{listen}} ssl; server_name a; }
		server { listen {{listen}}; server_name b; ssl_client_certificate other.pem; }`, files{"other.pem": other.PEM()})

	client := resuming("a", 0)
	client.cert = root.Issue("client")
	client.dial(t, p.Addr()).Get("/ok", "Host: a").Want(200, "ok")
	client.dial(t, p.Addr()).Get("/ok", "Host: b").WantStatus(421)

	scenario.Differs(t, "the certificate is judged by the server that the request names")
	for _, client.name = range []string{"b", ""} {
		client.dial(t, p.Addr()).Get("/ok", "Host: b").WantStatus(400)
	}
}

func TestClientCertificateReachesTheBackendInAField(t *testing.T) {
	t.Parallel()
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Cert")) })
	p := configure(verifying+`server { listen {{listen}} ssl; ssl_verify_client on;
		location / { proxy_pass http://{{.Addr}}; proxy_set_header X-Cert $ssl_client_cert; } }`, nil, backend).Start(t)
	client := hello{cert: root.Issue("client")}
	client.dial(t, p.Addr()).Get("/").Want(200, strings.Join(strings.Fields(client.cert.PEM()), " "))
}

func TestRevocationReachesEstablishedConnections(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "client connections survive a reload")
	good, bad := root.Issue("good"), root.Issue("bad")
	http := verifying + `server { listen {{listen}} ssl; ssl_verify_client on; ssl_crl crl.pem; }`
	p := start(t, http, files{"crl.pem": root.CRL()})
	stays, goes := hello{cert: good}.dial(t, p.Addr()), hello{cert: bad}.dial(t, p.Addr())
	goes.Get("/ok").Want(200, "ok")

	p.WriteFile("crl.pem", root.CRL(bad))
	p.Reload(http)
	stays.Get("/ok").Want(200, "ok")
	goes.Get("/ok").WantStatus(400).WantHeader("X-Verify", "FAILED:certificate revoked")
}

// A responder answers OCSP requests about root's certificates.
type responder struct {
	*scenario.Backend
	asked atomic.Int32
}

func newResponder(t *testing.T, signer *certs.Cert, revoked *certs.Cert) *responder {
	r := new(responder)
	r.Backend = scenario.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		r.asked.Add(1)
		der, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(req.URL.Path, "/"))
		question, err := ocsp.ParseRequest(der)
		if err != nil {
			t.Error(err)
			return
		}
		answer := ocsp.Response{SerialNumber: question.SerialNumber, ThisUpdate: time.Now(), NextUpdate: time.Now().Add(time.Hour)}
		if revoked != nil && question.SerialNumber.Cmp(revoked.SerialNumber) == 0 {
			answer.Status = ocsp.Revoked
			answer.RevokedAt = time.Now()
		}
		if signer != root {
			answer.Certificate = signer.Certificate
		}
		der, _ = ocsp.CreateResponse(root.Certificate, signer.Certificate, answer, signer.Key)
		w.Header().Set("Content-Type", "application/ocsp-response")
		_, _ = w.Write(der)
	})
	return r
}

func TestClientCertificatesAreCheckedByOCSP(t *testing.T) {
	t.Parallel()
	good, bad := root.Issue("good"), root.Issue("bad")
	delegate := root.Issue("delegate", func(c *certs.Cert) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageOCSPSigning} })
	// The holder of a revoked certificate must not be able to vouch for it.
	responders := map[string]*responder{"Honest": newResponder(t, delegate, bad), "Forger": newResponder(t, bad, nil)}
	p := configure(verifying+`ssl_verify_client on; ssl_ocsp on;
		server { listen {{listen}} ssl; ssl_ocsp_responder http://{{.Honest.Addr}}; ssl_ocsp_cache shared:o:1m; }
		server { listen {{listen "forged"}} ssl; ssl_ocsp_responder http://{{.Forger.Addr}}; }`, nil, responders).Start(t)

	for range 2 {
		hello{cert: good}.dial(t, p.Addr()).Get("/ok").Want(200, "ok")
		hello{cert: bad}.dial(t, p.Addr()).Get("/ok").WantStatus(400).WantHeader("X-Verify", "FAILED:certificate revoked")
	}
	if asked := responders["Honest"].asked.Load(); asked != 2 {
		t.Errorf("the responder was asked %d times about two certificates", asked)
	}
	hello{cert: bad}.dial(t, p.AddrOf("forged")).Get("/ok").WantStatus(400).WantHeader("X-Verify", "FAILED:certificate status request failed")
}

func TestOCSPResponseIsStapled(t *testing.T) {
	t.Parallel()
	r := newResponder(t, root, nil)
	stapled := root.Issue("localhost", func(c *certs.Cert) { c.OCSPServer = []string{"http://" + r.Addr} })
	p := start(t, own+`server { listen {{listen}} ssl; ssl_stapling on; ssl_stapling_verify on; ssl_trusted_certificate root.pem; }`,
		files{"site.pem": stapled.Bundle() + root.PEM()})
	scenario.Eventually(t, "a good staple", func() bool {
		conn, _ := hello{}.try(t, p.Addr())
		defer conn.Close()
		answer, err := ocsp.ParseResponseForCert(conn.ConnectionState().OCSPResponse, stapled.Certificate, root.Certificate)
		return err == nil && answer.Status == ocsp.Good
	})
	if asked := r.asked.Load(); asked != 1 {
		t.Errorf("the responder was asked %d times", asked)
	}
}
