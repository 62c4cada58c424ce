package tls_test

import (
	"crypto/tls"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestServerNameChoosesTheCertificate(t *testing.T) {
	t.Parallel()
	wild, pattern := root.Issue("*.example.com"), root.Issue("n1.test")
	p := start(t, `
		server { listen {{listen}} ssl; `+own+` return 200 "$scheme $https $ssl_server_name"; }
		server { listen {{listen}}; server_name *.example.com; ssl_certificate wild.pem; ssl_certificate_key wild.pem; }
		server { listen {{listen}}; server_name ~^n\d\.test$; ssl_certificate pattern.pem; ssl_certificate_key pattern.pem; }
		server { listen {{listen}}; server_name bare.test; }
		server { listen {{listen}}; server_name closed.test; ssl_reject_handshake on; }`,
		files{"wild.pem": wild.Bundle(), "pattern.pem": pattern.Bundle()})

	for _, version := range bothVersions {
		for name, want := range map[string]*certs.Cert{"": site, "other": site, "A.example.com": wild, "n1.test": pattern, "bare.test": site} {
			hello{name: name, version: version}.wantCertificate(t, p.Addr(), want)
		}
		hello{name: "closed.test", version: version}.wantRefused(t, p.Addr(), "unrecognized name")
	}
	hello{name: "other"}.dial(t, p.Addr()).Get("/").Want(200, "https on other")
}

func TestCipherAndCertificateFollowTheRightOrder(t *testing.T) {
	t.Parallel()
	const ecdsa128, rsa128, rsa256 = tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
	rsa := root.Issue("localhost", certs.RSA)
	p := start(t, own+`ssl_certificate rsa.pem; ssl_certificate_key rsa.pem;
		ssl_ciphers ECDHE-RSA-AES256-GCM-SHA384:ECDHE+AES128+AESGCM;
		server { listen {{listen}} ssl; return 200 $ssl_cipher; }
		server { listen {{listen "ours"}} ssl; ssl_prefer_server_ciphers on; return 200 $ssl_cipher; }`, files{"rsa.pem": rsa.Bundle()})

	all := hello{version: tls.VersionTLS12, ciphers: []uint16{ecdsa128, rsa128, rsa256}}
	all.dial(t, p.Addr()).Get("/").Want(200, "ECDHE-ECDSA-AES128-GCM-SHA256")
	all.wantCertificate(t, p.Addr(), site)
	all.dial(t, p.AddrOf("ours")).Get("/").Want(200, "ECDHE-RSA-AES256-GCM-SHA384")
	all.wantCertificate(t, p.AddrOf("ours"), rsa)
	hello{version: tls.VersionTLS12, ciphers: []uint16{rsa128}}.wantCertificate(t, p.Addr(), rsa)
	hello{version: tls.VersionTLS12, ciphers: []uint16{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256}}.wantRefused(t, p.Addr(), "handshake failure")
}

func TestCostlyCurvesAreALastResortByDefault(t *testing.T) {
	t.Parallel()
	openssl := scenario.Need(t, "openssl")
	p := start(t, own+`
		server { listen {{listen}} ssl; return 200 "<$ssl_curve>"; }
		server { listen {{listen "listed"}} ssl; ssl_ecdh_curve secp384r1:X25519; return 200 "<$ssl_curve>"; }`, nil)

	for _, c := range []struct{ addr, offered, want string }{
		{p.Addr(), "P-384:P-256", "<prime256v1>"},
		{p.Addr(), "P-521:X25519", "<X25519>"},
		{p.Addr(), "X25519:P-256", "<X25519>"},
		{p.Addr(), "P-384:P-521", "<secp384r1>"},
		{p.AddrOf("listed"), "P-384:X25519", "<secp384r1>"},
	} {
		client := exec.CommandContext(t.Context(), openssl, "s_client", "-quiet", "-tls1_3", "-groups", c.offered, "-connect", c.addr)
		client.Stdin = strings.NewReader("GET / HTTP/1.0\r\n\r\n")
		if output, err := client.CombinedOutput(); !strings.Contains(string(output), c.want) {
			t.Errorf("offering %s: %v, want %s in:\n%s", c.offered, err, c.want, output)
		}
	}
}

func TestSecondHelloIsAskedForTheCheapestCurve(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "OpenSSL asks for X25519")
	p := start(t, own+`server { listen {{listen}} ssl; return 200 "<$ssl_curve>"; }`, nil)
	if text := newFolder(t, nil).get(p.Addr(), "/", "-groups P-521:X25519:P-256"); !strings.Contains(text, "<prime256v1>") {
		t.Errorf("got:\n%s", text)
	}
	hello{}.dial(t, p.Addr()).Get("/").Want(200, "<X25519MLKEM768>")
}

func TestProtocolsCurvesAndALPNAreEnforced(t *testing.T) {
	t.Parallel()
	p := start(t, own+`
		server { listen {{listen}} ssl; ssl_protocols TLSv1.3; ssl_ecdh_curve secp384r1; http2 on;
			return 200 "$ssl_protocol $ssl_curve $ssl_alpn_protocol"; }
		server { listen {{listen "old"}} ssl; ssl_conf_command MaxProtocol TLSv1.2; return 200 $ssl_protocol; }`, nil)

	hello{alpn: []string{"http/1.1"}}.dial(t, p.Addr()).Get("/").Want(200, "TLSv1.3 secp384r1 http/1.1")
	hello{version: tls.VersionTLS12}.wantRefused(t, p.Addr(), "protocol version")
	hello{curves: []tls.CurveID{tls.X25519}}.wantRefused(t, p.Addr(), "handshake failure")
	hello{alpn: []string{"smtp"}}.wantRefused(t, p.Addr(), "no application protocol")
	for addr, want := range map[string]string{p.Addr(): "h2", p.AddrOf("old"): "http/1.1"} {
		if got := (hello{alpn: []string{"http/1.1", "h2"}}).state(t, addr).NegotiatedProtocol; got != want {
			t.Errorf("ALPN chose %q, want %q", got, want)
		}
	}
	hello{}.dial(t, p.AddrOf("old")).Get("/").Want(200, "TLSv1.2")
	hello{version: tls.VersionTLS11}.wantRefused(t, p.AddrOf("old"), "protocol version")
}

