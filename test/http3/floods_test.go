package http3_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"warmline/internal/wire/header"
	wire "warmline/internal/wire/http3"
	"warmline/test/scenario"
)

const floodSite = `server {
	listen {{listen}}; listen {{listen}} quic; http3_max_concurrent_streams 16; keepalive_requests 100000;
	location / { return 200 ok; }
	location /backend { proxy_pass http://{{.}}; proxy_ignore_client_abort on; }
}`

// flood runs an attack, and checks that the worker has stayed small and serves both kinds of client.
func flood(t *testing.T, handler http.HandlerFunc, attack func(p *scenario.Proxy)) {
	const mostGrowth = 48 << 20
	p := start(t, floodSite, handler)
	dial(t, p.Addr()).want("/", 200, "ok")
	before := p.WorkerMemory("VmHWM")
	attack(p)
	p.Get("/").Want(200, "ok")
	dial(t, p.Addr()).want("/", 200, "ok")
	if growth := p.WorkerMemory("VmHWM") - before; growth > mostGrowth && !scenario.Race {
		t.Errorf("the worker grew by %d MB", growth>>20)
	}
}

func headers(fields ...string) []byte {
	section := wire.BeginSection(nil)
	for _, f := range append([]string{":scheme=https", ":authority=localhost"}, fields...) {
		name, value, _ := strings.Cut(f, "=")
		section = wire.AppendField(section, header.New(name, value))
	}
	return append(wire.AppendHeader(nil, wire.Headers, len(section)), section...)
}

func send(t *testing.T, conn *quic.Conn, p []byte) *quic.Stream {
	t.Helper()
	stream, err := conn.OpenStreamSync(patiently(t))
	scenario.Must(t, err)
	_ = stream.SetDeadline(time.Now().Add(scenario.Patience))
	_, _ = stream.Write(p) // the server may have stopped it
	return stream
}

func wantPage(t *testing.T, stream *quic.Stream, text string) {
	t.Helper()
	if page, err := io.ReadAll(stream); err != nil || !strings.Contains(string(page), text) {
		t.Errorf("got %q, %v; want %q", page, err, text)
	}
}

func TestAFloodOfInitialPacketsMeetsRetry(t *testing.T) {
	flood(t, echo, func(p *scenario.Proxy) {
		socket, err := net.Dial("udp", p.Addr())
		scenario.Must(t, err)
		defer func() { _ = socket.Close() }()
		// An Initial packet of version 1, with an ID of 8 bytes and no token, and 1,182 bytes that look encrypted.
		packet := append([]byte{0xc0, 0, 0, 0, 1, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x44, 0x9e}, noise(1182)...)
		for i := range 10000 {
			_, _ = rand.Read(packet[6:14])
			_, _ = socket.Write(packet)
			if i%100 == 0 {
				p.Get("/").Want(200, "ok")
			}
		}
		const retry = 0xf0
		_ = socket.SetReadDeadline(time.Now().Add(scenario.Patience))
		_, err = socket.Read(packet)
		if err != nil || packet[0]&retry != retry {
			t.Errorf("the answer begins with %#x, %v", packet[0], err)
		}
	})
}

func TestResetStreamsCountUntilTheirWorkHasStopped(t *testing.T) {
	var running atomic.Int64
	finish := make(chan struct{})
	flood(t, func(http.ResponseWriter, *http.Request) {
		running.Add(1)
		<-finish
	}, func(p *scenario.Proxy) {
		conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
		request := headers(":method=GET", ":path=/backend")
		for i := range int64(16) {
			stream := send(t, conn, request)
			_ = stream.Close()
			scenario.Eventually(t, "the backend to be asked", func() bool { return running.Load() > i })
			stream.CancelRead(0x10c)
		}
		ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		if _, err := conn.OpenStreamSync(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a 17th stream: %v", err)
		}
		close(finish)
		for range 2000 {
			stream := send(t, conn, request[:len(request)-1])
			stream.CancelWrite(0x10c)
			stream.CancelRead(0x10c)
		}
		wantPage(t, send(t, conn, headers(":method=GET", ":path=/")), "ok")
	})
}

