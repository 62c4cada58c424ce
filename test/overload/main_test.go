// Package overload_test has more clients than there is room for, slow ones, and ones that leave.
package overload_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[*scenario.Backend]

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func answerLength(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, strconv.FormatInt(n, 10))
}

// dialNarrow connects as over a real network. Loopback's segments of 64 kB would give the proxy megabytes of send buffer.
func dialNarrow(t *testing.T, addr string) net.Conn {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400)
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10)
		})
	}}
	conn, err := dialer.Dial("tcp", addr)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// An h2Client speaks HTTP/2 frame by frame.
type h2Client struct {
	*http2.Framer
	t *testing.T
}

func dialHTTP2(t *testing.T, addr string, settings ...http2.Setting) *h2Client {
	conn := scenario.Dial(t, addr).Send(http2.ClientPreface).Conn
	_ = conn.SetDeadline(time.Now().Add(scenario.Patience))
	c := &h2Client{http2.NewFramer(conn, conn), t}
	c.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	scenario.Must(t, c.WriteSettings(settings...))
	scenario.Must(t, c.WriteSettingsAck())
	return c
}

func (c *h2Client) request(id uint32, method, path string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range []string{":method=" + method, ":scheme=http", ":path=" + path, ":authority=localhost"} {
		name, value, _ := strings.Cut(field, "=")
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true})
	}
	scenario.Must(c.t, c.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: method == "GET",
	}))
}

func (c *h2Client) next() http2.Frame {
	c.t.Helper()
	frame, err := c.ReadFrame()
	scenario.Must(c.t, err)
	return frame
}

func (c *h2Client) wantAnswers(n int) {
	c.t.Helper()
	for n > 0 {
		if head, ok := c.next().(*http2.MetaHeadersFrame); ok {
			if status := head.PseudoValue("status"); status != "200" {
				c.t.Fatalf("stream %d got %s", head.StreamID, status)
			}
			n--
		}
	}
}
