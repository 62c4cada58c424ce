// Clients' connections, and the way from a request to its location.
package serving_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// server runs one server block.
func server(t *testing.T, text string, files map[string]string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return scenario.Config[struct{}]{HTTP: "server { listen {{listen}}; " + text + " }", Files: files}.Start(t)
}

func TestKeepaliveLimits(t *testing.T) {
	p := server(t, `keepalive_requests 3; keepalive_timeout 60 45;
		location / { return 200 "$connection_requests"; }
		location /brief { keepalive_timeout 50ms; return 204; }
		location /never { keepalive_timeout 0; return 204; }
		location /old { keepalive_time 0; keepalive_disable safari; return 204; }`, nil)
	c := p.Dial()
	c.Get("/").Want(200, "1").WantHeader("Keep-Alive", "timeout=45")
	c.Get("/").Want(200, "2")
	if !c.Get("/").Want(200, "3").Closes {
		t.Fatal("the last response should announce the close")
	}
	c.WantClosed()
	for _, request := range []string{
		scenario.Request("GET", "/brief", ""), scenario.Request("GET", "/never", ""),
		scenario.Request("GET", "/old", "", "User-Agent: Mac OS X Safari/1"),
		scenario.Request("GET", "/old", "", "Connection: close"), "GET /old HTTP/1.0\r\n\r\n",
	} {
		c = p.Dial()
		c.Send(request).Receive("GET").WantStatus(204)
		c.WantClosed()
	}
	c = p.Dial()
	for _, want := range []string{"1", "2"} {
		c.Send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").Receive("GET").Want(200, want)
	}
}

func TestPipelinedRequestsAreAnsweredInOrderPastUnreadBodies(t *testing.T) {
	c := server(t, `return 200 "$uri";`, nil).Dial()
	c.Send(scenario.Request("POST", "/1", "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n") +
		"POST /2 HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nT: 1\r\n\r\n" +
		scenario.Request("HEAD", "/3", "") + scenario.Request("GET", "/4", ""))
	c.Receive("POST").Want(200, "/1")
	c.Receive("POST").Want(200, "/2")
	c.Receive("HEAD").Want(200, "")
	c.Receive("GET").Want(200, "/4")
}

func echoing(t *testing.T, settings string) (*scenario.Proxy, *scenario.Backend) {
	t.Parallel()
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	return scenario.Start(t, settings+`server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; } }`, backend), backend
}

func TestAmbiguousRequestsReachNoBackend(t *testing.T) {
	p, backend := echoing(t, "large_client_header_buffers 2 1k; client_max_body_size 10;")
	const post, chunked = "POST / HTTP/1.1\r\nHost: a\r\n", "Transfer-Encoding: chunked\r\n\r\n"
	for request, status := range map[string]int{
		post + "Content-Length: 3\r\n" + chunked + "0\r\n\r\n":     400,
		post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab":  400,
		post + "Content-Length: +1\r\n\r\na":                       400,
		post + "Content-Length : 1\r\n\r\na":                       400,
		post + "A: b\r\n folded\r\n\r\n":                           400,
		post + "A: b\x00c\r\n\r\n":                                 400,
		post + "Host: b\r\n\r\n":                                   400,
		post + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n": 501,
		post + chunked + "zz\r\n":                                  400,
		post + chunked + "b\r\n12345678901\r\n0\r\n\r\n":           413,
		post + "Content-Length: 11\r\n\r\n":                        413,
		post + "A: " + strings.Repeat("a", 2000) + "\r\n\r\n":      400,
		"POST / HTTP/1.0\r\n" + chunked + "0\r\n\r\n":              400,
		"GET / HTTP/1.1\r\n\r\n":                                   400,
		"GET /../a HTTP/1.1\r\nHost: a\r\n\r\n":                    400,
		"GET /%00 HTTP/1.1\r\nHost: a\r\n\r\n":                     400,
		"GET / HTTP/2.0\r\nHost: a\r\n\r\n":                        505,
		"GET /" + strings.Repeat("a", 2000) + " HTTP/1.1\r\n\r\n":  414,
	} {
		if r := p.Dial().Send(request).Receive("GET"); r.Status != status || !r.Closes {
			t.Errorf("%.80q: status %d (want %d), closes %v", request, r.Status, status, r.Closes)
		}
	}
	backend.WantConnections(0)
}

func TestLinesThatOthersMightReadDifferentlyAreRefused(t *testing.T) {
	scenario.Differs(t, "it skips a line without a colon")
	p, _ := echoing(t, "")
	p.Dial().Send("GET / HTTP/1.1\r\nHost: a\r\nno-colon\r\n\r\n").Receive("GET").WantStatus(400)
	p.Dial().Send("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\na\n0\n\n").Receive("POST").WantStatus(400)
}

func TestARequestMayArriveByteByByte(t *testing.T) {
	p, _ := echoing(t, "")
	c := p.Dial()
	for _, b := range "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n" {
		c.Send(string(b))
	}
	c.Receive("POST").Want(200, "abc")
}

func TestExpectIsAnsweredOnlyForAWantedBody(t *testing.T) {
	p, _ := echoing(t, "client_max_body_size 10;")
	const head = "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
	c := p.Dial()
	c.Send(fmt.Sprintf(head, 2)).Receive("POST").WantStatus(100)
	c.Send("ok").Receive("POST").Want(200, "ok")
	c.Send(fmt.Sprintf(head, 11)).Receive("POST").WantStatus(413)
}

