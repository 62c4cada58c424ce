package stream_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func TestARedisTransactionSpansAReload(t *testing.T) {
	server, client, addr := scenario.Need(t, "redis-server"), scenario.Need(t, "redis-cli"), scenario.FreeAddr(t)
	scenario.Run(t, addr, exec.Command(server, "--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--dir", scenario.Dir(t)))
	p := start(t, `server { listen {{listen}}; proxy_pass `+addr+`; }`)
	ctx, cancel := context.WithTimeout(t.Context(), scenario.Patience)
	defer cancel()
	cli := exec.CommandContext(ctx, client, "-h", "127.0.0.1", "-p", portOf(p.Addr()))
	in, _ := cli.StdinPipe()
	out, _ := cli.StdoutPipe()
	scenario.Must(t, cli.Start())
	defer func() {
		_ = in.Close()
		_ = cli.Wait()
	}()
	lines := bufio.NewScanner(out)
	do := func(command, want string) {
		t.Helper()
		_, _ = io.WriteString(in, command+"\n")
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("%s gives %q, want %q", command, lines.Text(), want)
		}
	}
	do("MULTI", "OK")
	do("INCRBY n 42", "QUEUED")
	edit(p, "proxy_pass "+addr, "return changed")
	scenario.Eventually(t, "the new server", func() bool {
		c := p.Dial().Send("QUIT\r\n")
		answer, _ := io.ReadAll(c.Patiently(c.Conn)) // nginx ends it with a reset
		return string(answer) == "changed"
	})
	do("EXEC", "42") // only the same connection knows the transaction
}

func TestAResolverAsksDnsmasqOverUDPAndTCP(t *testing.T) {
	addr := scenario.FreeAddr(t)
	scenario.Run(t, addr, exec.Command(scenario.Need(t, "dnsmasq"), "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--port="+portOf(addr), "--host-record=app.test,192.0.2.7"))
	p := start(t, `log_format brief '$protocol $status';
		server { listen {{listen}} udp; listen {{listen}}; proxy_responses 1; access_log stream.log brief; proxy_pass `+addr+`; }`)
	for _, network := range []string{"udp", "tcp"} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, p.Addr()) }}
		if ips, err := resolver.LookupNetIP(t.Context(), "ip4", "app.test."); err != nil || len(ips) != 1 || ips[0].Unmap().String() != "192.0.2.7" {
			t.Errorf("over %s: %v, %v", network, ips, err)
		}
		p.WaitFor("stream.log", strings.ToUpper(network)+" 200")
	}
}
