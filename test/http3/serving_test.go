package http3_test

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/quic-go/quic-go"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestModulesSeeAnOrdinaryRequest(t *testing.T) {
	c := config(t, `log_format short '$request $status $body_bytes_sent $http3'; access_log access.log short;
		server {
			listen {{listen}} ssl; listen {{listen}} quic reuseport;
			location / { return 200 "$http3 $server_protocol $scheme $https $ssl_protocol $ssl_alpn_protocol $remote_addr $http_cookie"; }
			location /file { add_trailer X-Sum 7; }
			location /text { gzip on; gzip_types *; }
			location /closed { deny all; }
		}`, nil)
	c.Files["file"] = noise(300000)
	c.Files["text"] = strings.Repeat("word ", 10000)
	p := c.Start(t)
	h := dial(t, p.Addr())
	h.want("/", 200, "h3 HTTP/3.0 https on TLSv1.3 h3 127.0.0.1 a=1; b=2", "Cookie: a=1", "Cookie: b=2")
	if a := h.want("/file", 200, c.Files["file"]); a.trailer.Get("X-Sum") != "7" {
		t.Errorf("the trailer is %v", a.trailer)
	}
	h.want("/file", 206, c.Files["file"][5:10], "Range: bytes=5-9")
	h.want("/closed", 403, anyBody)
	if a := h.do("HEAD", "/text", nil); a.err != nil || a.header.Get("Content-Length") != "50000" {
		t.Errorf("HEAD gave %+v", a)
	}
	unpacked, err := gzip.NewReader(strings.NewReader(h.want("/text", 200, anyBody, "Accept-Encoding: gzip").body))
	scenario.Must(t, err)
	if text, _ := io.ReadAll(unpacked); string(text) != c.Files["text"] {
		t.Errorf("gzip gave %d other bytes", len(text))
	}
	p.WaitFor("access.log", `GET /text HTTP/3.0 200 \d+ h3`)
}

func TestBodiesOnManyStreamsArriveIntact(t *testing.T) {
	p := start(t, `server {
			listen {{listen}} quic;
			location / { proxy_pass http://{{.}}; }
			location /streamed { proxy_pass http://{{.}}; proxy_request_buffering off; proxy_buffering off; }
			location /small { client_max_body_size 1k; proxy_pass http://{{.}}; }
		}`, echo)
	h, content := dial(t, p.Addr()), noise(1<<19)
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			sent := content[:1<<i-1]
			for _, target := range []string{"/", "/streamed"} {
				for _, body := range []io.Reader{strings.NewReader(sent), io.MultiReader(strings.NewReader(sent))} { // with a length, and without
					if a := h.do("POST", target, body); a.err != nil || a.body != sent {
						t.Errorf("%s with %d bytes: %d with %d bytes, %v", target, len(sent), a.status, len(a.body), a.err)
					}
				}
			}
		})
	}
	all.Wait()
	if a := h.do("POST", "/small", io.MultiReader(strings.NewReader(content))); a.status != 413 {
		t.Errorf("too large a body gave %d, %v", a.status, a.err)
	}
}

func TestACancelledRequestFreesItsBackend(t *testing.T) {
	arrived, left := make(chan struct{}), make(chan struct{})
	p := start(t, `access_log access.log; server { listen {{listen}} quic; location / { proxy_pass http://{{.}}; } }`,
		func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-r.Context().Done()
			close(left)
		})
	ctx, cancel := context.WithCancel(patiently(t))
	go func() {
		<-arrived
		cancel()
	}()
	request, _ := http.NewRequestWithContext(ctx, "GET", "https://localhost/", nil)
	if response, err := dial(t, p.Addr()).RoundTrip(request); err == nil {
		_ = response.Body.Close()
		t.Fatal("it was answered")
	}
	p.WaitFor("access.log", `" 499 `)
	<-left
}

func TestABrokenResponseIsNotPassedOffAsWhole(t *testing.T) {
	p := start(t, `server { listen {{listen}} quic; location / { proxy_pass http://{{.}}; } }`, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	if a := dial(t, p.Addr()).do("GET", "/", nil); a.err == nil {
		t.Errorf("got %d %q", a.status, a.body)
	}
}

func TestCertificatesFollowTheSameSettingsAsTCP(t *testing.T) {
	authority := certs.SelfSigned("authority", certs.Authority)
	c := config(t, `
		server { listen {{listen}} quic; ssl_reject_handshake on; }
		server { listen {{listen}} quic; server_name *.test; ssl_certificate $ssl_server_name.pem; ssl_certificate_key $ssl_server_name.pem;
			return 200 "$ssl_server_name $ssl_session_reused"; }
		server { listen {{listen}} quic; server_name private; ssl_verify_client on; ssl_client_certificate authority.pem;
			return 200 "$ssl_client_verify $ssl_client_s_dn"; }
		server { listen {{listen}} quic; server_name off; http3 off; }`, nil)
	c.Files["a.test.pem"] = certs.SelfSigned("a.test", certs.RSA).Bundle()
	c.Files["authority.pem"] = authority.PEM()
	p := c.Start(t)

	resuming := tlsFor("a.test")
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	h := dialWith(t, p.Addr(), resuming)
	h.want("/", 200, "a.test .")
	if name := h.quic.ConnectionState().TLS.PeerCertificates[0].Subject.CommonName; name != "a.test" {
		t.Errorf("the certificate is for %q", name)
	}
	scenario.Eventually(t, "a session to be resumed", func() bool { return dialWith(t, p.Addr(), resuming).do("GET", "/", nil).body == "a.test r" })
	h.host = "private"
	h.want("/", 421, anyBody)
	h.host = "off"
	h.want("/", 421, anyBody)

	showing := func(cert *certs.Cert) *client {
		config := tlsFor("private")
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(cert.TLS()), nil }
		return dialWith(t, p.Addr(), config)
	}
	showing(authority.Issue("alice")).want("/", 200, "SUCCESS CN=alice")
	showing(certs.SelfSigned("mallory")).want("/", 400, anyBody)
	dialWith(t, p.Addr(), tlsFor("private")).want("/", 400, anyBody)

	for _, name := range []string{"unknown", "missing.test", "off"} {
		if _, err := quic.DialAddr(patiently(t), p.Addr(), tlsFor(name), patientHandshake); !strings.Contains(fmt.Sprint(err), "CRYPTO_ERROR") {
			t.Errorf("the handshake for %q ended with %v", name, err)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	c := config(t, "", nil)
	for message, text := range map[string]string{
		`no "ssl_certificate" is defined for the "listen ... quic"`: `server { listen {{listen}} quic; }`,
		`"ssl_protocols" must enable TLSv1.3`:                       certificate + `server { listen {{listen}} quic; ssl_protocols TLSv1.2; }`,
		`"ssl" is incompatible with "quic"`:                         certificate + `server { listen {{listen}} quic ssl; }`,
		`"quic" cannot be used with a Unix socket`:                  certificate + `server { listen unix:{{dir}}/s quic; }`,
		`missing.key" (`:        `quic_host_key missing.key;`,
		`write a number from 1`: `http3_max_concurrent_streams 0;`,
	} {
		c.HTTP = text
		if said, err := c.Write(t).Command("-t").CombinedOutput(); err == nil || !strings.Contains(string(said), message) {
			t.Errorf("%s: %v\n%s", text, err, said)
		}
	}
}
