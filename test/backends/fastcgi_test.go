package backends_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/fcgi"
	"slices"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func record(kind byte, content string) string {
	return string([]byte{1, kind, 0, 1, byte(len(content) >> 8), byte(len(content)), 3, 0}) + content + "pad"
}

func stdout(content string) string { return record(6, content) }
func stderr(content string) string { return record(7, content) }

var (
	endRequest = record(3, strings.Repeat("\x00", 8))
	fastCGIOK  = stdout("Content-Type: text/plain\r\n\r\nok") + stdout("") + endRequest
)

// readFastCGI reads a request, and tells whether there was one.
func readFastCGI(p *scenario.Peer) bool {
	for {
		var head [8]byte
		if _, err := io.ReadFull(p.Reader, head[:]); err != nil {
			return false
		}
		length := int(binary.BigEndian.Uint16(head[4:]))
		_, _ = p.Reader.Discard(length + int(head[6]))
		if head[1] == 5 && length == 0 {
			return true
		}
	}
}

// scripted sends first in answer to the first request, and good to all others.
// If first ends with closing, the connection is closed after it.
func scripted(t *testing.T, read func(*scenario.Peer) bool, first, good string) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		if reply, closes := strings.CutSuffix(first, closing); p.Number == 0 && (!read(p) || !p.Send(reply) || closes) {
			return
		}
		for read(p) && p.Send(good) {
		}
	})
}

const closing = "(closes)"

// A fault is a bad reply. Unless the client gets a 502 for it, its response is cut.
type fault struct {
	reply     string
	begun     bool
	keepsBody string // set if the response is whole all the same
}

// wantFaultsContained gives each fault a backend of its own behind one proxy.
func wantFaultsContained(t *testing.T, faults map[string]fault, read func(*scenario.Peer) bool, good, directives string) {
	scenario.Differs(t, "nginx lets some broken replies look complete")
	backends := map[string]*scenario.Backend{}
	for name, f := range faults {
		backends[name] = scripted(t, read, f.reply, good)
	}
	p := scenario.Start(t, `server { listen {{listen}}; {{range $name, $backend := .}}
		location = /{{$name}} { `+directives+` {{$backend.Addr}}; } {{end}} }`, backends)
	for name, f := range faults {
		switch r := p.Get("/" + name); {
		case f.keepsBody != "" && (r.Err != nil || r.Body != f.keepsBody), f.begun && r.Err == nil, f == fault{reply: f.reply} && r.Status != 502:
			t.Errorf("%s: got status %d, body %.60q, error %v", name, r.Status, r.Body, r.Err)
		}
		if r := p.Get("/" + name); r.Body != "ok" || backends[name].Accepted.Load() != 2 {
			t.Errorf("%s: the next request got %.60q, after %d connections", name, r.Body, backends[name].Accepted.Load())
		}
	}
}

func TestBrokenFastCGIRepliesAreContained(t *testing.T) {
	t.Parallel()
	begun := stdout("A: b\r\n\r\npart")
	wantFaultsContained(t, map[string]fault{
		"http":          {reply: "HTTP/1.1 200 OK\r\n\r\n"},
		"type":          {reply: record(9, "x")},
		"id":            {reply: "\x01\x06\x00\x02\x00\x02\x00\x00\r\n"},
		"half-record":   {reply: begun[:5] + closing},
		"half-header":   {reply: stdout("A: b\r\n") + closing},
		"no-header":     {reply: stdout("A: b\r\n") + endRequest},
		"huge-header":   {reply: strings.Repeat(stdout("A: "+strings.Repeat("b", 1000)+"\r\n"), 5) + stdout("\r\n") + endRequest},
		"bad-line":      {reply: stdout("A b\r\n\r\n") + endRequest},
		"bad-status":    {reply: stdout("Status: OK\r\n\r\n") + endRequest},
		"interim":       {reply: stdout("Status: 101\r\n\r\n") + endRequest},
		"two-lengths":   {reply: stdout("Content-Length: 1\r\nContent-Length: 2\r\n\r\nx") + endRequest},
		"caught":        {reply: stderr("PHP Fatal error") + fastCGIOK},
		"no-end":        {reply: begun + closing, begun: true},
		"half-end":      {reply: begun + endRequest[:4] + closing, begun: true},
		"garbage":       {reply: begun + "garbage!", begun: true},
		"after-closing": {reply: begun + stdout("") + stdout("more") + endRequest, begun: true},
		"short":         {reply: stdout("Content-Length: 9\r\n\r\npart") + endRequest, begun: true},
		"long":          {reply: stdout("Content-Length: 2\r\n\r\npart") + endRequest, keepsBody: "pa"},
		"stray":         {reply: begun + endRequest + fastCGIOK, keepsBody: "part"},
	}, readFastCGI, fastCGIOK, "fastcgi_keep_conn on; fastcgi_catch_stderr Fatal; fastcgi_pass")
}

// trickle sends a reply in two writes, parted one byte further on for each request. The
// proxy has read the first part by the time that it has answered a request made after it.
func trickle(t *testing.T, read func(*scenario.Peer) bool, reply, directives, want string) {
	parted, resume := make(chan struct{}), make(chan struct{})
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		for at := 1; read(p) && p.Send(reply[:at]); at++ {
			parted <- struct{}{}
			<-resume
			p.Send(reply[at:])
		}
	})
	p := scenario.Start(t, `upstream app { server {{.Addr}}; keepalive 1; }
		server { listen {{listen}}; location / { `+directives+` app; } location /sync { return 204; } }`, backend)
	c, other := p.Dial(), p.Dial()
	for range len(reply) - 1 {
		c.Send(scenario.Request("GET", "/", ""))
		<-parted
		other.Get("/sync").WantStatus(204)
		resume <- struct{}{}
		c.Receive("GET").Want(200, want)
	}
	backend.WantConnections(1)
}