func TestVersionInAGapIsRefused(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "OpenSSL drops the versions above a gap or below it")
	p := start(t, own+`server { listen {{listen}} ssl; ssl_protocols TLSv1 TLSv1.3; ssl_ciphers HIGH:@SECLEVEL=0; return 200 $ssl_protocol; }`, nil)
	hello{version: tls.VersionTLS10}.dial(t, p.Addr()).Get("/").Want(200, "TLSv1")
	hello{version: tls.VersionTLS12}.wantRefused(t, p.Addr(), "protocol version")
	hello{}.dial(t, p.Addr()).Get("/").Want(200, "TLSv1.3")
}

func TestOldVersionsNeedSecurityLevelZero(t *testing.T) {
	t.Parallel()
	p := start(t, own+`ssl_protocols TLSv1 TLSv1.1 TLSv1.2;
		server { listen {{listen}} ssl; }
		server { listen {{listen "old"}} ssl; ssl_protocols TLSv1; }
		server { listen {{listen "zero"}} ssl; ssl_ciphers HIGH:@SECLEVEL=0; }`, nil)
	for _, version := range []uint16{tls.VersionTLS10, tls.VersionTLS11} {
		hello{version: version}.wantRefused(t, p.Addr(), "remote error")
		hello{version: version}.dial(t, p.AddrOf("zero")).Get("/ok").Want(200, "ok")
	}
	hello{version: tls.VersionTLS10}.wantRefused(t, p.AddrOf("old"), "remote error")
	hello{}.wantRefused(t, p.AddrOf("old"), "remote error")
}

func TestMalformedRequestGoesToTheServerThatTLSChose(t *testing.T) {
	t.Parallel()
	p := start(t, own+`add_header X-Server $server_name always;
		server { listen {{listen}} ssl; server_name a; }
		server { listen {{listen}}; server_name b; }`, nil)
	hello{name: "b"}.dial(t, p.Addr()).Get("/%zz").WantStatus(400).WantHeader("X-Server", "b")
	hello{name: "b"}.dial(t, p.Addr()).Get("/ok", "Host: c").Want(200, "ok").WantHeader("X-Server", "a")
}

func TestPlainRequestToATLSPortIs497(t *testing.T) {
	t.Parallel()
	p := start(t, own+`
		server { listen {{listen}} ssl; }
		server { listen {{listen "kind"}} ssl; error_page 497 =301 https://$host$request_uri; }`, nil)
	if body := p.Get("/ok").WantStatus(400).Body; !strings.Contains(body, "plain HTTP request was sent to HTTPS port") {
		t.Errorf("got the page %q", body)
	}
	scenario.Dial(t, p.AddrOf("kind")).Get("/ok?a").WantStatus(301).WantHeader("Location", "https://localhost/ok?a")
}

func TestCertificateFromVariables(t *testing.T) {
	t.Parallel()
	a, renewed := root.Issue("a.test"), root.Issue("a.test")
	p := start(t, `ssl_certificate certs/$ssl_server_name.pem; ssl_certificate_key certs/$ssl_server_name.pem;
		server { listen {{listen}} ssl; }
		server { listen {{listen "cached"}} ssl; ssl_certificate_cache max=10 inactive=1h valid=1h; }`, files{"certs/a.test.pem": a.Bundle()})

	hello{name: "a.test"}.wantCertificate(t, p.Addr(), a)
	hello{name: "a.test"}.wantCertificate(t, p.AddrOf("cached"), a)
	p.WriteFile("certs/a.test.pem", renewed.Bundle())
	hello{name: "a.test"}.wantCertificate(t, p.Addr(), renewed)
	hello{name: "a.test"}.wantCertificate(t, p.AddrOf("cached"), a)
	hello{name: "b.test"}.wantRefused(t, p.Addr(), "internal error")
	p.WaitFor("error.log", `cannot load certificate ".*/certs/b.test.pem"`)

	scenario.Differs(t, "a server name that is not a host name is ignored")
	hello{name: "../site"}.wantRefused(t, p.Addr(), "internal error")
}

func TestStalledAndBrokenHandshakesAreDropped(t *testing.T) {
	t.Parallel()
	p := start(t, own+`
		server { listen {{listen}} ssl; client_header_timeout 300ms; }
		server { listen {{listen "no-timeout"}} ssl; }`, nil)
	p.Dial().Send("\x16\x03\x01\x02\x00half a hello").WantClosed()
	for range 50 {
		scenario.Dial(t, p.AddrOf("no-timeout")).Send("\x16\x03\x01\x00\x04\x01\x00\x10\x00") // a record, but not the whole hello
	}
	hello{}.dial(t, p.AddrOf("no-timeout")).Get("/ok").Want(200, "ok")
	broken := scenario.Dial(t, p.AddrOf("no-timeout")).Send("\x16\x03\x01\x00\x08\x01\x00\x00\x04junk")
	if first, err := broken.Reader.ReadByte(); first != 0x15 {
		t.Errorf("a broken hello got the byte %#x and %v, want an alert", first, err)
	}
}
