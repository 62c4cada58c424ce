package check

import (
	"testing"

	"warmline/test/certs"
)

func TestSitesWithOnlyRSAArePointedOut(t *testing.T) {
	files := dump{"/etc/rsa.pem": []byte(certs.SelfSigned("a", certs.RSA).PEM()), "/etc/ec.pem": []byte(certs.SelfSigned("a").PEM())}
	for text, want := range map[string]int{
		"server { listen 443 ssl; ssl_certificate rsa.pem; }":                                       1,
		"ssl_certificate /etc/rsa.pem; server { listen 443 ssl; } server { listen 444 ssl; }":       1,
		"ssl_certificate rsa.pem; server { listen 80; }":                                            0,
		"ssl_certificate rsa.pem; server { listen 443 ssl; ssl_certificate ec.pem; }":               0,
		"server { listen 443 ssl; ssl_certificate rsa.pem; ssl_certificate ec.pem; }":               0,
		"server { listen 443 ssl; ssl_certificate rsa.pem; ssl_certificate gone.pem; }":             0,
		"server { listen 443 ssl; ssl_certificate rsa.pem; ssl_certificate $ssl_server_name.pem; }": 0,
	} {
		files["/etc/nginx.conf"] = []byte("events {} http { " + text + " }")
		r, errs := Run(files, "/etc/nginx.conf", Warmline)
		if errs != nil {
			t.Fatal(errs)
		}
		if len(r.Warnings) != want || want > 0 && r.Warnings[0].Kind != RSAOnly {
			t.Errorf("%s: got %+v, want %d warnings", text, r.Warnings, want)
		}
	}
}
