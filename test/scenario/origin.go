package scenario

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// A Backend is a server that a test controls, and that counts its connections.
type Backend struct {
	Addr string
	// Accepted and Closed count connections.
	Accepted, Closed atomic.Int64
	// Stop drops the listener and every connection, as a crash would.
	Stop func()

	t        testing.TB
	mu       sync.Mutex
	received []Received
}

// A Received is a request that a scripted backend has read.
type Received struct {
	*http.Request
	Body string
	// Conn numbers the connections from 0.
	Conn int
}

// A Peer is a backend's end of one connection.
type Peer struct {
	*net.TCPConn
	Reader *bufio.Reader
	// Number counts the connections from 0.
	Number int

	backend *Backend
}

// Listen runs converse for each connection to addr, which may be "" for any free one.
func Listen(t testing.TB, addr string, converse func(*Peer)) *Backend {
	t.Helper()
	b, listener := newBackend(t, addr)
	life, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	b.Stop = func() {
		stop()
		_ = listener.Close()
		running.Wait()
	}
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
	})
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			peer := &Peer{conn.(*net.TCPConn), bufio.NewReader(conn), int(b.Accepted.Add(1)) - 1, b}
			running.Go(func() {
				defer b.Closed.Add(1)
				defer context.AfterFunc(life, func() { _ = conn.Close() })()
				converse(peer)
				_ = conn.Close()
			})
		}
	})
	return b
}

func newBackend(t testing.TB, addr string) (*Backend, net.Listener) {
	t.Helper()
	if addr == "" {
		addr = FreeAddr(t)
	}
	return &Backend{Addr: addr, t: t}, Listener(t, addr)
}

// Listener listens on "unix:path" or "host:port". Once its Close has returned, the address refuses connections and can be used again.
func Listener(t testing.TB, addr string) net.Listener {
	t.Helper()
	listener, err := net.Listen(split(addr))
	Must(t, err)
	socket, err := listener.(syscall.Conn).SyscallConn()
	Must(t, err)
	return finalListener{listener, socket}
}

type finalListener struct {
	net.Listener
	socket syscall.RawConn
}

// Close shuts the socket down first. A process that another test is starting holds a copy of it until its exec.
func (l finalListener) Close() error {
	_ = l.socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	return l.Listener.Close()
}

// Serve runs an ordinary HTTP server on a free address.
func Serve(t testing.TB, handler http.HandlerFunc) *Backend {
	t.Helper()
	return ServeAt(t, "", &http.Server{Handler: handler})
}

// ServeAt runs a server on addr, which may be "" for any free one. It speaks TLS if it has a TLSConfig.
func ServeAt(t testing.TB, addr string, server *http.Server) *Backend {
	t.Helper()
	b, listener := newBackend(t, addr)
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			b.Accepted.Add(1)
		case http.StateClosed:
			b.Closed.Add(1)
		}
	}
	go func() { _ = server.Serve(listener) }()
	b.Stop = func() { _ = server.Close() }
	t.Cleanup(b.Stop)
	return b
}

// ReadRequest reads and records one request. It returns nil if there is none.
func (p *Peer) ReadRequest() *Received {
	request, err := http.ReadRequest(p.Reader)
	if err != nil {
		return nil
	}
	body, _ := io.ReadAll(request.Body)
	received := Received{request, string(body), p.Number}
	p.backend.mu.Lock()
	defer p.backend.mu.Unlock()
	p.backend.received = append(p.backend.received, received)
	return &received
}

// Send writes raw bytes, and tells whether that worked.
func (p *Peer) Send(raw string) bool {
	_, err := io.WriteString(p, raw)
	return err == nil
}

// A Step is part of a script. It returns false to close the connection.
type Step func(*Peer) bool

// A Script is what a backend does on one connection. After it, the connection stays open and silent.
type Script []Step

// Conn makes a script.
func Conn(steps ...Step) Script { return steps }

// Origin runs a backend that follows one script for each connection, and closes any further ones.
func Origin(t testing.TB, scripts ...Script) *Backend {
	t.Helper()
	return Listen(t, "", func(p *Peer) {
		if p.Number >= len(scripts) {
			return
		}
		for _, step := range scripts[p.Number] {
			if !step(p) {
				return
			}
		}
		for p.ReadRequest() != nil {
		}
	})
}

// Answer formats a response with a length. Each field is a whole line.
func Answer(status int, body string, fields ...string) string {
	head := fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Length: %d\r\n", status, http.StatusText(status), len(body))
	for _, field := range fields {
		head += field + "\r\n"
	}
	return head + "\r\n" + body
}

// Reply reads a request and answers it.
func Reply(status int, body string, fields ...string) Step {
	return ReplyRaw(Answer(status, body, fields...))
}

// ReplyRaw reads a request and sends the bytes.
func ReplyRaw(raw string) Step {
	return func(p *Peer) bool { return p.ReadRequest() != nil && p.Send(raw) }
}

// ReadThenClose reads a request and closes without answering.
func ReadThenClose() Step {
	return func(p *Peer) bool {
		p.ReadRequest()
		return false
	}
}

// Close closes the connection.
func Close() Step { return func(*Peer) bool { return false } }

// Requests returns what [Peer.ReadRequest] has read so far.
func (b *Backend) Requests() []Received {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.received[:len(b.received):len(b.received)]
}

// Open returns how many connections are open.
func (b *Backend) Open() int {
	closed := b.Closed.Load()
	return int(b.Accepted.Load() - closed)
}

// WantConnections checks how many connections have been accepted.
func (b *Backend) WantConnections(n int) {
	b.t.Helper()
	if got := int(b.Accepted.Load()); got != n {
		b.t.Fatalf("the backend accepted %d connections, want %d", got, n)
	}
}

// WantKept repeats requests until they need no new connection, and checks how many are open then.
// Counting those accepted would fail on a busy machine: when a new connection's first answer
// is late, the pool closes another, in case that holds the backend's only worker.
func (b *Backend) WantKept(n int, requests func()) {
	b.t.Helper()
	Eventually(b.t, "requests that need no new connection", func() bool {
		before := b.Accepted.Load()
		requests()
		return b.Accepted.Load() == before
	})
	Eventually(b.t, fmt.Sprint(n, " open connections"), func() bool { return b.Open() == n })
}
