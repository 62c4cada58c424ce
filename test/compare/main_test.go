package compare_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"warmline/internal/tools/compare"
	"warmline/test/certs"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// frame has the main context of every configuration here. Its http block begins on line 2.
const frame = `user root; pid nginx.pid; error_log error.log; events {} http { access_log access.log; client_body_temp_path t; ` +
	`proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;%s}`

// A prefix is a folder with configurations.
type prefix struct {
	t   *testing.T
	dir string
}

func newPrefix(t *testing.T, http string) *prefix {
	scenario.Differs(t, "nginx has no such command")
	if os.Geteuid() != 0 || exec.Command("unshare", "-mnpf", "true").Run() != nil {
		scenario.Unavailable(t, "it needs root, and namespaces")
	}
	t.Parallel()
	p := &prefix{t, scenario.Dir(t)}
	p.configure("nginx.conf", http)
	cert := certs.SelfSigned("site.test")
	p.write("site.crt", cert.PEM())
	p.write("site.key", cert.KeyPEM())
	p.write("logs/.keep", "")
	return p
}

func (p *prefix) path(name string) string { return filepath.Join(p.dir, name) }

func (p *prefix) write(name, content string) {
	scenario.Must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	scenario.Must(p.t, os.WriteFile(p.path(name), []byte(content), 0o644))
}

func (p *prefix) configure(name, http string) {
	p.write(name, strings.ReplaceAll(fmt.Sprintf(frame, http), "DIR", p.dir))
}

// command has a network of its own, so that even a fault in compare's isolation could reach nothing.
func (p *prefix) command(args ...string) *exec.Cmd {
	cmd := exec.Command(scenario.Binary(p.t), append([]string{"compare", "-p", p.dir, "-c", "nginx.conf"}, args...)...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return cmd
}

func wantExit(t *testing.T, cmd *exec.Cmd, want compare.Outcome) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != int(want) {
		t.Fatalf("got %v, want the exit status %d:\n%s", err, want, out)
	}
	return string(out)
}

func (p *prefix) report(t *testing.T, want compare.Outcome, args ...string) (r compare.Report) {
	t.Helper()
	scenario.Must(t, json.Unmarshal([]byte(wantExit(t, p.command(append(args, "--json")...), want)), &r))
	return r
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
