package status

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

func withStatusAt(addr string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), "WARMLINE_STATUS="+addr)
	return cmd
}

func TestTheEnvironmentGivesTheStatusAnAddress(t *testing.T) {
	begin(t)
	addr := scenario.FreeAddr(t)
	p := scenario.Config[struct{}]{HTTP: `deny all; add_header X-Site 1; server { listen {{listen}}; }`}.Write(t)
	server := scenario.Run(t, addr, withStatusAt(addr, p.Command()))
	wantStatus := func(metric string) {
		t.Helper()
		c := scenario.Dial(t, addr)
		defer c.Close()
		if body := c.Get("/metrics").WantStatus(200).WantHeader("X-Site", "").Body; !strings.Contains(body, metric) {
			t.Fatalf("no %q in:\n%s", metric, body)
		}
		c.Get("/", "Accept: text/html").WantHeader("Content-Type", "text/html; charset=utf-8")
	}
	wantStatus("warmline_reloads_total 0")
	p.Get("/").WantStatus(403)

	// Neither of these commands has the variable.
	scenario.Must(t, p.Command("-s", "reload").Run())
	wantStatus("warmline_reloads_total 1")
	out, exit := command(t, p, "upgrade")
	successor := regexp.MustCompile(`process (\d+) now serves`).FindStringSubmatch(out)
	if exit != 0 || successor == nil {
		t.Fatal(out)
	}
	pid, _ := strconv.Atoi(successor[1])
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGTERM) })
	scenario.Eventually(t, "the old worker to leave", func() bool { return strings.Contains(p.File("error.log"), "exiting") || server.Exited() })
	wantStatus("warmline_reloads_total 0")
}

func TestTheStatusAddressNeedsNoHTTPBlock(t *testing.T) {
	begin(t)
	addr := scenario.FreeAddr(t)
	p := scenario.Config[struct{}]{Files: map[string]string{"bare.conf": "daemon off; events {}"}}.Write(t)
	scenario.Run(t, addr, withStatusAt(addr, p.Command("-c", "bare.conf")))
	scenario.Dial(t, addr).Get("/metrics").WantStatus(200)
}

func TestABadStatusAddressIsNamed(t *testing.T) {
	begin(t)
	p := scenario.Config[struct{}]{HTTP: `server { listen {{listen}}; }`}.Write(t)
	for addr, want := range map[string]string{
		"a; b":   `WARMLINE_STATUS: "a; b" is not an address`,
		p.Addr(): "where this server listens too",
		p.Addr()[strings.IndexByte(p.Addr(), ':'):]: "where this server listens too",
	} {
		if out, err := withStatusAt(addr, p.Command("-t")).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %s", addr, out)
		}
	}
}

func TestTheDemoSaysWhereItsStatusIs(t *testing.T) {
	begin(t)
	addr := scenario.FreeAddr(t)
	cmd := exec.Command(scenario.Binary(t), "demo", "--listen", addr)
	cmd.Env = append(os.Environ(), "TMPDIR="+scenario.Dir(t))
	demo := scenario.Run(t, addr, cmd)
	var printed []string
	scenario.Eventually(t, "the demo to say so", func() bool {
		printed = regexp.MustCompile(`(?s)http://(127\.0\.0\.1:\d+)/\n.*warmline (status -p \S+)\n`).FindStringSubmatch(demo.Output())
		return printed != nil
	})
	scenario.Dial(t, addr).Get("/").WantStatus(200)
	scenario.Dial(t, printed[1]).Get("/", "Accept: text/html").WantStatus(200).WantHeader("Content-Type", "text/html; charset=utf-8")
	out, err := exec.Command(scenario.Binary(t), strings.Fields(printed[2])...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "keepalive auto") {
		t.Errorf("%s: %v: %s", printed[2], err, out)
	}
}
