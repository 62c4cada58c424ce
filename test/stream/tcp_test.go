package stream_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestMegabytesPassBothWaysAtOnce(t *testing.T) {
	const size = 16 << 20
	p := start(t, `log_format bytes '$bytes_received $bytes_sent $upstream_bytes_sent $upstream_bytes_received';
		server { listen {{listen}}; proxy_half_close on; access_log stream.log bytes; proxy_pass `+echo(t, "").Addr+`; }`)
	c := p.Dial()
	sent, got := sha256.New(), sha256.New()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.CopyN(io.MultiWriter(c, sent), rand.NewChaCha8([32]byte{1}), size)
		_ = c.Conn.(*net.TCPConn).CloseWrite()
	}()
	n, err := io.Copy(got, c.Patiently(c.Conn))
	<-done
	if err != nil || n != size || string(got.Sum(nil)) != string(sent.Sum(nil)) {
		t.Fatalf("%d of %d bytes came back, or they differ: %v", n, size, err)
	}
	p.WaitFor("stream.log", fmt.Sprintf("^%d %[1]d %[1]d %[1]d\n", size))
}

func TestAHalfCloseIsPassedOnOnlyIfAskedFor(t *testing.T) {
	counter := scenario.Listen(t, "", func(p *scenario.Peer) {
		n, _ := io.Copy(io.Discard, p)
		_, _ = fmt.Fprint(p, n)
	})
	p := start(t, `server { listen {{listen "on"}}; proxy_half_close on; proxy_pass `+counter.Addr+`; }
		server { listen {{listen}}; proxy_pass `+counter.Addr+`; }`)
	for addr, want := range map[string]string{p.AddrOf("on"): "5", p.Addr(): ""} {
		c := scenario.Dial(t, addr).Send("hello")
		scenario.Must(t, c.Conn.(*net.TCPConn).CloseWrite())
		if got := rest(t, c); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheNextServerIsTriedAndLogged(t *testing.T) {
	dead, live := scenario.FreeAddr(t), echo(t, "hi").Addr
	p := start(t, `log_format tries '$status $upstream_addr';
		upstream app { server `+dead+`; server `+live+` backup; }
		access_log stream.log tries;
		server { listen {{listen}}; proxy_pass app; }
		server { listen {{listen "dead"}}; proxy_pass `+dead+`; }`)
	c := p.Dial()
	expect(t, c, "hi")
	c.Close()
	p.WaitFor("stream.log", "200 "+dead+", "+live+"\n")
	scenario.Dial(t, p.AddrOf("dead")).WantClosed()
	p.WaitFor("stream.log", "502 "+dead+"\n")
}

func TestAQuietSessionTimesOut(t *testing.T) {
	backend := echo(t, "hi")
	p := start(t, `server { listen {{listen}}; proxy_timeout 300ms; proxy_pass `+backend.Addr+`; }`)
	rest(t, p.Dial())
	scenario.Eventually(t, "the backend's close", func() bool { return backend.Closed.Load() == 1 })
}

func TestARateHoldsBytesBack(t *testing.T) {
	text := strings.Repeat("x", 60<<10)
	p := start(t, `server { listen {{listen}}; set $rate 100k; proxy_download_rate $rate; proxy_pass `+echo(t, text).Addr+`; }`)
	began := time.Now()
	expect(t, p.Dial(), text)
	if took := time.Since(began); took < 350*time.Millisecond { // a busy machine can only make it longer
		t.Errorf("it took only %v", took)
	}
}

func TestTheProxyProtocolNamesTheClientBothWays(t *testing.T) {
	scenario.Differs(t, "the reference has neither v2 nor realip in its stream block")
	for _, version := range []string{"on", "v2"} {
		t.Run(version, func(t *testing.T) {
			p := start(t, `server { listen {{listen}} proxy_protocol; set_real_ip_from 127.0.0.1; deny 192.0.2.9;
					proxy_protocol `+version+`; proxy_pass {{listen "inner"}}; }
				server { listen {{listen "inner"}} proxy_protocol; return $proxy_protocol_addr:$proxy_protocol_port; }`)
			for source, want := range map[string]string{"192.0.2.1": "192.0.2.1:1234", "192.0.2.9": ""} {
				if got := rest(t, p.Dial().Send("PROXY TCP4 "+source+" 192.0.2.2 1234 80\r\n")); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
}

func TestAPassedConnectionStaysUnderItsLimit(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{
		Main: module() + `stream { limit_conn_zone $remote_addr zone=all:1m;
			server { listen {{listen}}; limit_conn all 1; pass {{listen "web"}}; }
			server { listen {{listen "cycle"}}; pass {{listen "cycle"}}; } }`,
		HTTP: `server { listen {{listen "web"}}; return 200 $server_addr:$server_port; }`,
	}.Start(t)
	first := p.Dial()
	first.Get("/").Want(200, p.AddrOf("web"))
	p.Dial().WantClosed()
	first.Close()
	scenario.Eventually(t, "room for another", func() bool {
		c := p.Dial().Send("GET / HTTP/1.0\r\n\r\n")
		defer c.Close()
		answer, _ := io.ReadAll(c.Patiently(c.Reader))
		return len(answer) > 0
	})
	scenario.Dial(t, p.AddrOf("cycle")).WantClosed()
	p.WaitFor("error.log", "stream pass cycle")
}

func TestAConnectionIsPassedAfterItsListenersHaveClosed(t *testing.T) {
	scenario.Differs(t, "a worker that is leaving knows no listeners")
	for name, closeListeners := range map[string]func(*scenario.Proxy){
		"at a graceful stop": func(p *scenario.Proxy) { p.Signal(syscall.SIGQUIT) },
		"at a reload": func(p *scenario.Proxy) {
			p.WriteFile("nginx.conf", "daemon off; pid nginx.pid; error_log error.log info; events {}")
			p.ReloadFile()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := scenario.Config[struct{}]{
				Main: `stream { server { listen {{listen}} proxy_protocol; pass {{listen "inner"}}; }
					server { listen {{listen "inner"}}; pass {{listen "web"}}; } }`,
				HTTP: `server { listen {{listen "web"}}; access_log web.log; return 200 $server_addr:$server_port; }`,
			}.Start(t)
			const proxyHeader = "PROXY TCP4 192.0.2.1 192.0.2.2 1234 80\r\n"
			late := []*scenario.Client{p.Dial(), p.Dial()}
			// Clients are accepted in order, so this answer shows that those are in.
			p.Dial().Send(proxyHeader).Get("/", "Connection: close").WantStatus(200)
			closeListeners(p)
			scenario.Eventually(t, "the port to close", func() bool {
				conn, err := scenario.Connect(p.AddrOf("web"))
				if err == nil {
					_ = conn.Close()
				}
				return err != nil
			})
			for i, c := range late {
				c.Send(proxyHeader).Get(fmt.Sprint("/late", i)).Want(200, p.AddrOf("web"))
				c.WantClosed()
				c.Close()
				p.WaitFor("web.log", fmt.Sprint("/late", i))
			}
		})
	}
}

func TestShutdownTimeoutEndsOldSessions(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Main: module() + `worker_shutdown_timeout 100ms;
		stream { server { listen {{listen}}; proxy_pass ` + echo(t, "hi").Addr + `; } }`}.Start(t)
	c := p.Dial()
	expect(t, c, "hi")
	p.ReloadFile()
	c.WantClosed()
}

func TestMistakesAreNamed(t *testing.T) {
	scenario.Differs(t, "the wording is ours")
	t.Parallel()
	for block, want := range map[string]string{
		`upstream u { server 127.0.0.1; }`:                           `no port in upstream "127.0.0.1"`,
		`upstream u { server 127.0.0.1:1; keepalive 2; }`:            `"keepalive" directive is not allowed here`,
		`server { listen {{listen}} udp ssl; }`:                      `"ssl" is incompatible with "udp"`,
		`server { listen {{listen}}; mqtt_preread on; }`:             `of ngx_stream_mqtt_preread_module is not supported`,
		`server { listen {{listen}}; js_preread main.f; }`:           `of ngx_stream_js_module is not supported`,
		`server { listen {{listen}}; return a; health_check; }`:      `health check requires an upstream`,
		`server { listen {{listen}}; pass 127.0.0.1; }`:              `no port in "127.0.0.1"`,
		`match m { send a; send b; } server { listen {{listen}}; }`:  `invalid "send" in match`,
		`server { listen {{listen}}; limit_conn none 1; return a; }`: `limit_conn_zone in the stream block`,
	} {
		out, err := scenario.Config[struct{}]{Main: "stream {" + block + "}"}.Write(t).Command("-t").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s\ngives %s\nwant %s", block, out, want)
		}
	}
}
