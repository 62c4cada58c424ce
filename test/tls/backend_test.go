package tls_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/certs"
	"warmline/test/scenario"
)

// A secureBackend is Go's HTTPS server.
type secureBackend struct {
	*scenario.Backend
	// delay is how long a handshake takes.
	delay atomic.Int64
}

func serveTLS(t *testing.T, cert *certs.Cert, handler http.HandlerFunc) *secureBackend {
	b := new(secureBackend)
	b.Backend = scenario.ServeAt(t, "", &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{cert.TLS()}, ClientAuth: tls.RequestClientCert,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			time.Sleep(time.Duration(b.delay.Load()))
			return nil, nil
		},
	}})
	return b
}

// acceptOne returns an address whose first connection goes to converse.
func acceptOne(t *testing.T, converse func(net.Conn)) string {
	listener, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			converse(conn)
		}
	}()
	return listener.Addr().String()
}

// describe answers with the server name and the client's certificate.
func describe(w http.ResponseWriter, r *http.Request) {
	client := "nobody"
	if len(r.TLS.PeerCertificates) > 0 {
		client = r.TLS.PeerCertificates[0].Subject.CommonName
	}
	fmt.Fprintf(w, "%s for %s", client, r.TLS.ServerName)
}

func TestTLSNameIsPartOfThePoolKey(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx reuses a connection whatever its TLS name")
	backend := serveTLS(t, site, describe)
	client := configure(`upstream app { server {{.Addr}}; keepalive 8; }
		server { listen {{listen}}; proxy_ssl_server_name on;
			location / { proxy_pass https://app; proxy_ssl_name $host; }
			location /fixed { proxy_pass https://app; proxy_ssl_name a.test:443; } }`, nil, backend).Start(t).Dial()
	backend.WantKept(2, func() {
		client.Get("/", "Host: a.test").Want(200, "nobody for a.test")
		client.Get("/", "Host: b.test").Want(200, "nobody for b.test")
		client.Get("/fixed").Want(200, "nobody for a.test")
	})
}

func TestCertificateAndVerificationArePartOfThePoolKey(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx reuses a connection whatever its certificate and verification")
	backend := serveTLS(t, site, describe)
	http := `upstream app { server {{.Addr}}; keepalive 8; }
		server { listen {{listen}};
			location / { proxy_pass https://app; }
			location /plain { proxy_pass http://app; }
			location /alice { proxy_pass https://app; proxy_ssl_certificate alice.pem; proxy_ssl_certificate_key alice.pem; }
			location /as { proxy_pass https://app; proxy_ssl_certificate $args.pem; proxy_ssl_certificate_key $args.pem; }
			location /strict { proxy_pass https://app; proxy_ssl_verify on; proxy_ssl_name localhost; proxy_ssl_trusted_certificate bob.pem; } }`
	p := configure(http, files{"alice.pem": root.Issue("alice").Bundle(), "bob.pem": root.Issue("bob").Bundle()}, backend).Start(t)
	backend.WantKept(3, func() {
		p.Get("/alice").Want(200, "alice for ")
		p.Get("/").Want(200, "nobody for ")
		p.Get("/as?bob").Want(200, "bob for ")
		p.Get("/as?alice").Want(200, "alice for ")
		p.Reload(http)
	})
	p.Get("/strict").WantStatus(502)
	p.Get("/plain").WantStatus(400)
	p.Get("/as?nobody").WantStatus(500)

	p.WriteFile("alice.pem", root.Issue("renewed").Bundle())
	p.Reload(http)
	p.Get("/alice").Want(200, "renewed for ")
}

func TestBackendIsVerified(t *testing.T) {
	t.Parallel()
	middle := root.Issue("middle", certs.Authority)
	revoked := root.Issue("a.test")
	cases := []struct {
		cert   *certs.Cert
		status int
	}{
		{root.Issue("a.test"), 200},
		{middle.Issue("x", certs.Names("b.test", "A.test")), 200},
		{root.Issue("a.test", certs.Names()), 200},
		{root.Issue("a.test", certs.Names("b.test")), 502},
		{root.Issue("b.test", certs.Names()), 502},
		{root.Issue("a.test", certs.Expired), 502},
		{certs.SelfSigned("a.test"), 502},
		{root.Issue("leaf").Issue("a.test"), 502},
		{revoked, 502},
	}
	p := start(t, `server { listen {{listen}}; location / { proxy_pass https://$args;
		proxy_ssl_verify on; proxy_ssl_name a.test; proxy_ssl_trusted_certificate root.pem; proxy_ssl_crl crl.pem; } }`,
		files{"crl.pem": root.CRL(revoked) + middle.CRL()})
	for i, c := range cases {
		if got := p.Get("/?" + serveTLS(t, c.cert, describe).Addr).Status; got != c.status {
			t.Errorf("certificate %d: got status %d, want %d", i, got, c.status)
		}
	}
	p.WaitFor("error.log", `upstream SSL certificate does not match "a.test" while SSL handshaking to upstream.*upstream: "https://`)
	p.WaitFor("error.log", `upstream SSL certificate verify error: \(23:certificate revoked\)`)
}