func TestFastCGIRepliesMayBePartedAnywhere(t *testing.T) {
	t.Parallel()
	reply := stdout("Status: 20") + stderr("a warning") + stdout("0 OK\r\n\r") + stdout("\nab") + stderr("") + stdout("cd") + stdout("") + endRequest
	trickle(t, readFastCGI, reply, "fastcgi_keep_conn on; fastcgi_pass", "abcd")
}

func TestFastCGIConnectionsAreKeptOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	backend := scripted(t, readFastCGI, fastCGIOK, fastCGIOK)
	c := scenario.Start(t, `upstream app { server {{.Addr}}; keepalive 4; }
		server { listen {{listen}}; location / { fastcgi_pass app; fastcgi_keep_conn on; } location /off { fastcgi_pass app; } }`, backend).Dial()
	c.Post("/", "body").Want(200, "ok")
	c.Get("/").Want(200, "ok")
	backend.WantConnections(1)
	c.Do("HEAD", "/", "").Want(200, "")
	c.Get("/").Want(200, "ok")
	backend.WantConnections(2)
	if scenario.Nginx == "" { // nginx would take the kept connection, and wait for it to be closed
		c.Get("/off").Want(200, "ok")
		c.Get("/off").Want(200, "ok")
		backend.WantConnections(4)
	}
}

func TestAKeptFastCGIConnectionThatWasClosedCostsNoError(t *testing.T) {
	t.Parallel()
	backend := scripted(t, readFastCGI, fastCGIOK+closing, fastCGIOK)
	c := scenario.Start(t, `upstream app { server {{.Addr}}; keepalive 4; }
		server { listen {{listen}}; location / { fastcgi_pass app; fastcgi_keep_conn on; } location /sync { return 204; } }`, backend).Dial()
	c.Get("/").Want(200, "ok")
	scenario.Eventually(t, "the close", func() bool { return backend.Open() == 0 })
	c.Get("/sync").WantStatus(204)
	c.Post("/", "body").Want(200, "ok")
}

// serveFastCGI answers with the request's fields and body.
func serveFastCGI(t *testing.T) string {
	listener, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			for _, name := range slices.Sorted(maps.Keys(r.Header)) {
				fmt.Fprintf(w, "%s=%s|", name, r.Header.Get(name))
			}
			_, _ = w.Write(body)
		}))
	}()
	return listener.Addr().String()
}

func TestFieldsBecomeParameters(t *testing.T) {
	t.Parallel()
	// nginx logs the request that is too big as an alert.
	c := scenario.Config[string]{Data: serveFastCGI(t), Alerts: scenario.Nginx != "", HTTP: `
		fastcgi_param REQUEST_METHOD $request_method;
		fastcgi_param SERVER_PROTOCOL $server_protocol;
		fastcgi_param HTTP_X_USER $arg_user if_not_empty;
		large_client_header_buffers 4 40k;
		server {
			listen {{listen}};
			underscores_in_headers on;
			location / { fastcgi_pass {{.}}; }
			location /bare { fastcgi_pass {{.}}; fastcgi_pass_request_headers off; fastcgi_pass_request_body off; }
		}`}.Start(t).Dial()
	long := strings.Repeat("x", 35000)
	c.Get("/", "Cookie: a=1", "X-A: 1", "cookie: b=2", "X-B: "+long, "x-a: 2", "X-User: forged", "X_User: forged").
		Want(200, "Cookie=a=1; b=2|X-A=1, 2|X-B="+long+"|")
	c.Post("/bare?user=me", "body", "X-A: 1").Want(200, "X-User=me|")
	if scenario.Nginx == "" {
		c.Get("/", "Proxy: http://127.0.0.1:1", "pRoXy: again").Want(200, "")
	}
	c.Get("/", "X-A: "+long, "X-B: "+long).WantStatus(500)
}

func TestStderrStaysOnItsLogLine(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx writes an application's line ends to the log")
	p := scenario.Start(t, `server { listen {{listen}}; location / { fastcgi_pass {{.Addr}}; } }`,
		scripted(t, readFastCGI, stderr("one\n[emerg] two.\n")+fastCGIOK, ""))
	p.Get("/").Want(200, "ok")
	p.WaitFor("error.log", `FastCGI sent in stderr: "one\\x0A\[emerg\] two"`)
}

func TestAWholeFastCGIReplyNeedsNoEndRecord(t *testing.T) {
	for name, reply := range map[string]string{
		"closed output": stdout("A: b\r\n\r\nwhole") + stdout(""),
		"length":        stdout("Content-Length: 5\r\n\r\nwhole"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := scenario.Listen(t, "", func(p *scenario.Peer) { _ = readFastCGI(p) && p.Send(reply) })
			c := scenario.Start(t, `server { listen {{listen}}; location / { fastcgi_pass {{.Addr}}; } }`, backend).Dial()
			c.Get("/").Want(200, "whole")
			c.Get("/").Want(200, "whole")
		})
	}
}
