package tls_test

import (
	"os/exec"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func check(t *testing.T, http string, more files) (output string, ok bool) {
	text, err := configure(http, more, scenario.None).Write(t).Command("-t").CombinedOutput()
	return string(text), err == nil
}

func TestRecommendedSettingsLoadWithOneWarning(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "there is no DHE")
	const recommended = `ssl_session_cache shared:le_nginx_SSL:10m; ssl_session_timeout 1440m; ssl_session_tickets off;
		ssl_protocols TLSv1.2 TLSv1.3; ssl_prefer_server_ciphers off; ssl_ecdh_curve X25519:prime256v1:secp384r1; ssl_dhparam dh.pem;
		ssl_ciphers "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:` +
		`ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305:DHE-RSA-AES128-GCM-SHA256";`
	output, ok := check(t, own+`
		server { listen {{listen}} ssl; server_name a; `+recommended+`}
		server { listen {{listen}} ssl; server_name b; `+recommended+`}`, nil)
	if !ok || strings.Count(output, "[warn]") != 1 || !strings.Contains(output, "DHE") {
		t.Errorf("got:\n%s", output)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "the wording, and what crypto/tls cannot honour")
	more := files{"other.pem": root.Issue("other").Bundle(), "cut.pem": site.PEM() + root.PEM()[:200], "short.pem": root.Issue("short", certs.ShortRSA).Bundle()}
	for settings, want := range map[string]string{
		"":                          `no "ssl_certificate" is defined for the "listen ... ssl" directive`,
		"ssl_certificate site.pem;": `no "ssl_certificate_key" is defined for certificate "site.pem"`,
		"ssl_certificate gone.pem; ssl_certificate_key site.pem;":                   `gone.pem" (2: No such file or directory)`,
		"ssl_certificate site.pem; ssl_certificate_key other.pem;":                  "key values mismatch",
		"ssl_certificate site.pem; ssl_certificate_key root.pem;":                   "no private key",
		"ssl_certificate cut.pem; ssl_certificate_key site.pem;":                    "damaged or cut short",
		"ssl_certificate short.pem; ssl_certificate_key short.pem;":                 "ee key too small",
		own + "ssl_ciphers DHE-RSA-AES128-GCM-SHA256;":                              "no cipher match",
		own + "ssl_ciphers HIGH:@SECLEVEL=3;":                                       "@SECLEVEL=3",
		own + "ssl_protocols SSLv3;":                                                "no protocol version is left",
		own + "ssl_ecdh_curve X448;":                                                "none of them is available",
		own + "ssl_conf_command Ciphersuites TLS_AES_256_GCM_SHA384;":               "cannot be turned off",
		own + "ssl_conf_command SignatureAlgorithms ed25519;":                       "is not supported",
		own + "ssl_verify_client on;":                                               "no ssl_client_certificate",
		own + "ssl_crl ok;":                                                         "no revocation list",
		own + "ssl_session_ticket_key ok;":                                          "must be 48 or 80 bytes",
		own + "ssl_session_cache shared:1m;":                                        "invalid session cache",
		own + "location / { proxy_pass https://127.0.0.1:1; proxy_ssl_verify on; }": "no proxy_ssl_trusted_certificate",
	} {
		output, ok := check(t, "server { listen {{listen}} ssl; "+settings+" }", more)
		if ok || !strings.Contains(output, want) || !strings.Contains(output, "nginx.conf:") {
			t.Errorf("%s: want %q and a line, got:\n%s", settings, want, output)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	openssl := scenario.Need(t, "openssl")
	rsa := root.Issue("rsa", certs.RSA)
	convert := func(input string, args ...string) string {
		cmd := exec.Command(openssl, args...)
		cmd.Stdin = strings.NewReader(input)
		output, err := cmd.Output()
		scenario.Must(t, err)
		return string(output)
	}
	p := start(t, `ssl_password_file passwords;
		server { listen {{listen}} ssl; ssl_certificate windows.pem; ssl_certificate_key modern.key; }
		server { listen {{listen "rsa"}} ssl; ssl_certificate rsa.pem; ssl_certificate_key legacy.key; }`, files{
		"passwords":   "wrong\r\n\r\nsecret\r\n",
		"windows.pem": "\xef\xbb\xbf" + strings.ReplaceAll(site.PEM()+"Bag Attributes: \xe9\n"+root.PEM(), "\n", "\r\n"),
		"modern.key":  convert(site.KeyPEM(), "pkey", "-aes256", "-passout", "pass:secret"),
		"rsa.pem":     convert(rsa.PEM(), "x509", "-addtrust", "serverAuth", "-trustout"),
		"legacy.key":  convert(rsa.KeyPEM(), "rsa", "-traditional", "-aes128", "-passout", "pass:secret"),
	})
	hello{}.wantCertificate(t, p.Addr(), site)
	hello{}.wantCertificate(t, p.AddrOf("rsa"), rsa)
}
