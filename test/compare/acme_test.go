package compare_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"warmline/internal/tools/compare"
	"warmline/test/certs"
	"warmline/test/scenario"
)

// automaticSite takes the lines of its issuer. The location under TLS is on line 5.
const automaticSite = `
	acme_issuer authority { %s accept_terms_of_service; }
	server { listen 80; location / { proxy_pass http://app.test; } }
	server { listen 443 ssl; server_name site.test; acme_certificate authority;
		location / { return 200 old; }
		ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key; }`

func TestNoCertificateIsOrdered(t *testing.T) {
	p := newPrefix(t, "")
	authority := scenario.Origin(t)
	site := fmt.Sprintf(automaticSite, "uri http://"+authority.Addr+"/directory;")
	p.configure("nginx.conf", site)
	p.configure("new.conf", strings.Replace(site, "200 old", "200 new", 1))
	before := describeFiles(t, p.dir)

	// It shares the authority's network, so only its own isolation keeps the two apart.
	cmd := exec.Command(scenario.Binary(t), "compare", "-p", p.dir, "-c", "nginx.conf", "--with", p.path("new.conf"))
	wantText(t, wantExit(t, cmd, compare.Same), "new.conf:5: location /", "handshakes were refused for", "site.test")

	authority.WantConnections(0)
	if after := describeFiles(t, p.dir); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
}

func TestAnAuthorityIsNotTakenForABackend(t *testing.T) {
	// Each issuer asks at a moment of its own, and only the new side has any.
	const plain = "\nserver { listen 80; location / { proxy_pass http://app.test; } }"
	p := newPrefix(t, plain)
	site := plain
	for i := range 30 {
		site += fmt.Sprintf(`acme_issuer a%d { uri https://authority.test/%[1]d/directory; ssl_verify off; }
			server { listen 80; server_name site%[1]d.test; acme_certificate a%[1]d; location / { proxy_pass http://app.test; } }`, i)
	}
	p.configure("new.conf", site)
	if r := p.report(t, compare.Same, "--with", "new.conf"); strings.Contains(fmt.Sprint(r.Notes), "vary from run to run") {
		t.Errorf("notes: %q", r.Notes)
	}
}

func TestACertificateThatNginxHasStoredIsCompared(t *testing.T) {
	site := fmt.Sprintf(automaticSite, "uri https://authority.test/directory;")
	p := newPrefix(t, site)
	p.configure("new.conf", strings.Replace(site, "200 old", "200 new", 1))
	cert := certs.SelfSigned("site.test")
	p.write("acme_authority/site.test-0123456789abcdef.crt", cert.PEM())
	p.write("acme_authority/site.test-0123456789abcdef.key", cert.KeyPEM())
	before := describeFiles(t, p.dir)
	wantText(t, wantExit(t, p.command("--with", "new.conf"), compare.Different), "new.conf:5: return 200 new", "https://")
	if after := describeFiles(t, p.dir); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
}
