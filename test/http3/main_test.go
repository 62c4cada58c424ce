// Package http3_test tests HTTP/3, and WebSocket over HTTP/2 and HTTP/3.
package http3_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

var own = certs.SelfSigned("localhost")

const certificate = "ssl_certificate own.pem; ssl_certificate_key own.pem;\n"

// config has a certificate. The dot is the address of a backend with the handler, if there is one.
func config(t *testing.T, text string, handler http.HandlerFunc) scenario.Config[string] {
	t.Parallel()
	scenario.Differs(t, "the nginx at hand has no HTTP/3")
	c := scenario.Config[string]{HTTP: certificate + text, Files: map[string]string{"own.pem": own.Bundle()}}
	if handler != nil {
		c.Data = scenario.Serve(t, handler).Addr
	}
	return c
}

func start(t *testing.T, text string, handler http.HandlerFunc) *scenario.Proxy {
	return config(t, text, handler).Start(t)
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), scenario.Patience)
	t.Cleanup(cancel)
	return ctx
}

func tlsFor(name string) *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, ServerName: name, NextProtos: []string{"h3"}}
}

var patientHandshake = &quic.Config{HandshakeIdleTimeout: scenario.Patience}

func dialQUIC(t *testing.T, addr string, config *tls.Config) *quic.Conn {
	t.Helper()
	conn, err := quic.DialAddr(patiently(t), addr, config, patientHandshake)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseWithError(0x100, "") })
	return conn
}

// A client is one connection. It never reconnects or retries.
type client struct {
	*http3.ClientConn
	quic *quic.Conn
	t    *testing.T
	host string
}

func dialWith(t *testing.T, addr string, config *tls.Config) *client {
	t.Helper()
	conn := dialQUIC(t, addr, config)
	return &client{(&http3.Transport{DisableCompression: true}).NewClientConn(conn), conn, t, config.ServerName}
}

func dial(t *testing.T, addr string) *client { return dialWith(t, addr, tlsFor("localhost")) }

type answer struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

// do makes a request. Each field is a whole line. Any goroutine may call it.
func (c *client) do(method, target string, body io.Reader, fields ...string) answer {
	request, _ := http.NewRequestWithContext(patiently(c.t), method, "https://"+c.host+target, body)
	for _, line := range fields {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Add(name, value)
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return answer{err: err}
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, response.Trailer, string(content), err}
}

func (c *client) want(target string, status int, body string, fields ...string) answer {
	c.t.Helper()
	a := c.do("GET", target, nil, fields...)
	if a.err != nil || a.status != status || body != anyBody && a.body != body {
		c.t.Errorf("%s: got %d %.80q, %v; want %d %.80q", target, a.status, a.body, a.err, status, body)
	}
	return a
}

const anyBody = "*"

// wantClosed waits for the server to close a connection with a code.
func wantClosed(t *testing.T, conn *quic.Conn, code quic.ApplicationErrorCode) {
	t.Helper()
	select {
	case <-conn.Context().Done():
	case <-patiently(t).Done():
	}
	cause := context.Cause(conn.Context())
	if closed, ok := errors.AsType[*quic.ApplicationError](cause); !ok || !closed.Remote || closed.ErrorCode != code {
		t.Errorf("the connection ended with %v, want the server's %#x", cause, code)
	}
}

func noise(size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return string(p)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}
