//go:build system

// These tests run other people's servers, and take long. .ci/system prepares what they need and runs them.
package system_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			fmt.Println("these tests need a network namespace with only loopback: run .ci/system")
			os.Exit(1)
		}
	}
	scenario.Main(m)
}

// succeed runs a command that must succeed, and returns its output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return succeed(t, exec.Command(scenario.Need(t, program), args...))
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// selfSigned writes cert.pem and key.pem, for localhost, in a new folder.
func selfSigned(t *testing.T) (dir string) {
	dir = scenario.Dir(t)
	run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost",
		"-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-keyout", dir+"/key.pem", "-out", dir+"/cert.pem")
	return dir
}

// nameServer answers with the records, each a name and its addresses such as "a.test,127.0.0.1".
func nameServer(t *testing.T, records ...string) (addr string) {
	addr = scenario.FreeAddr(t)
	args := []string{"--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--port=" + portOf(addr)}
	for _, record := range records {
		args = append(args, "--host-record="+record)
	}
	scenario.Run(t, addr, exec.Command(scenario.Need(t, "dnsmasq"), args...))
	return addr
}
