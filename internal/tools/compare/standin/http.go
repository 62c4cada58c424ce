package standin

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"
	"sync"
	"time"

	"warmline/internal/tools/compare/probe"
)

// serveHTTP1 reads the header itself: net/http would hide some fields, and refuse some targets.
func (p *peer) serveHTTP1() {
	text := textproto.NewReader(p.reader)
	for {
		line, err := text.ReadLine()
		split := strings.LastIndexByte(line, ' ')
		if err != nil || split < 0 {
			return
		}
		fields, malformed := text.ReadMIMEHeader()
		header := http.Header(fields)
		visit := probe.Visit{Protocol: line[split+1:], Line: line[:split]}
		visit.Fields = probe.FieldsOf(header)
		if header.Get("Transfer-Encoding") == "chunked" {
			visit.Body = p.readBody(httputil.NewChunkedReader(p.reader))
			_, _ = text.ReadMIMEHeader() // the trailer
		} else if length, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64); length > 0 {
			visit.Body = p.readBody(io.LimitReader(p.reader, length))
		}
		p.record(visit)
		last := visit.Protocol != "HTTP/1.1" || header.Get("Connection") == "close" || malformed != nil || strings.HasSuffix(visit.Body, probe.NeverEnded)
		hosts := append([]string{""}, header["Host"]...)
		r := replyTo(header.Get(probe.ReplyField), hosts[len(hosts)-1])
		if last {
			r.header.Set("Connection", "close")
		}
		method, _, _ := strings.Cut(line, " ")
		_, err = p.Write(r.text("HTTP/1.1", method))
		if err != nil || last {
			return
		}
	}
}

func (p *peer) serveHTTP2() {
	server := &http.Server{Handler: p, Protocols: new(http.Protocols)}
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := &oneConnection{peer: p, closed: make(chan struct{})}
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			_ = listener.Close()
		}
	}
	_ = server.Serve(listener) // it returns when the connection has ended
}

// oneConnection is a listener that has one connection to give.
type oneConnection struct {
	peer   *peer
	given  bool
	closed chan struct{}
	once   sync.Once
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.given {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.given = true
	return l.peer, nil
}

func (l *oneConnection) Addr() net.Addr { return l.peer.LocalAddr() }

func (l *oneConnection) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// ServeHTTP answers a request over HTTP/2, which may be a gRPC call.
func (p *peer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyPatience))
	request.Header.Set("Host", request.Host)
	visit := probe.Visit{Protocol: request.Proto, Line: request.Method + " " + request.RequestURI}
	visit.Fields = probe.FieldsOf(request.Header)
	visit.Body = probe.ReadBody(request.Body)
	p.record(visit)
	if strings.HasPrefix(request.Header.Get("Content-Type"), "application/grpc") {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = w.Write(make([]byte, 5)) // an empty message
		_ = http.NewResponseController(w).Flush()
		return
	}
	r := replyTo(request.Header.Get(probe.ReplyField), request.Host)
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, page)
}