func TestOversizedFieldSectionsAreRefused(t *testing.T) {
	flood(t, echo, func(p *scenario.Proxy) {
		conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
		encoder, err := conn.OpenUniStream()
		scenario.Must(t, err)
		// A table of 4,096 bytes, and in it a cookie of 3,967.
		_, _ = encoder.Write(append([]byte{wire.EncoderStream, 0x3f, 0xe1, 0x1f, 0xc5, 0x7f, 0x80, 0x1e}, strings.Repeat("c", 3967)...))
		bomb := append([]byte{2, 0}, strings.Repeat("\x80", 30000)...)
		for range 100 {
			wantPage(t, send(t, conn, wire.AppendHeader(nil, wire.Headers, 1<<40)), "Too Large")
			wantPage(t, send(t, conn, headers(":method=GET", ":path=/", "long="+strings.Repeat("~", 9000))), "Too Large")
			wantPage(t, send(t, conn, append(wire.AppendHeader(nil, wire.Headers, len(bomb)), bomb...)), "Too Large")
		}
	})
}

func TestStalledStreamsTimeOut(t *testing.T) {
	c := config(t, `server { listen {{listen}} quic; } # its timeout is for the handshake
		server { listen {{listen}} quic; server_name localhost; client_header_timeout 4s; send_timeout 500ms; }`, nil)
	c.Files["file"] = noise(4 << 20)
	p := c.Start(t)
	conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
	request := headers(":method=GET", ":path=/file")
	unfinished, unread := send(t, conn, request[:5]), send(t, conn, request)
	<-unread.Context().Done() // the server stops what we send when it gives up
	for _, stream := range []*quic.Stream{unfinished, unread} {
		if _, err := io.ReadAll(stream); !errors.As(err, new(*quic.StreamError)) {
			t.Errorf("stream %d ended with %v", stream.StreamID(), err)
		}
	}
}

func TestRequestsThatABackendCouldMisreadAreRefused(t *testing.T) {
	p := start(t, floodSite, func(http.ResponseWriter, *http.Request) { t.Error("the backend was asked") })
	conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
	post := func(fields ...string) []byte {
		return headers(append([]string{":method=POST", ":path=/backend"}, fields...)...)
	}
	for _, request := range [][]byte{
		post("transfer-encoding=chunked"),
		post("x=a\r\nb: c"),
		post(":protocol=websocket"),
		append(post("content-length=1"), "\x00\x02ab"...),
		append(post("content-length=3"), "\x00\x02ab"...),
		append(post(), "\x00\x03ab"...),
	} {
		stream := send(t, conn, request)
		_ = stream.Close()
		wantPage(t, stream, "400 Bad Request")
	}
}

func TestViolationsEndTheConnection(t *testing.T) {
	p := start(t, floodSite, echo)
	for sent, code := range map[string]wire.Code{
		"\x00\x07\x01\x00":     wire.MissingSettings,
		"\x00\x04\x00\x04\x00": wire.FrameUnexpected,
		"\x00\x04\x02\x02\x00": wire.SettingsError,
		"\x00\x04\x00":         wire.ClosedCriticalStream,
		"\x01":                 wire.StreamCreationError,
		"\x02\x3f\xe2\x1f":     wire.EncoderStreamError,
	} {
		conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
		stream, err := conn.OpenUniStream()
		scenario.Must(t, err)
		_, _ = io.WriteString(stream, sent)
		_ = stream.Close()
		wantClosed(t, conn, quic.ApplicationErrorCode(code))
	}
	for sent, code := range map[string]wire.Code{"\x00\x01a": wire.FrameUnexpected, "\x01\x03\x00\x00\x80": wire.DecompressionFailed} {
		conn := dialQUIC(t, p.Addr(), tlsFor("localhost"))
		send(t, conn, []byte(sent))
		wantClosed(t, conn, quic.ApplicationErrorCode(code))
	}
}
