package acme_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"warmline/test/scenario"
)

// This is the only test on ports 80 and 443, which the namespace keeps to itself.
func TestOneCommandGivesASecureSite(t *testing.T) {
	begin(t)
	a := startAuthority(t, settings{"httpPort": 80})
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Host, " ", r.Header.Get("X-Forwarded-Proto"))
	})
	args := []string{"proxy", backend.Addr, "--domain", "site.test,www.site.test", "--email", "admin@site.test",
		"--acme-url", a.URL, "--acme-ca", a.Trust, "--state", scenario.Dir(t) + `/a "new"; folder`}
	visit := func() {
		t.Helper()
		conn, err := tls.Dial("tcp", "127.0.0.1:443", a.trusting("www.site.test"))
		scenario.Must(t, err)
		scenario.NewClient(t, conn).Get("/", "Host: www.site.test").Want(200, "www.site.test https").WantHeader("Alt-Svc", `h3=":443"; ma=86400`)
		overQUIC := &http3.Transport{TLSClientConfig: a.trusting("site.test")}
		defer func() { _ = overQUIC.Close() }()
		response, err := (&http.Client{Transport: overQUIC, Timeout: scenario.Patience}).Get("https://[::1]/")
		scenario.Must(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		scenario.Must(t, err)
		wantText(t, string(body), "[::1] https")
		scenario.Dial(t, "127.0.0.1:80").Get("/a?b", "Host: site.test").WantStatus(301).WantHeader("Location", "https://site.test/a?b")
	}
	proxy := scenario.Run(t, "127.0.0.1:443", exec.Command(scenario.Binary(t), args...))
	scenario.Eventually(t, "a certificate", func() bool { return strings.Contains(proxy.Output(), "got a certificate") })
	visit()
	proxy.Signal(syscall.SIGINT)
	proxy.Wait()

	// The printed file goes on with the same certificate.
	printed, err := exec.Command(scenario.Binary(t), append(args, "--print-config")...).Output()
	scenario.Must(t, err)
	p := scenario.Config[struct{}]{Files: map[string]string{"printed.conf": string(printed)}}.Write(t)
	scenario.Run(t, "127.0.0.1:443", p.Command("-c", "printed.conf"))
	visit()
	a.wantTotals(1, 1)
}

func TestTheCommandsFlags(t *testing.T) {
	begin(t)
	for flags, want := range map[string]string{
		"--domain site.test":   `uri "https://acme-v02.api.letsencrypt.org/directory";`,
		"--domain bücher.test": "server_name xn--bcher-kva.test;",
		"--domain site.test --listen :8443 --listen-http :8080": "https://$host:8443$request_uri",
		"--domain a;b":                           `no certificate can be ordered for "a;b"`,
		"--domain *.site.test":                   "a wildcard needs the DNS challenge",
		"--domain site.test --listen unix:/a":    "not on a Unix socket",
		"--domain site.test --listen-http :3000": "to itself",
		"--email admin@site.test":                "--email needs --domain",
	} {
		out, _ := exec.Command(scenario.Binary(t), append([]string{"proxy", "3000", "--print-config"}, strings.Fields(flags)...)...).CombinedOutput()
		wantText(t, string(out), want)
	}
}