func TestBackendSessionsAreResumed(t *testing.T) {
	t.Parallel()
	backend := serveTLS(t, site, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.TLS.DidResume)
	})
	client := configure(`server { listen {{listen}};
		location / { proxy_pass https://{{.Addr}}; }
		location /old { proxy_pass https://{{.Addr}}; proxy_ssl_protocols TLSv1.2; }
		location /off { proxy_pass https://{{.Addr}}; proxy_ssl_session_reuse off; } }`, nil, backend).Start(t).Dial()
	for _, path := range []string{"/", "/old"} {
		client.Get(path).Want(200, "false")
		client.Get(path).Want(200, "true")
		client.Get("/off").Want(200, "false")
	}
}

func TestFailedHandshakeMovesOnToTheNextServer(t *testing.T) {
	t.Parallel()
	silent := acceptOne(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	plain := scenario.Serve(t, func(http.ResponseWriter, *http.Request) {})
	p := configure(`upstream app { server {{.Plain}}; server {{.Good}} backup; }
		server { listen {{listen}};
			location / { proxy_pass https://app; }
			location /silent { proxy_pass https://{{.Silent}}; proxy_connect_timeout 200ms; } }`,
		nil, map[string]string{"Plain": plain.Addr, "Silent": silent, "Good": serveTLS(t, site, describe).Addr}).Start(t)
	p.Dial().Post("/", "never sent to the first").Want(200, "nobody for ")
	p.Get("/silent").WantStatus(504)
	p.WaitFor("error.log", `wrong version number`)
}

func TestStaleTLSConnectionIsRetried(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	backend := serveTLS(t, site, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		describe(w, r)
	})
	client := configure(`upstream app { server {{.Addr}}; keepalive 4; }
		server { listen {{listen}}; location / { proxy_pass https://app; } }`, nil, backend).Start(t).Dial()
	get := func() { client.Get("/").Want(200, "nobody for ") }
	get()
	get()
	backend.WantConnections(2)
	backend.WantKept(1, get)
}

func TestLargeBodiesPassThroughTLSOnBothSides(t *testing.T) {
	t.Parallel()
	var body strings.Builder
	for i := 0; body.Len() < 6<<20; i++ {
		fmt.Fprintln(&body, i)
	}
	backend := serveTLS(t, site, func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		_, _ = w.Write(got)
	})
	config := configure(own+`client_max_body_size 0; sendfile on;
		server { listen {{listen}} ssl; ssl_buffer_size 3000;
			location / { proxy_pass https://{{.Addr}}; }
			location /direct { proxy_pass https://{{.Addr}}; proxy_buffering off; proxy_request_buffering off; }
			location /file { } }`, files{"file": body.String()}, backend)
	config.Main = "worker_processes 2;"
	client := hello{}.dial(t, config.Start(t).Addr())
	for _, request := range []string{
		scenario.Request("POST", "/", body.String()), scenario.Request("POST", "/direct", body.String()), scenario.Request("GET", "/file", ""),
	} {
		client.Send(request)
		time.Sleep(50 * time.Millisecond) // lets the socket fill, on an idle machine
		client.Receive("GET").Want(200, body.String())
	}
}

func TestResponseCutWithinARecordIsNotComplete(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "a stream that ends within a record is an error, even for a body without a length")
	backend := acceptOne(t, func(raw net.Conn) {
		conn := tls.Server(raw, &tls.Config{Certificates: []tls.Certificate{site.TLS()}})
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\nthe beginning")
		_, _ = io.WriteString(raw, "\x17\x03\x03\x01\x00cut")
	})
	p := configure(`server { listen {{listen}}; location / { proxy_pass https://{{.}}; } }`, nil, backend).Start(t)
	if got := p.Get("/"); got.Err == nil && got.Status == 200 {
		t.Errorf("the client took %q for the whole body", got.Body)
	}
}

func TestHandshakesAreCounted(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "warmline_status")
	p := start(t, own+`
		server { listen {{listen "tls"}} ssl; keepalive_timeout 0; }
		server { listen {{listen}};
			location / { proxy_pass https://{{listen "tls"}}; }
			location /bad { proxy_pass https://{{listen "tls"}}; proxy_ssl_protocols TLSv1.1; proxy_ssl_ciphers HIGH:@SECLEVEL=0; }
			location /status { warmline_status; } }`, nil)
	for range 3 {
		p.Get("/ok").Want(200, "ok")
	}
	p.Get("/bad").WantStatus(502)
	for _, side := range []string{"client", "upstream"} {
		for result, count := range map[string]int{"full": 1, "resumed": 2, "failed": 1} {
			want := fmt.Sprintf("warmline_%s_tls_handshakes_total{result=%q} %d\n", side, result, count)
			scenario.Eventually(t, want, func() bool { return strings.Contains(p.Get("/status?format=prometheus").Body, want) })
		}
	}
}

func TestSlowHandshakesAreNotTakenForPinnedWorkers(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx reuses a connection whatever its TLS name")
	// A stall of the machine rightly costs a connection. Taking handshakes for stalls would cost some in every run.
	scenario.Eventually(t, "a run in which each name needs one connection", func() bool {
		backend := serveTLS(t, site, describe)
		backend.delay.Store(int64(150 * time.Millisecond))
		client := configure(`server { listen {{listen}};
			location / { proxy_pass https://{{.Addr}}; proxy_ssl_server_name on; proxy_ssl_name $args; } }`, nil, backend).Start(t).Dial()
		for range 2 {
			for _, name := range []string{"a", "b", "c", "d", "e"} {
				client.Get("/?"+name).Want(200, "nobody for "+name)
			}
		}
		return backend.Accepted.Load() == 5
	})
}
