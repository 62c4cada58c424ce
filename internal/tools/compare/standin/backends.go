// Package standin has the backends and the name server of a comparison. A backend speaks whichever protocol it is
// spoken to in, records what it receives, and answers every request alike.
package standin

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"warmline/internal/tools/compare/probe"
)

// bodyPatience is how long a body that was announced is waited for.
const bodyPatience = 300 * time.Millisecond

// maxVisits bounds the record of one request.
const maxVisits = 64

// Backends serves any number of listeners.
type Backends struct {
	TLS *tls.Config

	mutex  sync.Mutex
	visits []probe.Visit
}

// Serve answers on a listener from now on.
func (b *Backends) Serve(listener net.Listener) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.converse(conn)
		}
	}()
}

// Take returns the visits since the last call.
func (b *Backends) Take() []probe.Visit {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	visits := b.visits
	b.visits = nil
	return visits
}

// A peer is one connection from the server.
type peer struct {
	net.Conn
	reader    *bufio.Reader
	backends  *Backends
	addr, tls string
}

func (p *peer) Read(b []byte) (int, error) { return p.reader.Read(b) }

func (p *peer) record(visit probe.Visit) {
	visit.Addr = p.addr
	visit.TLS = p.tls
	p.backends.mutex.Lock()
	defer p.backends.mutex.Unlock()
	if len(p.backends.visits) < maxVisits {
		p.backends.visits = append(p.backends.visits, visit)
	}
}

func (p *peer) readBody(body io.Reader) string {
	_ = p.SetReadDeadline(time.Now().Add(bodyPatience))
	defer func() { _ = p.SetReadDeadline(time.Time{}) }()
	return probe.ReadBody(body)
}

func (b *Backends) converse(conn net.Conn) {
	defer conn.Close()
	p := &peer{Conn: conn, reader: bufio.NewReader(conn), backends: b, addr: conn.LocalAddr().String()}
	if conn.LocalAddr().Network() == "unix" {
		p.addr = "unix:" + p.addr
	}
	start, err := p.reader.Peek(4)
	if err == nil && start[0] == 0x16 && start[1] == 3 {
		secure := tls.Server(p, b.TLS)
		p = &peer{Conn: secure, reader: bufio.NewReader(secure), backends: b, addr: p.addr}
		start, err = p.reader.Peek(4)
		p.tls = describeTLS(secure.ConnectionState())
	}
	switch {
	case err != nil:
	case string(start) == "PRI ":
		p.serveHTTP2()
	case string(start) == "get ":
		p.serveMemcached()
	case string(start) == "\x01\x01\x00\x01":
		p.serveFastCGI()
	case start[3] < ' ':
		p.serveUwsgi()
	case start[0] >= '0' && start[0] <= '9':
		p.serveSCGI()
	default:
		p.serveHTTP1()
	}
}

func describeTLS(state tls.ConnectionState) string {
	text := "TLS for " + cmp.Or(state.ServerName, "no name")
	if len(state.PeerCertificates) > 0 {
		text += ", as " + state.PeerCertificates[0].Subject.String()
	}
	return text
}

func (p *peer) serveMemcached() {
	for {
		command, err := p.reader.ReadSlice('\n')
		if err != nil {
			return
		}
		line := strings.TrimSpace(string(command))
		p.record(probe.Visit{Protocol: "memcached", Line: line})
		// Keys with a query are misses, so that both ways are taken.
		if !strings.Contains(line, "?") {
			fmt.Fprintf(p, "VALUE %s 0 %d\r\n%s\r\n", strings.TrimPrefix(line, "get "), len(page), page)
		}
		fmt.Fprint(p, "END\r\n")
	}
}
