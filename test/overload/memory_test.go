package overload_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"warmline/test/certs"
	"warmline/test/scenario"
)

const slowClients = 100

// noise does not compress.
var noise = func() string {
	data := make([]byte, 400<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}()

func answerNoise(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "chunked" {
		w.Header().Set("Content-Length", strconv.Itoa(len(noise)))
	}
	_, _ = io.WriteString(w, noise)
}

// wantMemoryEach checks by how much the worker grows for each of the clients that add sets up.
// The first ones are not counted: they also pay for what all of them share.
// Garbage counts too, so a bound is about twice the buffers, and still far from a whole body.
func wantMemoryEach(t *testing.T, p *scenario.Proxy, kilobytes int, add func(clients int)) {
	t.Helper()
	add(slowClients / 4)
	before := p.WorkerMemory("RssAnon")
	add(slowClients)
	each := (p.WorkerMemory("RssAnon") - before) / slowClients >> 10
	t.Logf("%d kB for each client", each)
	if each > kilobytes && !scenario.Race {
		t.Errorf("want at most %d", kilobytes)
	}
}

func TestSlowUploadsHoldLittleMemory(t *testing.T) {
	t.Parallel()
	piece := noise[:25000]
	for name, c := range map[string]struct{ directives, field, piece, end string }{
		"counted":    {"", "Content-Length: 200001", piece, "x"},
		"chunked":    {"", "Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n", len(piece), piece), "1\r\nx\r\n0\r\n\r\n"},
		"unbuffered": {"proxy_request_buffering off;", "Content-Length: 200001", piece, "x"},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, config{HTTP: `server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; ` + c.directives + ` } }`},
				scenario.Serve(t, answerLength))
			var clients []*scenario.Client
			wantMemoryEach(t, p, 64, func(n int) {
				for range n {
					clients = append(clients, p.Dial().Send("POST / HTTP/1.1\r\nHost: a\r\n"+c.field+"\r\n\r\n"+strings.Repeat(c.piece, 8)))
					p.Get("/").Want(200, "0")
				}
			})
			for _, client := range clients[:3] {
				client.Send(c.end).Receive("POST").Want(200, "200001")
			}
		})
	}
}

func TestSlowReadersHoldLittleMemory(t *testing.T) {
	t.Parallel()
	cert := certs.SelfSigned("localhost")
	for name, c := range map[string]struct {
		target    string
		tls       bool
		kilobytes int
	}{
		"buffered":           {"/", false, 96},
		"unbuffered":         {"/unbuffered", false, 96},
		"unbuffered chunks":  {"/unbuffered?chunked", false, 96},
		"unbuffered for TLS": {"/unbuffered", true, 160},
		"compressed":         {"/gzip", false, 160},
		"file":               {"/file", false, 128},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, config{Files: map[string]string{"cert.pem": cert.Bundle(), "file": noise}, HTTP: `
				server {
					listen {{listen}};
					listen {{listen "tls"}} ssl;
					ssl_certificate cert.pem;
					ssl_certificate_key cert.pem;
					location / { proxy_pass http://{{.Addr}}; }
					location /unbuffered { proxy_pass http://{{.Addr}}; proxy_buffering off; }
					location /gzip { proxy_pass http://{{.Addr}}; proxy_buffering off; gzip on; gzip_types *; }
					location /file {}
				}`}, scenario.Serve(t, answerNoise))
			scenario.Differs(t, "the bounds are this program's")
			var last *http.Response
			wantMemoryEach(t, p, c.kilobytes, func(n int) {
				for range n {
					var client *scenario.Client
					if c.tls {
						client = scenario.Over(t, tls.Client(dialNarrow(t, p.AddrOf("tls")), &tls.Config{InsecureSkipVerify: true}))
					} else {
						client = scenario.Over(t, dialNarrow(t, p.Addr()))
					}
					var err error
					last, err = client.Send(scenario.Request("GET", c.target, "", "Accept-Encoding: gzip")).ReceiveHead("GET") //nolint:bodyclose // the connection is closed
					scenario.Must(t, err)
				}
			})
			body, err := io.ReadAll(last.Body)
			if err != nil || string(body) != noise && last.Header.Get("Content-Encoding") == "" {
				t.Errorf("a reader that went on got %d bytes, %v", len(body), err)
			}
		})
	}
}

func TestStalledStreamsHoldLittleMemory(t *testing.T) {
	t.Parallel()
	for _, buffering := range []string{"on", "off"} {
		t.Run(buffering, func(t *testing.T) {
			p := start(t, config{HTTP: `server { listen {{listen}}; http2 on;
				location / { proxy_pass http://{{.Addr}}; proxy_buffering ` + buffering + `; } }`}, scenario.Serve(t, answerNoise))
			scenario.Differs(t, "the bounds are this program's")
			wantMemoryEach(t, p, 64, func(n int) {
				c := dialHTTP2(t, p.Addr(), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
				for i := range uint32(n) {
					c.request(2*i+1, "GET", "/")
					c.wantAnswers(1)
				}
			})
		})
	}
}

func TestSlowHeadersHoldLittleMemory(t *testing.T) {
	p := start(t, config{HTTP: `server { listen {{listen}}; return 200 ok; }`}, nil)
	wantMemoryEach(t, p, 12, func(n int) {
		for range n {
			p.Dial().Send("GET / HTTP/1.1\r\nHost: a\r\n")
			p.Get("/").Want(200, "ok")
		}
	})
}
