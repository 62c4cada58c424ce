package stream_test

import (
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// naming answers with a name, and the address that the datagram came from.
func naming(t *testing.T, name string) string {
	return udpBackend(t, func(_ string, from net.Addr) []string { return []string{name + " " + from.String()} })
}

func echoUDP(t *testing.T) string {
	return udpBackend(t, func(datagram string, _ net.Addr) []string { return []string{datagram} })
}

func TestDatagramsKeepTheirSize(t *testing.T) {
	p := start(t, `server { listen {{listen}} udp; proxy_buffer_size 64k; proxy_pass `+echoUDP(t)+`; }`)
	c := dialUDP(t, p.Addr())
	for _, size := range []int{0, 1, 1400, 60000, 0} {
		if got := ask(t, c, strings.Repeat("x", size)); len(got) != size {
			t.Errorf("%d bytes came back for %d", len(got), size)
		}
	}
}

func TestAClientKeepsItsSessionForSoManyDatagrams(t *testing.T) {
	p := start(t, `upstream two { server `+naming(t, "a")+`; server `+naming(t, "b")+`; }
		server { listen {{listen}} udp; proxy_requests 2; proxy_pass two; }`)
	c, got := dialUDP(t, p.Addr()), ""
	for range 5 {
		got += ask(t, c, "?")[:1]
	}
	if got != "aabba" {
		t.Errorf("the servers were %s", got)
	}
}

func TestARefusingServerIsTakenOut(t *testing.T) {
	p := start(t, `upstream two { server `+scenario.FreeAddr(t)+`; server `+naming(t, "live")+`; }
		server { listen {{listen}} udp; proxy_responses 1; proxy_pass two; }`)
	c := dialUDP(t, p.Addr())
	_, _ = c.Write([]byte("lost"))
	p.WaitFor("error.log", "temporarily disabled")
	for range 4 {
		ask(t, c, "?")
	}
}

func TestTheProxyHeaderSharesTheFirstDatagram(t *testing.T) {
	p := start(t, `server { listen {{listen}} udp; proxy_protocol on; proxy_pass `+echoUDP(t)+`; }`)
	c := dialUDP(t, p.Addr())
	if first, second := ask(t, c, "one"), ask(t, c, "two"); !strings.HasPrefix(first, "PROXY TCP4 127.0.0.1 ") || !strings.HasSuffix(first, "\r\none") || second != "two" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestAUDPSessionLastsWhileReloadsKeepItsServer(t *testing.T) {
	scenario.Differs(t, "nginx ends UDP sessions at a reload")
	old, next := naming(t, "old"), naming(t, "new")
	p := start(t, `server { listen {{listen}} udp; proxy_pass `+old+`; }`)
	c := dialUDP(t, p.Addr())
	before := ask(t, c, "?")
	p.ReloadFile()
	if after := ask(t, c, "?"); after != before {
		t.Errorf("%q became %q", before, after)
	}
	edit(p, old, next)
	if got := ask(t, c, "?"); !strings.HasPrefix(got, "new") {
		t.Errorf("after its server was removed: %q", got)
	}
}

func TestAnUpgradeInheritsTheUDPSocket(t *testing.T) {
	scenario.Differs(t, "it follows our log")
	p := start(t, `server { listen {{listen}} udp; return $pid; }`)
	c := dialUDP(t, p.Addr())
	old := ask(t, c, "?")
	p.Signal(syscall.SIGUSR2)
	successor, _ := strconv.Atoi(p.WaitFor("error.log", `start new binary process (\d+)`)[1])
	t.Cleanup(func() { _ = syscall.Kill(successor, syscall.SIGTERM) })
	p.WaitFor("nginx.pid", "^"+strconv.Itoa(successor))
	p.Signal(syscall.SIGQUIT)
	scenario.Eventually(t, "the old worker's end", func() bool {
		ask(t, c, "?") // each is answered, by one or the other
		_, err := os.Stat("/proc/" + old)
		return err != nil
	})
	if got := ask(t, c, "?"); got == old {
		t.Errorf("worker %s still answers", got)
	}
}

func TestAUnixSocketTakesDatagrams(t *testing.T) {
	p := start(t, `server { listen unix:{{dir}}/in.sock udp; proxy_pass `+echoUDP(t)+`; }`)
	c, err := net.DialUnix("unixgram", &net.UnixAddr{Name: p.Path("me.sock")}, &net.UnixAddr{Name: p.Path("in.sock")})
	scenario.Must(t, err)
	defer func() { _ = c.Close() }()
	scenario.Must(t, os.Chmod(p.Path("me.sock"), 0o666))
	if got := ask(t, c, "hello"); got != "hello" {
		t.Errorf("got %q", got)
	}
}
