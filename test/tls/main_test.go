// Package tls_test tests TLS to clients and to backends, and the PROXY protocol.
package tls_test

import (
	"crypto/tls"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

var (
	root = certs.SelfSigned("root", certs.Authority)
	site = root.Issue("localhost")
)

type files = map[string]string

// own is the default certificate, from the files that every scenario has.
const own = "ssl_certificate site.pem; ssl_certificate_key site.pem;"

func configure[D any](http string, more files, data D) scenario.Config[D] {
	all := files{"site.pem": site.Bundle(), "root.pem": root.PEM(), "ok": "ok"}
	maps.Copy(all, more)
	return scenario.Config[D]{HTTP: http, Files: all, Data: data}
}

func start(t testing.TB, http string, more files) *scenario.Proxy {
	t.Helper()
	return configure(http, more, scenario.None).Start(t)
}

// A hello describes a client, which trusts any server.
type hello struct {
	name     string
	version  uint16
	ciphers  []uint16
	curves   []tls.CurveID
	alpn     []string
	cert     *certs.Cert
	sessions tls.ClientSessionCache
}

func (h hello) config() *tls.Config {
	config := &tls.Config{
		InsecureSkipVerify: true, ServerName: h.name, MinVersion: h.version, MaxVersion: h.version,
		CipherSuites: h.ciphers, CurvePreferences: h.curves, NextProtos: h.alpn, ClientSessionCache: h.sessions,
	}
	if h.cert != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(h.cert.TLS()), nil }
	}
	return config
}

func (h hello) over(t testing.TB, raw net.Conn) (*tls.Conn, error) {
	conn := tls.Client(raw, h.config())
	t.Cleanup(func() { _ = raw.Close() })
	_ = conn.SetDeadline(time.Now().Add(scenario.Patience))
	return conn, conn.Handshake()
}

func (h hello) try(t testing.TB, addr string) (*tls.Conn, error) {
	t.Helper()
	raw, err := scenario.Connect(addr)
	scenario.Must(t, err)
	return h.over(t, raw)
}

func (h hello) state(t testing.TB, addr string) tls.ConnectionState {
	t.Helper()
	conn, err := h.try(t, addr)
	scenario.Must(t, err)
	return conn.ConnectionState()
}

func (h hello) dial(t testing.TB, addr string) *scenario.Client {
	t.Helper()
	conn, err := h.try(t, addr)
	scenario.Must(t, err)
	return scenario.NewClient(t, conn)
}

func (h hello) wantRefused(t testing.TB, addr, alert string) {
	t.Helper()
	if _, err := h.try(t, addr); err == nil || !strings.Contains(err.Error(), alert) {
		t.Errorf("the handshake ended with %v, want %q", err, alert)
	}
}

func (h hello) wantCertificate(t testing.TB, addr string, want *certs.Cert) {
	t.Helper()
	if got := h.state(t, addr).PeerCertificates[0]; !got.Equal(want.Certificate) {
		t.Errorf("a client for %q got the certificate %v (%v), want %v (%v)", h.name, got.Subject, got.SerialNumber, want.Subject, want.SerialNumber)
	}
}

var bothVersions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
