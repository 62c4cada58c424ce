package acme_test

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestFirstIssue(t *testing.T) {
	begin(t)
	for _, kind := range []string{"http-01", "tls-alpn-01"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a := startAuthority(t, nil)
			p := scenario.Start(t, site("challenge "+kind+";", "server_name .site.test 127.0.0.1; acme_certificate pebble;"), a)
			awaitIssues(t, p, 1)
			for _, name := range []string{"site.test", "www.site.test", "127.0.0.1"} {
				conn, err := tls.Dial("tcp", a.TLS, a.trusting(name))
				scenario.Must(t, err)
				scenario.NewClient(t, conn).Get("/").Want(200, "secure")
			}
			if key, ok := a.served("site.test").PublicKey.(*ecdsa.PublicKey); !ok || key.Params().BitSize != 256 {
				t.Error("the key is not on P-256")
			}
			if overHTTP := a.logged("Attempting to validate w/ HTTP") > 0; overHTTP != (kind == "http-01") {
				t.Errorf("validated over HTTP: %v", overHTTP)
			}
			a.wantTotals(1, 1)

			// No challenge is open any more.
			scenario.Dial(t, a.HTTP).Get("/.well-known/acme-challenge/other").WantStatus(301)
			if _, err := handshake(a.TLS, &tls.Config{ServerName: "site.test", NextProtos: []string{"acme-tls/1"}, InsecureSkipVerify: true}); err == nil {
				t.Error("a handshake for a challenge has succeeded")
			}
			awaitStatus(t, p, "the certificate to be stored", settled)
			wantPrivate(t, p.Path("acme_pebble"))
		})
	}
}

func wantPrivate(t *testing.T, dir string) {
	files, _ := filepath.Glob(dir + "/*")
	if len(files) != 2 {
		t.Errorf("want an account and a certificate: %v", files)
	}
	for _, path := range append(files, dir) {
		info, err := os.Stat(path)
		scenario.Must(t, err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if text, err := os.ReadFile(path); err == nil {
			wantText(t, string(text), `"version": 1`)
		}
	}
}

func TestIssuerSettings(t *testing.T) {
	begin(t)
	const macKey = "zWNDZM6eQGHWpSRTPal5eIUYFTu7EajVIoguysqZ9wG44nMEtx3MUAsUDkMTQ12W"
	a := startAuthority(t, settings{
		"externalAccountBindingRequired": true, "externalAccountMACKeys": settings{"kid-1": macKey},
		"profiles": settings{"default": settings{"validityPeriod": 90 * 86400}, "short": settings{"validityPeriod": 6 * 86400}},
	})
	a.URL = strings.Replace(a.URL, "localhost", "authority.test", 1) // only "resolver" knows it
	config := func(issuer string) string {
		return "resolver {{.DNS}} ipv6=off; acme_shared_zone zone=acme:1m;" +
			site("account_key account.pem; state_path off; contact admin@site.test; common_name_in_csr on;"+issuer,
				"server_name ignored.test; acme_certificate pebble site.test key=rsa;")
	}
	p := scenario.Config[*authority]{HTTP: config(""), Data: a,
		Files: map[string]string{"account.pem": certs.SelfSigned("account", certs.RSA).KeyPEM(), "mac": macKey + "\r\n"}}.Start(t)
	p.WaitFor("error.log", "the authority needs external_account_key")

	// Other settings are tried at once.
	p.Reload(config("external_account_key kid-1 mac; profile missing require;"))
	p.WaitFor("error.log", "unknown profile name 'missing'")
	otherRoot := a.root(1)
	p.Reload(config(fmt.Sprintf("external_account_key kid-1 data:%s; profile short; preferred_chain %q;", macKey, otherRoot.Subject.CommonName)))
	awaitIssues(t, p, 1)
	roots := x509.NewCertPool()
	roots.AddCert(otherRoot)
	leaf, err := handshake(a.TLS, &tls.Config{ServerName: "site.test", RootCAs: roots})
	scenario.Must(t, err)
	if leaf.PublicKeyAlgorithm != x509.RSA || !slices.Equal(leaf.DNSNames, []string{"site.test"}) || time.Until(leaf.NotAfter) > 7*24*time.Hour {
		t.Errorf("got %v for %v until %v", leaf.PublicKeyAlgorithm, leaf.DNSNames, leaf.NotAfter)
	}
	a.wantTotals(1, 1)
	if _, err := os.Stat(p.Path("acme_pebble")); err == nil {
		t.Error("there is a folder, despite state_path off")
	}
}

func TestServersShareAnAccountAndCertificates(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, fmt.Sprintf(issuerBlock, "")+`
		ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key;
		map "" $indirect { default $acme_certificate; }
		server { listen {{.HTTP}}; }
		server { listen {{.TLS}} ssl; server_name a.test; acme_certificate pebble a.test b.test; }
		server { listen {{.TLS}} ssl; server_name b.test; acme_certificate pebble b.test a.test; ssl_certificate $indirect; }
		server { listen {{.TLS}} ssl; server_name c.test; acme_certificate pebble; }`, a)
	awaitIssues(t, p, 2)
	if first := a.served("a.test"); !first.Equal(a.served("b.test")) || first.Equal(a.served("c.test")) {
		t.Error("certificates are not shared by their names")
	}
	a.wantTotals(1, 2)
}

