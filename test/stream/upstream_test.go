package stream_test

import (
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

func subcommand(t *testing.T, p *scenario.Proxy, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(scenario.Binary(t), append([]string{name, "-p", p.Dir + "/", "-c", "nginx.conf"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

func TestAHealthCheckTakesAServerOutAndBack(t *testing.T) {
	scenario.Differs(t, "health checks are commercial")
	var sick atomic.Bool
	sick.Store(true)
	first := scenario.Listen(t, "", func(p *scenario.Peer) {
		if line, _ := p.Reader.ReadString('\n'); line == "PING\x00\n" && !sick.Load() {
			_, _ = io.WriteString(p, "+PONG")
		} else {
			_, _ = io.WriteString(p, "first")
		}
	})
	p := start(t, `upstream app { server `+first.Addr+`; server `+echo(t, "+pong").Addr+` backup; }
		match pong { send "PING\x00\n"; expect ~* "^\+pong"; }
		server { listen {{listen}}; proxy_pass app; health_check interval=20ms match=pong; }`)
	p.WaitFor("error.log", "server "+first.Addr+` of upstream "app" is unhealthy`)
	expect(t, p.Dial().Send("\n"), "+pong")
	sick.Store(false)
	p.WaitFor("error.log", "server "+first.Addr+` of upstream "app" passes`)
	expect(t, p.Dial().Send("\n"), "first")
}

func TestAUDPHealthCheckFailsOnlyOnARefusal(t *testing.T) {
	scenario.Differs(t, "health checks are commercial")
	dead := scenario.FreeAddr(t)
	silent := udpBackend(t, func(datagram string, _ net.Addr) []string {
		if datagram == "?" {
			return []string{"!"}
		}
		return nil
	})
	p := start(t, `upstream app { server `+dead+`; server `+silent+`; }
		server { listen {{listen}} udp; proxy_responses 1; proxy_pass app; health_check udp mandatory; health_check_timeout 200ms; }`)
	p.WaitFor("error.log", "server "+dead+` of upstream "app" is unhealthy`)
	p.WaitFor("error.log", "server "+silent+` of upstream "app" passes`)
	c := dialUDP(t, p.Addr())
	for range 3 {
		ask(t, c, "?")
	}
}

func TestStatusAndDrainTellTheTwoBlocksUpstreamsApart(t *testing.T) {
	scenario.Differs(t, "it has no such commands")
	t.Parallel()
	a, b := echo(t, "a").Addr, echo(t, "b").Addr
	p := scenario.Config[struct{}]{
		Main: `stream { upstream app { server ` + a + `; server ` + b + `; } server { listen {{listen}}; proxy_pass app; } }`,
		HTTP: `upstream app { server ` + a + `; } server { listen {{listen "status"}}; location / { warmline_status; } }`,
	}.Start(t)
	open := p.Dial()
	expect(t, open, "a")
	subcommand(t, p, "drain", "stream/app", a)
	for range 12 {
		c := p.Dial()
		expect(t, c, "b")
		c.Close()
	}
	expect(t, open.Send("still"), "still")
	status := scenario.Dial(t, p.AddrOf("status"))
	for _, want := range []string{
		`warmline_stream_ended_sessions_total{status="200"} 12`,
		`warmline_stream_sessions{protocol="tcp"} 1`,
		`warmline_stream_bytes_total{direction="received"} 5`,
		`warmline_upstream_connections{upstream="stream/app",server="` + a + `",state="active"} 1`,
		`warmline_upstream_server_state{upstream="stream/app",server="` + a + `",state="drained"} 1`,
		`warmline_upstream_server_state{upstream="app",server="` + a + `",state="up"} 1`,
	} {
		scenario.Eventually(t, want, func() bool { return strings.Contains(status.Get("/").Body, want+"\n") })
	}
	if text := subcommand(t, p, "status"); !strings.Contains(text, "stream/app") || strings.Contains(text, "not pooled") || strings.Contains(text, "WARNING") {
		t.Errorf("status says:\n%s", text)
	}
}
