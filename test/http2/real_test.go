package http2_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

// startSecure serves HTTP/2 over TLS on both sides, with one certificate for example.com.
func startSecure(t *testing.T, handler http.HandlerFunc) *scenario.Proxy {
	t.Parallel()
	origin := httptest.NewUnstartedServer(handler)
	origin.EnableHTTP2 = true
	origin.StartTLS()
	t.Cleanup(origin.Close)
	key, err := x509.MarshalPKCS8PrivateKey(origin.TLS.Certificates[0].PrivateKey)
	scenario.Must(t, err)
	return scenario.Config[string]{Data: origin.Listener.Addr().String(), Files: map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}, HTTP: `ssl_certificate cert.pem; ssl_certificate_key key.pem; client_max_body_size 0;
		upstream app { server {{.}}; }
		server {
			listen {{listen}} ssl; http2 on;
			location / {
				proxy_pass https://app; proxy_http_version 2; proxy_set_header X-Was $http2;
				proxy_ssl_verify on; proxy_ssl_trusted_certificate cert.pem; proxy_ssl_name example.com;
			}
			location /grpc { grpc_pass grpcs://app; grpc_set_header X-Was $http2; }
		}
		server { listen {{listen}}; server_name narrow; http2 on; http2_max_concurrent_streams 3; }`}.Start(t)
}

func describe(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprint(w, r.Header.Get("X-Was"), " ", r.Proto, " ", n)
}

func TestCurlUploadsThroughTLSOnBothSides(t *testing.T) {
	curl, p := scenario.Need(t, "curl"), startSecure(t, describe)
	for _, path := range []string{"/", "/grpc"} {
		cmd := exec.Command(curl, "-sSk", "--noproxy", "*", "--http2", "--data-binary", "@-", "https://"+p.Addr()+path)
		cmd.Stdin = strings.NewReader(noise(1, 3000000))
		if out, err := cmd.CombinedOutput(); string(out) != "h2 HTTP/2.0 3000000" {
			t.Errorf("%s: %q, %v", path, out, err)
		}
	}
}

func TestH2loadFailsNoRequest(t *testing.T) {
	h2load, p := scenario.Need(t, "h2load"), startSecure(t, describe)
	out, err := exec.Command(h2load, "-n2000", "-c4", "-m32", "https://"+p.Addr()+"/").CombinedOutput()
	if !strings.Contains(string(out), "status codes: 2000 2xx") || !strings.Contains(string(out), "protocol: h2") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestChromiumLoadsAHundredResources(t *testing.T) {
	p := startSecure(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			w.Header().Set("Content-Type", "text/javascript")
			_, _ = fmt.Fprintf(w, "loaded++ // %s", strings.Repeat("x", 20000))
			return
		}
		_, _ = io.WriteString(w, `<!doctype html><link rel="icon" href="data:,"><script>var loaded = 0</script>`)
		for i := range 100 {
			_, _ = fmt.Fprintf(w, `<script async src="/%d.js"></script>`, i)
		}
	})
	b := browser.Start(t, p.Addr())
	b.Open("https://" + p.Addr() + "/")
	b.WaitFor(`loaded == 100 && performance.getEntriesByType("resource").filter(r => r.nextHopProtocol == "h2").length == 100`)
	if errors := b.Errors(); len(errors) > 0 {
		t.Fatal(errors)
	}
}

func TestConnectionTakesTheSettingsOfTheServerThatSNINames(t *testing.T) {
	p := startSecure(t, describe)
	for name, want := range map[string]uint32{"narrow": 3, "other": 128} {
		conn, err := tls.Dial("tcp", p.Addr(), &tls.Config{ServerName: name, NextProtos: []string{"h2"}, InsecureSkipVerify: true})
		scenario.Must(t, err)
		if got := greet(t, conn).mostStreams(); got != want {
			t.Errorf("%s allows %d streams, want %d", name, got, want)
		}
	}
}
