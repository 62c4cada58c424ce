package check

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

// backends has a server for each protocol, and counts their connections together.
type backends struct {
	HTTP, H2, TLS, FastCGI, Memcached, SCGI, Uwsgi string

	accepted atomic.Int64
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

func startBackends(t *testing.T) *backends {
	b := &backends{}
	ok := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil {
			w.Header().Set("X-Name", r.TLS.ServerName)
		}
		if r.ProtoMajor == 1 {
			w.Header().Set("Keep-Alive", "timeout=60") // so that a request that may not be retried reuses, however late
		}
		_, _ = io.WriteString(w, "ok")
	})
	listen := func(serve func(net.Listener) error) string {
		listener, err := net.Listen("tcp", scenario.FreeAddr(t))
		scenario.Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() { _ = serve(countingListener{listener, &b.accepted}) }()
		return listener.Addr().String()
	}
	script := func(converse func(*scenario.Peer)) string {
		return scenario.Listen(t, "", func(p *scenario.Peer) {
			b.accepted.Add(1)
			converse(p)
		}).Addr
	}
	h2 := &http.Server{Handler: ok, Protocols: new(http.Protocols)}
	h2.Protocols.SetUnencryptedHTTP2(true)
	h2.Protocols.SetHTTP1(true)
	certified := httptest.NewTLSServer(ok)
	certified.Close()
	b.H2 = listen(h2.Serve)
	b.TLS = listen(func(l net.Listener) error { return http.Serve(tls.NewListener(l, certified.TLS), ok) })
	b.FastCGI = listen(func(l net.Listener) error { return fcgi.Serve(l, ok) })
	b.HTTP, b.Memcached, b.SCGI, b.Uwsgi = script(speakHTTP), script(speakMemcached), script(speakSCGI), script(speakUwsgi)
	return b
}

// speakHTTP answers in HTTP/1.1 whatever it is asked in, as nginx, Tomcat and Node.js do.
func speakHTTP(p *scenario.Peer) {
	for r := p.ReadRequest(); r != nil; r = p.ReadRequest() {
		if r.Close {
			p.Send(scenario.Answer(200, "ok", "Connection: close"))
			return
		}
		p.Send(scenario.Answer(200, "ok", "Connection: keep-alive"))
	}
}

func speakMemcached(p *scenario.Peer) {
	for line, err := p.Reader.ReadString('\n'); err == nil; line, err = p.Reader.ReadString('\n') {
		p.Send("VALUE " + strings.Fields(line)[1] + " 0 2\r\nok\r\nEND\r\n")
	}
}

// These two would go on, if the proxy did.

func speakSCGI(p *scenario.Peer) {
	for size, err := p.Reader.ReadString(':'); err == nil; size, err = p.Reader.ReadString(':') {
		n, _ := strconv.Atoi(strings.TrimSuffix(size, ":"))
		_, _ = p.Reader.Discard(n + 1)
		p.Send("Status: 200 OK\r\nContent-Length: 2\r\n\r\nok")
	}
}

func speakUwsgi(p *scenario.Peer) {
	for head, err := p.Reader.Peek(4); err == nil; head, err = p.Reader.Peek(4) {
		_, _ = p.Reader.Discard(4 + int(binary.LittleEndian.Uint16(head[1:])))
		p.Send(scenario.Answer(200, "ok"))
	}
}
