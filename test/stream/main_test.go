package stream_test

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// module returns what nginx needs before it knows the stream block.
func module() string {
	if scenario.Nginx == "" {
		return ""
	}
	return "load_module " + filepath.Join(scenario.Nginx, "../../lib/nginx/modules/ngx_stream_module.so") + ";"
}

// start runs the content of a stream block.
func start(t *testing.T, stream string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return scenario.Config[struct{}]{Main: module() + "stream { " + stream + " }"}.Start(t)
}

// hear connects from an address, and returns all that the server says.
func hear(t *testing.T, from, addr string) string {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.Dial("tcp", addr)
	scenario.Must(t, err)
	c := scenario.NewClient(t, conn)
	defer c.Close()
	text, err := io.ReadAll(c.Patiently(conn))
	scenario.Must(t, err)
	return string(text)
}

// edit changes nginx.conf, and waits until that is in use.
func edit(p *scenario.Proxy, old, replacement string) {
	p.WriteFile("nginx.conf", strings.ReplaceAll(p.File("nginx.conf"), old, replacement))
	p.ReloadFile()
}

// echo is a TCP backend that sends a greeting, and then all that it gets.
func echo(t *testing.T, greeting string) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		_, _ = io.WriteString(p, greeting)
		_, _ = io.CopyBuffer(struct{ io.Writer }{p}, struct{ io.Reader }{p.TCPConn}, make([]byte, 4096))
	})
}

// expect fails unless a text comes next.
func expect(t *testing.T, c *scenario.Client, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c.Patiently(c.Reader), got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

// rest returns what comes until the connection closes.
func rest(t *testing.T, c *scenario.Client) string {
	t.Helper()
	text, err := io.ReadAll(c.Patiently(c.Reader))
	scenario.Must(t, err)
	return string(text)
}

// udpBackend answers each datagram with what answer returns, unless that is nil.
func udpBackend(t *testing.T, answer func(datagram string, from net.Addr) []string) string {
	socket, err := net.ListenPacket("udp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		room := make([]byte, 64<<10)
		for n, from, err := socket.ReadFrom(room); err == nil; n, from, err = socket.ReadFrom(room) {
			for _, reply := range answer(string(room[:n]), from) {
				_, _ = socket.WriteTo([]byte(reply), from)
			}
		}
	}()
	return socket.LocalAddr().String()
}

func dialUDP(t *testing.T, addr string) net.Conn {
	conn, err := net.Dial("udp", addr)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// ask sends a datagram, and returns the next that comes.
func ask(t *testing.T, conn net.Conn, datagram string) string {
	t.Helper()
	_, err := conn.Write([]byte(datagram))
	scenario.Must(t, err)
	room := make([]byte, len(datagram)+512)
	_ = conn.SetReadDeadline(time.Now().Add(scenario.Patience))
	n, err := conn.Read(room)
	scenario.Must(t, err)
	return string(room[:n])
}
