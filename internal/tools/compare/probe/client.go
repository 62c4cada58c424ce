package probe

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"
)

// UserAgent is sent unless a request has its own. It is curl's, so that an example does the same.
const UserAgent = "curl/8"

// A Conn is a client's connection.
type Conn struct {
	net.Conn
	// first is the request that it was made for.
	first       *Request
	reader      *bufio.Reader
	certificate string
	http2       bool
	closed      bool
}

// Open readies a new connection for a request. sessions may be nil.
func Open(conn net.Conn, r *Request, sessions tls.ClientSessionCache, patience time.Duration) (*Conn, error) {
	c := &Conn{Conn: conn, first: r, http2: r.HTTP2}
	_ = conn.SetDeadline(time.Now().Add(patience))
	if r.ProxyProtocol {
		_, _ = io.WriteString(conn, proxyLine(conn)) // a failure shows in the response
	}
	if r.TLS {
		secure := tls.Client(conn, tlsConfig(r, sessions))
		if err := secure.Handshake(); err != nil {
			_ = conn.Close()
			return nil, err
		}
		state := secure.ConnectionState()
		certificate := state.PeerCertificates[0]
		c.certificate = fmt.Sprintf("%s (SHA-256 %.8x)", certificate.Subject, sha256.Sum256(certificate.Raw))
		c.http2 = state.NegotiatedProtocol == "h2"
		c.Conn = secure
	}
	c.reader = bufio.NewReader(c.Conn)
	return c, nil
}

// Suits tells whether the connection can take a further request.
func (c *Conn) Suits(r *Request) bool {
	return !c.closed && !r.HTTP2 && r.Endpoint == c.first.Endpoint && r.Host == c.first.Host && r.Client == c.first.Client
}

// Close ends the connection.
func (c *Conn) Close() error {
	c.closed = true
	return c.Conn.Close()
}

// Send makes a request.
func (c *Conn) Send(r *Request, patience time.Duration) Result {
	_ = c.SetDeadline(time.Now().Add(patience))
	exchange := c.overHTTP1
	if c.http2 {
		exchange = c.overHTTP2
	}
	response, err := exchange(r)
	if err != nil {
		_ = c.Close()
		return Result{Status: Failure(err)}
	}
	defer response.Body.Close()
	result := Result{Certificate: c.certificate}
	result.read(response)
	_, end := response.Body.Read(make([]byte, 1))
	if end != io.EOF || response.Close || c.first.HTTP2 || c.reader.Buffered() > 0 {
		_ = c.Close() // before the body, whose Close would read all the rest
	}
	return result
}

// NoResponse begins the status of a request that got none.
const NoResponse = "no response"

// HandshakeRefused is the status where TLS has ended in the server's alert.
const HandshakeRefused = NoResponse + ": the TLS handshake is refused"

// Failure words an error as a status, without what differs from one connection to the next.
func Failure(err error) string {
	var remote *net.OpError
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return NoResponse + " in time"
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, fs.ErrNotExist):
		return NoResponse + ": nothing listens"
	case errors.As(err, &remote) && remote.Op == "remote error":
		return HandshakeRefused
	}
	return NoResponse
}

func tlsConfig(r *Request, sessions tls.ClientSessionCache) *tls.Config {
	config := &tls.Config{
		ServerName: r.Host, InsecureSkipVerify: true, MinVersion: tls.VersionTLS10, NextProtos: []string{"http/1.1"},
		ClientSessionCache: sessions,
		CurvePreferences:   []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
	}
	if r.HTTP2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	return config
}

func proxyLine(conn net.Conn) string {
	from, isTCP := conn.LocalAddr().(*net.TCPAddr)
	to, _ := conn.RemoteAddr().(*net.TCPAddr)
	if !isTCP {
		return "PROXY UNKNOWN\r\n"
	}
	family := "TCP4"
	if from.IP.To4() == nil {
		family = "TCP6"
	}
	return fmt.Sprintf("PROXY %s %s %s %d %d\r\n", family, from.IP, to.IP, from.Port, to.Port)
}

// Fields returns the request's fields, with those that curl adds.
func (r *Request) Fields() []Field {
	fields := slices.Clone(r.Header)
	for _, usual := range []Field{{"User-Agent", UserAgent}, {"Accept", "*/*"}} {
		if !slices.ContainsFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, usual.Name) }) {
			fields = append(fields, usual)
		}
	}
	return fields
}

func (c *Conn) overHTTP1(r *Request) (*http.Response, error) {
	text := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, r.Target, r.Authority())
	for _, f := range r.Fields() {
		text = fmt.Appendf(text, "%s: %s\r\n", f.Name, f.Value)
	}
	if r.Body != "" {
		text = fmt.Appendf(text, "Content-Length: %d\r\n", len(r.Body))
	}
	if _, err := c.Write(append(text, "\r\n"+r.Body...)); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.reader, &http.Request{Method: r.Method})
}

func (c *Conn) overHTTP2(r *Request) (*http.Response, error) {
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true,
		// The wrapper hides TLS, which is already in place, from the transport.
		DialContext: func(context.Context, string, string) (net.Conn, error) { return struct{ net.Conn }{c.Conn}, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client, err := transport.NewClientConn(context.Background(), "http", "server:80")
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(r.Method, "http://server"+r.Target, strings.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.Host = r.Authority()
	for _, f := range r.Fields() {
		request.Header.Add(f.Name, f.Value)
	}
	return client.RoundTrip(request)
}

func (result *Result) read(response *http.Response) {
	result.Status = response.Status
	result.Protocol = response.Proto
	header := response.Header
	if response.Close {
		header.Set("Connection", "close")
	}
	body := io.Reader(response.Body)
	if header.Get("Content-Encoding") == "gzip" && response.StatusCode != http.StatusPartialContent {
		// Two compressors make different bytes of the same text.
		if unzipped, err := gzip.NewReader(body); err == nil {
			body = unzipped
		}
	}
	result.Body = ReadBody(body)
	if result.Body != "" && header.Get("Content-Length") != "" {
		header.Set("Content-Length", "(that of the body)")
	}
	for name, values := range response.Trailer {
		header[name+" (trailer)"] = values
	}
	result.Fields = FieldsOf(header)
}
