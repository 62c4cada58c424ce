package stream_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

var authority = certs.SelfSigned("authority", certs.Authority)

func startTLS(t *testing.T, stream, http string) *scenario.Proxy {
	scenario.Differs(t, "the reference has no TLS in its stream block")
	t.Parallel()
	return scenario.Config[struct{}]{Main: "stream { " + stream + " }", HTTP: http, Files: map[string]string{
		"ca.pem": authority.PEM(), "site.pem": authority.Issue("a.test", certs.Names("a.test", "b.test", "c.test")).Bundle(),
	}}.Start(t)
}

func dialTLS(t *testing.T, addr, name string, own ...tls.Certificate) *scenario.Client {
	roots := x509.NewCertPool()
	roots.AddCert(authority.Certificate)
	return scenario.NewClient(t, tls.Client(scenario.Dial(t, addr).Conn, &tls.Config{ServerName: name, RootCAs: roots, Certificates: own}))
}

func tlsSite(t *testing.T, name string) string {
	return scenario.ServeAt(t, "", &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "this is "+name) }),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{authority.Issue(name, certs.Names(name)).TLS()}},
	}).Addr
}

func TestCurlReachesTwoSitesThatPrereadTellsApart(t *testing.T) {
	curl := scenario.Need(t, "curl")
	p := startTLS(t, `map $ssl_preread_server_name $site { a.test `+tlsSite(t, "a.test")+`; b.test `+tlsSite(t, "b.test")+`;
			default `+echo(t, "").Addr+`; }
		server { listen {{listen}}; ssl_preread on; proxy_pass $site; }`, "")
	for _, name := range []string{"a.test", "b.test"} {
		out, err := exec.Command(curl, "-sS", "--noproxy", "*", "--cacert", p.Path("ca.pem"), "--connect-to", "::"+p.Addr(), "https://"+name).CombinedOutput()
		if err != nil || string(out) != "this is "+name {
			t.Errorf("%s: %s, %v", name, out, err)
		}
	}
	expect(t, p.Dial().Send("SSH-2.0-test\r\n"), "SSH-2.0-test\r\n")
}

func TestTheRulesOfAServerChosenByNameApply(t *testing.T) {
	p := startTLS(t, `ssl_certificate site.pem; ssl_certificate_key site.pem;
		server { listen {{listen}} ssl; return default; }
		server { listen {{listen}} ssl; server_name ~^(?<letter>b)\.; set $text "named $letter"; return $text; }
		server { listen {{listen}} ssl; server_name c.test; deny all; return secret; }`, "")
	for name, want := range map[string]string{"a.test": "default", "b.test": "named b", "c.test": ""} {
		if got := rest(t, dialTLS(t, p.Addr(), name)); got != want {
			t.Errorf("%s says %q, want %q", name, got, want)
		}
	}
}

func TestAServerChosenByNameHasItsOwnLimit(t *testing.T) {
	p := startTLS(t, `ssl_certificate site.pem; ssl_certificate_key site.pem; limit_conn_zone $remote_addr zone=all:1m;
		server { listen {{listen}} ssl; limit_conn all 10; return default; }
		server { listen {{listen}} ssl; server_name b.test; limit_conn all 1; proxy_pass `+echo(t, "hi").Addr+`; }`, "")
	first := dialTLS(t, p.Addr(), "b.test")
	defer first.Close()
	expect(t, first, "hi")
	if got := rest(t, dialTLS(t, p.Addr(), "b.test")); got != "" {
		t.Errorf("a second client got %q", got)
	}
}

func TestTLSOnBothSidesCarriesTheClientsIdentity(t *testing.T) {
	p := startTLS(t, `ssl_certificate site.pem; ssl_certificate_key site.pem;
		server { listen {{listen}} ssl; ssl_verify_client on; ssl_client_certificate ca.pem;
			proxy_pass {{listen "inner"}}; proxy_protocol v2;
			proxy_ssl on; proxy_ssl_verify on; proxy_ssl_trusted_certificate ca.pem; proxy_ssl_name b.test; proxy_ssl_server_name on; }
		server { listen {{listen "inner"}} ssl proxy_protocol;
			return "$ssl_server_name $proxy_protocol_tlv_authority $proxy_protocol_tlv_ssl_cn $proxy_protocol_tlv_ssl_verify"; }`, "")
	if got := rest(t, dialTLS(t, p.Addr(), "a.test", authority.Issue("alice").TLS())); got != "b.test a.test alice 0" {
		t.Errorf("got %q", got)
	}
	if got := rest(t, dialTLS(t, p.Addr(), "a.test")); got != "" {
		t.Errorf("a client without a certificate got %q", got)
	}
}

func TestALongTextPassesThroughTLS(t *testing.T) {
	text := strings.Repeat("0123456789", 800<<10)
	backend := scenario.Listen(t, "", func(p *scenario.Peer) { _, _ = io.WriteString(p, text) })
	p := startTLS(t, `server { listen {{listen}} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem; proxy_pass `+backend.Addr+`; }`, "")
	if got := rest(t, dialTLS(t, p.Addr(), "a.test")); got != text {
		t.Errorf("got %d of %d bytes", len(got), len(text))
	}
}

func TestAConnectionPassedAfterItsHandshakeSurvivesAReload(t *testing.T) {
	p := startTLS(t, `server { listen {{listen}} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
			ssl_verify_client on; ssl_client_certificate ca.pem; pass {{listen "web"}}; }`,
		`server { listen {{listen "web"}}; listen {{listen "tls"}} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem; return 200 $scheme; }`)
	c := dialTLS(t, p.Addr(), "a.test", authority.Issue("alice").TLS())
	c.Get("/").Want(200, "https")
	p.ReloadFile()
	c.Get("/").Want(200, "https")
}