func TestARefusalSurvivesTheBodyThatFollows(t *testing.T) {
	p, _ := echoing(t, "client_max_body_size 10;")
	p.Dial().Post("/", strings.Repeat("x", 8<<20)).WantStatus(413)
}

func TestAClientMayWriteAnUnwantedBodyBeforeItReadsALargeResponse(t *testing.T) {
	large := strings.Repeat("x", 12<<20) // more than the kernel holds in either direction
	backend := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, large) })
	p := server(t, `client_max_body_size 0; root .;
		location /read { try_files /large =404; }
		location /sendfile { sendfile on; try_files /large =404; }
		location /refused { client_max_body_size 1; error_page 413 =200 /read; }
		location /proxied { client_max_body_size 1; error_page 413 =200 /backend; }
		location /backend { proxy_max_temp_file_size 0; proxy_pass http://`+backend.Addr+`; }`, map[string]string{"large": large})
	for _, request := range []string{
		scenario.Request("GET", "/read", large),
		scenario.Request("GET", "/sendfile", large, "Connection: close"),
		scenario.Request("POST", "/refused", large),
		scenario.Request("POST", "/proxied", large),
		scenario.Request("GET", "/sendfile", "", "Transfer-Encoding: chunked") + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(large), large),
	} {
		c := p.Dial()
		if _, err := c.Write([]byte(request)); err != nil {
			t.Fatalf("%.80q: %v", request, err)
		}
		r := c.Receive("GET").WantStatus(200)
		if r.Body != large {
			t.Errorf("%.80q: got %d bytes", request, len(r.Body))
		}
		if !r.Closes {
			c.Do("HEAD", "/read", "").WantStatus(200)
		}
	}
}

func TestSlowClientsTimeOut(t *testing.T) {
	p, _ := echoing(t, `client_header_timeout 300ms; client_body_timeout 100ms; log_format s $status;
		server { listen {{listen "upload"}}; client_header_timeout 1m; access_log a.log s; location / { proxy_pass http://{{.Addr}}; } }`)
	p.Dial().WantClosed()
	p.Dial().Send("GET / HTTP/1.1\r\nHo").WantClosed()
	scenario.Dial(t, p.AddrOf("upload")).Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na").WantClosed()
	p.WaitFor("a.log", "408\n$")
}

func TestAClientThatStopsReadingTimesOut(t *testing.T) {
	p := server(t, "send_timeout 100ms;", map[string]string{"big": strings.Repeat("x", 16<<20)})
	c := p.Dial().Send(scenario.Request("GET", "/big", ""))
	p.WaitFor("error.log", "client timed out")
	if r := c.Receive("GET"); r.Err == nil {
		t.Fatalf("got all %d bytes", len(r.Body))
	}
}

func TestListenersAndServerNames(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `
		server { listen {{listen}}; server_name exact.test; return 200 exact; }
		server { listen {{listen}} default_server backlog=64 reuseport so_keepalive=on; return 200 default; }
		server { listen {{listen}}; server_name *.exact.test; return 200 leading; }
		server { listen {{listen}}; server_name www.*; return 200 trailing; }
		server { listen {{listen}}; server_name "~^(?<user>\w+)\.home$"; return 200 $user; }
		server { listen unix:{{dir}}/s; return 200 $remote_addr; }`, scenario.None)
	for host, want := range map[string]string{"EXACT.test.:80": "exact", "www.exact.test": "leading",
		"www.other": "trailing", "ann.home": "ann", "unknown": "default"} {
		p.Get("/", "Host: "+host).Want(200, want)
	}
	p.Get("http://exact.test/", "Host: unknown").Want(200, "exact")
	scenario.Dial(t, "unix:"+p.Path("s")).Get("/").Want(200, "unix:")
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback")
	}
	_ = probe.Close()
	addr := strings.Replace(scenario.FreeAddr(t), "127.0.0.1", "[::1]", 1)
	scenario.Start(t, `server { listen {{.}}; return 200 $remote_addr; }`, addr)
	scenario.Dial(t, addr).Get("/").Want(200, "::1")
}

func TestAnUploadMayPauseWhenItsBufferIsExactlyFull(t *testing.T) {
	p, _ := echoing(t, "client_body_buffer_size 16k;")
	first, rest := strings.Repeat("a", 32<<10), "and the rest"
	c := p.Dial().Send(fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", len(first)+len(rest), first))
	p.WaitFor("error.log", "buffered to a temporary file")
	p.Get("/").WantStatus(200) // by now the upload waits for more
	c.Send(rest).Receive("POST").Want(200, first+rest)
}

func TestAFallbackGetsTheWholeOfAnUnbufferedBody(t *testing.T) {
	scenario.Differs(t, "it cannot send a body again once it has begun to stream it")
	t.Parallel()
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	p := scenario.Start(t, `server { listen {{listen}}; proxy_request_buffering off;
		location / { proxy_pass http://unix:{{dir}}/missing; error_page 502 = @fallback; }
		location @fallback { proxy_pass http://{{.Addr}}; } }`, backend)
	c := p.Dial().Send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\nhalf")
	p.WaitFor("error.log", "connect")
	c.Send("more").Receive("POST").Want(200, "halfmore")
}