func TestEarlierCertificateServesUntilAnAddedNameIsValidated(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "a certificate", settled)
	first := a.served("site.test")

	p.Reload(site("", "server_name site.test not-in-dns.example; acme_certificate pebble;"))
	r := awaitStatus(t, p, "a failure", failing)
	wantText(t, r.Verdicts[0].Summary+r.Verdicts[0].Evidence, "An earlier one", "validating not-in-dns.example by http-01")
	if !a.served("site.test").Equal(first) {
		t.Error("another certificate is served")
	}
	p.Reload(site("", "server_name site.test new.test; acme_certificate pebble;"))
	awaitIssues(t, p, 2)
	a.served("new.test")
}

func TestOnlyAServerWithACertificateCallsOut(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Config[*authority]{HTTP: site("", oneName), Data: a}.Write(t)
	for _, cmd := range []*exec.Cmd{p.Command("-t"), p.Command("-T"), exec.Command(scenario.Binary(t), "check", "-p", p.Dir, "-c", p.Path("nginx.conf"))} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd.Args, err, out)
		}
	}
	p.Rewrite(fmt.Sprintf(issuerBlock, "") + "server { listen {{listen}}; return 204; }")
	p.Launch()
	p.Get("/").WantStatus(204)
	p.Stop()
	if n := a.requests.Load(); n > 0 {
		t.Errorf("the authority got %d requests", n)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	begin(t)
	const issuer = "acme_issuer a { uri https://localhost/dir; %s } server { listen {{listen}}; %s }"
	for http, want := range map[string]string{
		"acme_issuer a {}":                                                   `no "uri" is defined for issuer "a"`,
		"acme_issuer a { uri localhost; }":                                   "write a URL such as",
		"acme_shared_zone zone=a;":                                           `invalid parameter "zone=a"`,
		fmt.Sprintf(issuer, "} acme_issuer a {", ""):                         `duplicate issuer "a"`,
		fmt.Sprintf(issuer, "account_key rsa:1024;", ""):                     "rsa:2048",
		fmt.Sprintf(issuer, "account_key nginx.conf;", ""):                   "cannot use the account's key",
		fmt.Sprintf(issuer, "external_account_key kid data:a+b/;", ""):       "not in base64url",
		fmt.Sprintf(issuer, "challenge dns-01;", ""):                         "tls-alpn-01",
		fmt.Sprintf(issuer, "", "contact a@site.test;"):                      "belongs in: acme_issuer",
		fmt.Sprintf(issuer, "", "acme_certificate b site.test;"):             `issuer "b" is not defined`,
		fmt.Sprintf(issuer, "", "acme_certificate a;"):                       "no names are given",
		fmt.Sprintf(issuer, "", "acme_certificate a; server_name _;"):        "neither a host name nor an address",
		fmt.Sprintf(issuer, "", "acme_certificate a; server_name *.test;"):   "a wildcard needs the DNS challenge",
		fmt.Sprintf(issuer, "", "acme_certificate a site.test key=ed25519;"): "ecdsa:256",
	} {
		out, err := scenario.Config[struct{}]{HTTP: http}.Write(t).Command("-t").CombinedOutput()
		if err == nil {
			t.Errorf("%s is accepted", http)
		}
		wantText(t, string(out), want, "nginx.conf:")
	}
}

func TestVariablesWithoutTheDirectiveGetAWarning(t *testing.T) {
	begin(t)
	const http = "server { listen {{listen}} ssl; ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key; }"
	out, err := scenario.Config[struct{}]{HTTP: http}.Write(t).Command("-t").CombinedOutput()
	scenario.Must(t, err)
	wantText(t, string(out), `has no "acme_certificate"`)
}
