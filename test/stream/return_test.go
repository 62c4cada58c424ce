package stream_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestSharedModulesServeTheStreamBlock(t *testing.T) {
	p := start(t, `
		map $remote_addr $name { ~\.(\d+)$ "host $1"; }
		geo $zone { default far; 127.0.0.2 near; }
		log_format brief '$remote_addr $protocol $status $bytes_sent $name';
		server { listen {{listen}}; deny 127.0.0.3; allow all; access_log stream.log brief; return "$name is $zone"; }`)
	for from, want := range map[string]string{"127.0.0.2": "host 2 is near", "127.0.0.3": "", "127.0.0.4": "host 4 is far"} {
		if got := hear(t, from, p.Addr()); got != want {
			t.Errorf("%s hears %q, want %q", from, got, want)
		}
	}
	p.WaitFor("stream.log", `127\.0\.0\.2 TCP 200 14 host 2\n`)
	p.WaitFor("stream.log", `127\.0\.0\.3 TCP 403 0 host 3\n`)
	p.WaitFor("error.log", `access forbidden by rule.*client: 127\.0\.0\.3`)
}

func TestAReloadKeepsTheListener(t *testing.T) {
	p := start(t, `server { listen {{listen}}; return before; }`)
	if got := hear(t, "127.0.0.1", p.Addr()); got != "before" {
		t.Fatalf("heard %q", got)
	}
	p.WriteFile("nginx.conf", strings.Replace(p.File("nginx.conf"), "before", "after", 1))
	p.ReloadFile()
	scenario.Eventually(t, "the new text", func() bool { return hear(t, "127.0.0.1", p.Addr()) == "after" })
}

func TestAPortMovesBetweenBlocksAtAReload(t *testing.T) {
	scenario.Differs(t, "its old workers go on accepting for a moment")
	p := start(t, `server { listen {{listen}}; return stream; }`)
	asStream := p.File("nginx.conf")
	server := "server { listen " + p.Addr() + "; return stream; }"
	asHTTP := strings.Replace(asStream, server, "", 1)
	p.WriteFile("nginx.conf", strings.Replace(asHTTP, "http {", "http { "+strings.Replace(server, "stream", "200 http", 1), 1))
	p.ReloadFile()
	p.Get("/").Want(200, "http")
	p.WriteFile("nginx.conf", asStream)
	p.ReloadFile()
	if got := hear(t, "127.0.0.1", p.Addr()); got != "stream" {
		t.Fatalf("heard %q", got)
	}
}
