package scenario

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// A Client is one HTTP/1.1 connection. It never reconnects or retries.
type Client struct {
	Conn   net.Conn
	Reader *bufio.Reader

	t testing.TB
}

// Dial connects to "host:port" or "unix:path".
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	conn, err := Connect(addr)
	Must(t, err)
	return NewClient(t, conn)
}

// NewClient speaks over a connection, such as a TLS one, and closes it when the test ends.
func NewClient(t testing.TB, conn net.Conn) *Client {
	c := Over(t, conn)
	t.Cleanup(c.Close)
	return c
}

// Over is NewClient for a caller that closes the connection itself.
func Over(t testing.TB, conn net.Conn) *Client {
	return &Client{Conn: conn, Reader: bufio.NewReader(conn), t: t}
}

// Write sends part of a body that may take longer than [Patience] in all.
func (c *Client) Write(p []byte) (int, error) {
	_ = c.Conn.SetDeadline(time.Now().Add(Patience))
	return c.Conn.Write(p)
}

// Patiently reads a response's body that may take longer than [Patience] in all.
func (c *Client) Patiently(body io.Reader) io.Reader { return patientReader{c.Conn, body} }

type patientReader struct {
	conn net.Conn
	body io.Reader
}

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetDeadline(time.Now().Add(Patience))
	return r.body.Read(p)
}

// Close closes the connection.
func (c *Client) Close() { _ = c.Conn.Close() }

// Send writes raw bytes. A failure shows in the response.
func (c *Client) Send(raw string) *Client {
	_ = c.Conn.SetDeadline(time.Now().Add(Patience))
	_, _ = io.WriteString(c.Conn, raw)
	return c
}

// Request formats a request. Each field is a whole line such as "Accept: */*"; Host is added unless given.
func Request(method, target, body string, fields ...string) string {
	head := strings.Join(append(fields[:len(fields):len(fields)], ""), "\r\n")
	if !strings.Contains("\n"+head, "\nHost:") {
		head = "Host: localhost\r\n" + head
	}
	if body != "" || method == http.MethodPost {
		head += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\n%s\r\n%s", method, target, head, body)
}

// Do makes a request. Any goroutine may call it, one at a time.
func (c *Client) Do(method, target, body string, fields ...string) *Response {
	return c.Send(Request(method, target, body, fields...)).Receive(method)
}

// Get makes a GET.
func (c *Client) Get(target string, fields ...string) *Response {
	return c.Do(http.MethodGet, target, "", fields...)
}

// Post makes a POST.
func (c *Client) Post(target, body string, fields ...string) *Response {
	return c.Do(http.MethodPost, target, body, fields...)
}

// ReceiveHead reads a response up to its body.
func (c *Client) ReceiveHead(method string) (*http.Response, error) {
	_ = c.Conn.SetDeadline(time.Now().Add(Patience))
	return http.ReadResponse(c.Reader, &http.Request{Method: method})
}

// Receive reads the whole response to a request with the method.
func (c *Client) Receive(method string) *Response {
	head, err := c.ReceiveHead(method)
	if err != nil {
		return &Response{t: c.t, Err: err}
	}
	body, err := io.ReadAll(head.Body)
	_ = head.Body.Close()
	return &Response{t: c.t, Status: head.StatusCode, Header: head.Header, Trailer: head.Trailer,
		Body: string(body), Closes: head.Close, Err: err}
}

// WantClosed checks that the proxy closes the connection without sending anything more.
func (c *Client) WantClosed() {
	c.t.Helper()
	_ = c.Conn.SetDeadline(time.Now().Add(Patience))
	if rest, err := io.ReadAll(c.Reader); len(rest) > 0 || os.IsTimeout(err) {
		c.t.Fatalf("the connection is not closed: read %.200q, %v", rest, err)
	}
}

// A Response is what a client got. Err is set if it was missing or cut short.
type Response struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	// Closes tells that the response announced the end of the connection.
	Closes bool
	Err    error

	t testing.TB
}

// WantStatus checks that the response is complete, and its status.
func (r *Response) WantStatus(status int) *Response {
	r.t.Helper()
	if r.Err != nil || r.Status != status {
		r.t.Fatalf("got status %d, body %.200q, error %v; want status %d", r.Status, r.Body, r.Err, status)
	}
	return r
}

// Want checks the status and the whole body.
func (r *Response) Want(status int, body string) *Response {
	r.t.Helper()
	r.WantStatus(status)
	if r.Body != body {
		r.t.Fatalf("got body %.300q (%d bytes), want %.300q (%d bytes)", r.Body, len(r.Body), body, len(body))
	}
	return r
}

// WantHeader checks a field's values, joined by ", ". An empty value means that it is absent.
func (r *Response) WantHeader(name, value string) *Response {
	r.t.Helper()
	if got := strings.Join(r.Header.Values(name), ", "); got != value {
		r.t.Fatalf("got %s: %q, want %q", name, got, value)
	}
	return r
}
