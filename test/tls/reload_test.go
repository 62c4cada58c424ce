package tls_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestReloadClosesTheClientsThatItWouldRefuse(t *testing.T) {
	t.Parallel()
	const optional = "ssl_verify_client optional;"
	old := hello{
		name: "a", version: tls.VersionTLS12, cert: root.Issue("client"),
		ciphers: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}, curves: []tls.CurveID{tls.CurveP256},
	}
	changes := map[string]struct{ before, after, flagsAfter string }{
		"version":     {"", "ssl_protocols TLSv1.3;", "ssl"},
		"cipher":      {"", "ssl_ciphers ECDHE+AES256;", "ssl"},
		"curve":       {"", "ssl_ecdh_curve X25519;", "ssl"},
		"rejected":    {"", "ssl_reject_handshake on;", "ssl"},
		"verifies":    {"", "ssl_verify_client on;", "ssl"},
		"verified":    {optional, "", "ssl"},
		"plain":       {"", "", ""},
		"with header": {"", "", "ssl proxy_protocol"},
	}
	server := func(name, flags, settings string) string {
		return `server { listen {{listen "` + name + `"}} ` + flags + `; server_name a; ` + settings + ` }`
	}
	before := verifying + server("secured", "", "") + server("direct", "proxy_protocol", "")
	after := verifying + server("secured", "ssl", "") + server("direct", "", "")
	for name, c := range changes {
		before += server(name, "ssl", c.before)
		after += server(name, c.flagsAfter, c.after)
	}
	// These change too, but not for this client.
	before += server("kept", "ssl", optional)
	after += `server { listen {{listen "kept"}}; ssl_reject_handshake on; }` +
		server("kept", "ssl", "ssl_verify_client on; ssl_protocols TLSv1.2; ssl_ciphers AESGCM; add_header X-Server a always;")
	p := start(t, before, nil)

	clients := []*scenario.Client{scenario.Dial(t, p.AddrOf("secured")), scenario.Dial(t, p.AddrOf("direct")).Send(textHeader)}
	for name := range changes {
		clients = append(clients, old.dial(t, p.AddrOf(name)))
	}
	kept := old.dial(t, p.AddrOf("kept"))
	for _, client := range append(clients, kept) {
		client.Get("/ok", "Host: a").Want(200, "ok")
	}
	p.Reload(after)
	for _, client := range clients {
		client.WantClosed()
	}
	scenario.Differs(t, "client connections survive a reload")
	kept.Get("/ok", "Host: a").Want(200, "ok")
	kept.Get("/%zz").WantStatus(400).WantHeader("X-Server", "a")
}

func TestWorkBegunBeforeAReloadIsTheLastOnItsConnection(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	backend := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		_, _ = io.WriteString(w, "done")
	})
	http := own + `server { listen {{listen}} ssl; http2 on; location /slow { proxy_pass http://{{.Addr}}; } }`
	p := configure(http, nil, backend).Start(t)
	old := hello{version: tls.VersionTLS12}
	busy := old.dial(t, p.Addr()).Send(scenario.Request("GET", "/slow", "") + scenario.Request("GET", "/ok", ""))
	<-arrived
	reading := old.dial(t, p.Addr())
	reading.Get("/ok").Want(200, "ok")
	reading.Send("GET /ok HTTP/1.1\r\n")
	raw, err := scenario.Connect(p.Addr())
	scenario.Must(t, err)

	// This handshake begins before the reload, and ends after it.
	config := hello{version: tls.VersionTLS12, alpn: []string{"h2"}}.config()
	config.VerifyConnection = func(tls.ConnectionState) error {
		p.Reload("ssl_protocols TLSv1.3;" + http)
		return nil
	}
	greeting := tls.Client(raw, config)
	scenario.Must(t, greeting.Handshake())
	close(release)
	busy.Receive("GET").Want(200, "done")
	busy.WantClosed()

	scenario.Differs(t, "nginx's old worker serves one more request")
	scenario.NewClient(t, greeting).WantClosed()
	reading.Send("Host: a\r\n\r\n").WantClosed()
}

func TestReloadJudgesCertificatesAndSessionsAgain(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "client connections and sessions survive a reload")
	stranger := certs.SelfSigned("root", certs.Authority)
	// The requests go to a server that verifies nothing itself, and relies on the handshake.
	http := verifying + `ssl_verify_depth 1;
		server { listen {{listen}} ssl; server_name a; ssl_verify_client optional; }
		server { listen {{listen}}; server_name b; }`
	for want, after := range map[string]string{
		"FAILED:certificate chain too long":             strings.Replace(http, "depth 1", "depth 0", 1),
		"FAILED:unable to get local issuer certificate": strings.Replace(http, "root.pem", "stranger.pem", 1),
		"FAILED:unable to get certificate CRL":          "ssl_crl crl.pem;" + http,
	} {
		p := start(t, http, files{"stranger.pem": stranger.PEM(), "crl.pem": root.CRL()})
		client := resuming("a", 0)
		client.cert = root.Issue("middle", certs.Authority).Issue("client")
		open, malformed := client.dial(t, p.Addr()), client.dial(t, p.Addr())
		open.Get("/ok", "Host: b").WantHeader("X-Verify", "SUCCESS")
		malformed.Get("/ok", "Host: a").WantHeader("X-Verify", "SUCCESS")
		p.Reload(after)
		open.Get("/ok", "Host: b").WantHeader("X-Verify", want)
		open.Get("/ok", "Host: a").WantStatus(400)
		malformed.Get("/%zz").WantHeader("X-Verify", "FAILED:certificate not verified")
		client.dial(t, p.Addr()).Get("/ok", "Host: a").WantStatus(400).WantHeader("X-Verify", want)
	}
}

func TestSessionDoesNotOutliveItsCurve(t *testing.T) {
	t.Parallel()
	http := own + `server { listen {{listen}} ssl; }`
	p := start(t, http, nil)
	client := resuming("a", tls.VersionTLS12)
	client.curves = []tls.CurveID{tls.CurveP256}
	client.ciphers = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
	before := client.dial(t, p.Addr())
	before.Get("/ok").Want(200, "ok")
	p.Reload("ssl_ecdh_curve X25519;" + http)
	before.WantClosed()
	client.wantRefused(t, p.Addr(), "handshake failure")
}
