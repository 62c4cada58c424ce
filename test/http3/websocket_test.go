package http3_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/net/http2"
	"golang.org/x/net/websocket"

	"warmline/test/scenario"
)

// webSocketSite is the configuration of nginx's manual.
const webSocketSite = `map $http_upgrade $connection_upgrade { default upgrade; '' close; }
	log_format short '$request $status'; access_log access.log short;
	server {
		listen {{listen}} ssl; listen {{listen}} quic; listen {{listen "tcp"}} ssl; http2 on;
		location / { default_type text/html; return 200 "<h1>$server_protocol</h1>"; }
		location /ws {
			proxy_pass http://{{.}};
			proxy_http_version 1.1;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $connection_upgrade;
			proxy_set_header X-Was $server_protocol;
		}
	}`

// echoMessages checks the handshake as any server does. It first says what the client spoke.
var echoMessages = websocket.Server{Handler: func(ws *websocket.Conn) {
	_ = websocket.Message.Send(ws, ws.Request().Header.Get("X-Was"))
	var message []byte
	for websocket.Message.Receive(ws, &message) == nil && len(message) > 0 {
		_ = websocket.Message.Send(ws, message)
	}
}}

func askForWebSocket(t *testing.T, url string, body io.Reader) *http.Request {
	request, _ := http.NewRequestWithContext(patiently(t), "CONNECT", url, body)
	request.Header.Set("Sec-WebSocket-Version", "13")
	return request
}

func openOverHTTP3(t *testing.T, h *client, target string) (*http3.RequestStream, int) {
	stream, err := h.OpenRequestStream(patiently(t))
	scenario.Must(t, err)
	request := askForWebSocket(t, "https://localhost"+target, nil)
	request.Proto = "websocket"
	scenario.Must(t, stream.SendRequestHeader(request))
	response, err := stream.ReadResponse() //nolint:bodyclose // the body is the stream
	scenario.Must(t, err)
	return stream, response.StatusCode
}

// converse sends a megabyte each way, and then has the backend close.
func converse(t *testing.T, from io.Reader, to io.Writer, version string) {
	t.Helper()
	const size = 1 << 20
	const length = "\x00\x00\x00\x00\x00\x10\x00\x00"
	const noMask = "\x00\x00\x00\x00"
	go func() { _, _ = io.WriteString(to, "\x82\xff"+length+noMask+noise(size)+"\x82\x80"+noMask) }()
	want := "\x81\x08" + version + "\x82\x7f" + length + noise(size)
	if got, err := io.ReadAll(from); err != nil || string(got) != want {
		t.Errorf("got %d bytes that begin with %.30q, %v; want %d", len(got), got, err, len(want))
	}
}

func TestWebSocketOverHTTP3(t *testing.T) {
	p := start(t, webSocketSite, echoMessages.ServeHTTP)
	h := dial(t, p.Addr())
	stream, status := openOverHTTP3(t, h, "/ws")
	if status != 200 {
		t.Fatalf("status %d", status)
	}
	p.Reload(certificate + webSocketSite)
	h.want("/", 200, "<h1>HTTP/3.0</h1>")
	converse(t, stream, stream, "HTTP/3.0")
	p.WaitFor("access.log", "GET /ws HTTP/3.0 101")

	abandoned, _ := openOverHTTP3(t, h, "/ws?abandoned")
	abandoned.CancelRead(0x10c)
	p.WaitFor("access.log", "abandoned HTTP/3.0 101")

	_, status = openOverHTTP3(t, h, "/page")
	if status != 502 {
		t.Errorf("a page in place of the handshake came with status %d", status)
	}
}

func TestAClientThatEndsItsWebSocketGetsWhatWasQueued(t *testing.T) {
	const window, size = 1 << 10, 0xf00 // the backend sends that much in one write
	want := "\x82\x7e\x0f\x00" + noise(size)
	ended := make(chan struct{})
	p := start(t, webSocketSite, websocket.Server{Handler: func(ws *websocket.Conn) {
		defer close(ended)
		_ = websocket.Message.Send(ws, []byte(noise(size)))
		_, _ = io.Copy(io.Discard, ws)
	}}.ServeHTTP)
	narrow := patientHandshake.Clone()
	narrow.InitialStreamReceiveWindow = window
	narrow.MaxStreamReceiveWindow = window
	conn, err := quic.DialAddr(patiently(t), p.Addr(), tlsFor("localhost"), narrow)
	scenario.Must(t, err)
	defer func() { _ = conn.CloseWithError(0x100, "") }()
	stream, _ := openOverHTTP3(t, &client{ClientConn: new(http3.Transport).NewClientConn(conn), t: t}, "/ws")
	first := make([]byte, 1)
	_, err = io.ReadFull(stream, first)
	scenario.Must(t, err)
	scenario.Must(t, stream.Close())
	select {
	case <-ended:
	case <-patiently(t).Done():
		t.Fatal("the backend's connection stays open")
	}
	if rest, err := io.ReadAll(stream); err != nil || string(first)+string(rest) != want {
		t.Errorf("got %d bytes, %v; want %d", 1+len(rest), err, len(want))
	}
	p.WaitFor("access.log", "GET /ws HTTP/3.0 101")
}

func TestWebSocketOverHTTP2(t *testing.T) {
	for _, preread := range []string{"64k", "0"} {
		t.Run(preread, func(t *testing.T) { useWebSocketOverHTTP2(t, "http2_body_preread_size "+preread+";"+webSocketSite) })
	}
}

//nolint:staticcheck // net/http refuses the :protocol field, which only the older transport sends
func useWebSocketOverHTTP2(t *testing.T, site string) {
	p := start(t, site, echoMessages.ServeHTTP)
	transport := &http2.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	open := func(target string) (io.ReadCloser, io.Writer) {
		body, to := io.Pipe()
		request := askForWebSocket(t, "https://"+p.Addr()+target, body)
		request.Header.Set(":protocol", "websocket")
		response, err := transport.RoundTrip(request)
		scenario.Must(t, err)
		if response.StatusCode != 200 || response.Header.Get("Sec-WebSocket-Accept") != "" {
			t.Fatalf("%s %v", response.Status, response.Header)
		}
		return response.Body, to
	}
	from, to := open("/ws")
	defer func() { _ = from.Close() }()
	abandoned, _ := open("/ws?abandoned")
	_ = abandoned.Close()
	p.WaitFor("access.log", "abandoned HTTP/2.0 101")
	p.Reload(certificate + site)
	converse(t, from, to, "HTTP/2.0")
	p.WaitFor("access.log", "GET /ws HTTP/2.0 101")
}
