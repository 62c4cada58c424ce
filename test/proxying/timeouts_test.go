package proxying_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"warmline/test/scenario"
)

// Every timeout is brief, except those that each location names. The pause outlasts the brief ones.
const (
	pause         = 4500 * time.Millisecond
	briefTimeouts = `client_header_timeout 4s; client_body_timeout 4s; send_timeout 4s; keepalive_timeout 4s; keepalive_time 4s;
		lingering_time 4s; lingering_timeout 4s; resolver_timeout 4s; proxy_connect_timeout 4s; proxy_send_timeout 4s;
		proxy_read_timeout 4s; proxy_next_upstream_timeout 4s;`
)

// large is more than the kernel's buffers take.
var large = strings.Repeat("0123456789abcdef", 1<<20)

func pausing(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/answer", "/read":
		time.Sleep(pause)
	case "/body":
		_ = http.NewResponseController(w).Flush()
		time.Sleep(pause)
	case "/download":
		_, _ = io.WriteString(w, large)
		return
	case "/tunnel":
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")
		_, _ = io.Copy(conn, rw)
		return
	}
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, n)
}

// pausedReader gives one byte, and another after the pause.
type pausedReader struct{ reads int }

func (p *pausedReader) Read(into []byte) (int, error) {
	p.reads++
	if p.reads > 2 {
		return 0, io.EOF
	}
	if p.reads == 2 {
		time.Sleep(pause)
	}
	return copy(into, "x"), nil
}

func TestATimeoutCutsOnlyWhatItIsNamedFor(t *testing.T) {
	p := front(t, scenario.Serve(t, pausing), briefTimeouts+` http2 on; client_max_body_size 0;
		location /answer { proxy_pass http://app; proxy_read_timeout 1m; }
		location /body { proxy_pass http://app; proxy_read_timeout 1m; }
		location /read { proxy_pass http://app; proxy_send_timeout 1m; }
		location /upload { proxy_pass http://app; client_body_timeout 1m; }
		location /stream { proxy_pass http://app; client_body_timeout 1m; proxy_request_buffering off; }
		location /download { proxy_pass http://app; send_timeout 1m; proxy_buffering off; }
		location /tunnel { proxy_pass http://app; proxy_read_timeout 1m;
			proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }`)
	exchange := func(protocols *http.Protocols, path string, body io.Reader) (string, error) {
		transport := &http.Transport{Protocols: protocols}
		defer transport.CloseIdleConnections()
		response, err := (&http.Client{Transport: transport, Timeout: scenario.Patience}).Post("http://"+p.Addr()+path, "", body)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		if path == "/download" {
			time.Sleep(pause)
		}
		text, err := io.ReadAll(response.Body)
		return string(text), err
	}
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true)
	var running sync.WaitGroup
	defer running.Wait()
	for _, protocols := range []*http.Protocols{&http1, &http2} {
		for _, c := range []struct {
			path string
			body io.Reader
			want string
		}{
			{"/answer", nil, "0"}, {"/body", nil, "0"}, {"/read", strings.NewReader(large), fmt.Sprint(len(large))},
			{"/upload", new(pausedReader), "2"}, {"/stream", new(pausedReader), "2"}, {"/download", nil, large},
		} {
			running.Go(func() {
				if got, err := exchange(protocols, c.path, c.body); got != c.want || err != nil {
					t.Errorf("%s over %v: got %.100q, %v", c.path, protocols, got, err)
				}
			})
		}
	}
	c := p.Dial()
	c.Get("/tunnel", "Upgrade: echo", "Connection: upgrade").WantStatus(101)
	time.Sleep(pause)
	if line, err := c.Send("still there\n").Reader.ReadString('\n'); line != "still there\n" {
		t.Errorf("the tunnel gave %q, %v", line, err)
	}
}
