// Package http2_test tests HTTP/2 to clients and to backends, and gRPC.
package http2_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func onlyHTTP2() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP2(true)
	p.SetUnencryptedHTTP2(true)
	return p
}

func newClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: onlyHTTP2(), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: scenario.Patience}
}

// fetch makes a request and wants 200. Any goroutine may call it.
func fetch(t *testing.T, client *http.Client, url string, body io.Reader) (text string, trailer http.Header) {
	t.Helper()
	method := "GET"
	if body != nil {
		method = "POST"
	}
	request, _ := http.NewRequest(method, url, body)
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return "", nil
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%s %s: %s, %v", method, url, response.Status, err)
	}
	return string(content), response.Trailer
}

func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func noise(seed, size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(p)
	return string(p)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// serveHTTP2 runs a backend without TLS that allows so many streams.
func serveHTTP2(t *testing.T, streams int, handler http.HandlerFunc) *scenario.Backend {
	return scenario.ServeAt(t, "", &http.Server{Handler: handler, Protocols: onlyHTTP2(), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: streams}})
}

// A wire is either end of a connection, frame by frame. A write that fails shows in the next read.
type wire struct {
	*http2.Framer
	conn    net.Conn
	t       *testing.T
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func newWire(t *testing.T, conn net.Conn) *wire {
	w := &wire{Framer: http2.NewFramer(conn, conn), conn: conn, t: t}
	w.encoder, w.ReadMetaHeaders, w.AllowIllegalWrites = hpack.NewEncoder(&w.block), hpack.NewDecoder(4096, nil), true
	_ = conn.SetDeadline(time.Now().Add(scenario.Patience))
	return w
}

func dial(t *testing.T, addr string, settings ...http2.Setting) *wire {
	conn, err := net.Dial("tcp", addr)
	scenario.Must(t, err)
	return greet(t, conn, settings...)
}

func greet(t *testing.T, conn net.Conn, settings ...http2.Setting) *wire {
	t.Cleanup(func() { _ = conn.Close() })
	w := newWire(t, conn)
	_, _ = io.WriteString(conn, http2.ClientPreface)
	_ = w.WriteSettings(settings...)
	_ = w.WriteSettingsAck()
	return w
}

// scripted runs a backend whose connections are spoken by hand, after the preface.
func scripted(t *testing.T, converse func(w *wire, number int)) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		_, _ = io.ReadFull(p.TCPConn, make([]byte, len(http2.ClientPreface)))
		w := newWire(t, p.TCPConn)
		_ = w.WriteSettings()
		converse(w, p.Number)
		_, _ = io.Copy(io.Discard, p.TCPConn) // closing with unread input would be a reset
	})
}

// encode takes fields as "name=value".
func (w *wire) encode(fields ...string) []byte {
	w.block.Reset()
	for _, f := range fields {
		name, value, _ := strings.Cut(f, "=")
		_ = w.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	return w.block.Bytes()
}

func (w *wire) head(id uint32, end bool, fields ...string) {
	_ = w.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: w.encode(fields...), EndHeaders: true, EndStream: end})
}

func request(method, path string, fields ...string) []string {
	return append([]string{":method=" + method, ":scheme=http", ":path=" + path, ":authority=example.com"}, fields...)
}

func (w *wire) get(id uint32, path string) { w.head(id, true, request("GET", path)...) }

func (w *wire) answer(id uint32, body string) {
	w.head(id, false, ":status=200")
	_ = w.WriteData(id, true, []byte(body))
}

// next skips to a frame of a type. It returns nil at the connection's end.
func next[F http2.Frame](w *wire) (none F) {
	_ = w.conn.SetDeadline(time.Now().Add(scenario.Patience))
	for {
		frame, err := w.ReadFrame()
		if err != nil {
			return none
		}
		if f, ok := frame.(F); ok {
			return f
		}
	}
}

func (w *wire) wantStatus(status string) {
	w.t.Helper()
	if f := next[*http2.MetaHeadersFrame](w); f == nil {
		w.t.Fatalf("no response, want %s", status)
	} else if got := f.PseudoValue("status"); got != status {
		w.t.Fatalf("status %s, want %s", got, status)
	}
}

func (w *wire) wantGoAway(code http2.ErrCode) (last uint32) {
	w.t.Helper()
	f := next[*http2.GoAwayFrame](w)
	if f == nil || f.ErrCode != code {
		w.t.Fatalf("GOAWAY %+v, want one with %v", f, code)
	}
	return f.LastStreamID
}

func (w *wire) mostStreams() (n uint32) {
	if f := next[*http2.SettingsFrame](w); f != nil {
		n, _ = f.Value(http2.SettingMaxConcurrentStreams)
	}
	return n
}

// body reads up to the end of the only open stream.
func (w *wire) body() (text string) {
	for f := next[*http2.DataFrame](w); f != nil; f = next[*http2.DataFrame](w) {
		text += string(f.Data())
		if f.StreamEnded() {
			break
		}
	}
	return text
}
