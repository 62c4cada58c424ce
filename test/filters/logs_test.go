package filters_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

func listenForSyslog(t *testing.T, network, addr string) net.PacketConn {
	server, err := net.ListenPacket(network, addr)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	if network == "unixgram" {
		scenario.Must(t, os.Chmod(addr, 0o666))
	}
	return server
}

func wantDatagram(t *testing.T, server net.PacketConn, pattern string) {
	t.Helper()
	message := make([]byte, 1<<16)
	scenario.Must(t, server.SetReadDeadline(time.Now().Add(scenario.Patience)))
	n, _, err := server.ReadFrom(message)
	if err != nil || !regexp.MustCompile(pattern).Match(message[:n]) {
		t.Fatalf("got %q, %v; want %s", message[:n], err, pattern)
	}
}

func TestSyslog(t *testing.T) {
	t.Parallel()
	server := listenForSyslog(t, "udp", "127.0.0.1:0")
	c := scenario.Start(t, `
		log_format short "$uri $status";
		server {
			listen {{listen}};
			location /a { access_log syslog:server={{.}},facility=user,severity=notice,tag=shop,nohostname short; return 204; }
			location /e { access_log off; error_log syslog:server={{.}}; }
		}`, server.LocalAddr().String()).Dial()
	const stamp = `[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d`
	c.Get("/a%0Aforged").WantStatus(204)
	wantDatagram(t, server, `^<13>`+stamp+` shop: /a\\x0Aforged 204$`)
	c.Get("/e").WantStatus(404)
	wantDatagram(t, server, `^<187>`+stamp+` \S+ nginx: \d{4}/.* \[error\] .*open\(\)`)
}

func TestSyslogServerMayComeLateAndReadSlowly(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx drops what the socket does not take at once")
	path := scenario.Dir(t) + "/log"
	p := scenario.Start(t, `log_format short $uri; access_log syslog:server=unix:{{.}} short; server { listen {{listen}}; return 204; }`, path)
	c := p.Dial()
	c.Get("/lost").WantStatus(204)
	p.WaitFor("error.log", `send\(\) to syslog .* failed`)
	server := listenForSyslog(t, "unixgram", path)
	const lines = 900 // more than the kernel queues
	var requests strings.Builder
	for i := range lines {
		requests.WriteString(scenario.Request("GET", fmt.Sprintf("/%d", i), ""))
	}
	c.Send(requests.String())
	go func() { _, _ = io.Copy(io.Discard, c.Reader) }()
	for i := range lines {
		wantDatagram(t, server, fmt.Sprintf(` /%d$`, i))
	}
}

func TestBufferedGzippedAndConditionalLogs(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `
		log_format short escape=json '"$uri"';
		access_log held.log short buffer=64k;
		access_log timed.log short buffer=64k flush=50ms;
		access_log packed.gz short gzip;
		access_log some.log short if=$arg_keep;
		server { listen {{listen}}; return 204; }`, scenario.None)
	for _, target := range []string{"/a?keep=1", "/b?keep=0", "/c%22"} {
		p.Get(target).WantStatus(204)
	}
	const all = "\"/a\"\n\"/b\"\n\"/c\\\"\"\n"
	scenario.Eventually(t, "the timed flush", func() bool { return p.File("timed.log") == all })
	if held := p.File("held.log"); held != "" {
		t.Fatalf("a buffered log was written early: %q", held)
	}
	p.Stop()
	reader, err := gzip.NewReader(strings.NewReader(p.File("packed.gz")))
	scenario.Must(t, err)
	packed, err := io.ReadAll(reader)
	scenario.Must(t, err)
	if string(packed) != all || p.File("held.log") != all || p.File("some.log") != "\"/a\"\n" {
		t.Fatalf("got %q, %q and %q", packed, p.File("held.log"), p.File("some.log"))
	}
}

func TestDebugConnectionTracesWithoutCredentials(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "the debug log has its own wording")
	p := config{Events: "debug_connection 127.0.0.0/8;", HTTP: `server { listen {{listen}}; location /api { return 204; } }`}.Start(t)
	p.Get("/api/x", "Cookie: session=s3cret", "Accept: text/csv").WantStatus(204)
	p.WaitFor("error.log", `(?s)\[debug\].*using configuration "/api" \(.*nginx.conf:\d+\).*text/csv.*answered "/api/x" with 204`)
	if strings.Contains(p.File("error.log"), "s3cret") {
		t.Fatal("the trace shows a cookie")
	}
}
