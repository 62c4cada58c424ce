// The processes: commands, signals, reloads, upgrades and crashes.
package lifecycle_test

import (
	"debug/buildinfo"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func answering(text string) string {
	return fmt.Sprintf(`server { listen {{listen}}; return 200 %q; }`, text)
}

func written(t *testing.T, http string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return scenario.Config[struct{}]{HTTP: http}.Write(t)
}

// wantExit runs a command, and checks its status and that its output has each text.
func wantExit(t *testing.T, cmd *exec.Cmd, status int, texts ...string) string {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v, want status %d:\n%s", cmd.Args[1:], cmd.ProcessState, status, out)
	}
	for _, text := range texts {
		if !strings.Contains(string(out), text) {
			t.Fatalf("%v: no %q in:\n%s", cmd.Args[1:], text, out)
		}
	}
	return string(out)
}

func TestFlags(t *testing.T) {
	p := written(t, "include parts/*.conf;")
	p.WriteFile("parts/a.conf", "# the first part\n")
	wantExit(t, p.Command("-t"), 0, "syntax is ok", "test is successful")
	wantExit(t, p.Command("-T"), 0, "# configuration file "+p.Path("parts/a.conf")+":\n# the first part\n")
	if out := wantExit(t, p.Command("-tq"), 0); out != "" {
		t.Fatalf("-q printed %q", out)
	}
	wantExit(t, p.Command("-t", "-g", "daemon on;"), 1, `"daemon" directive is duplicate`)
	wantExit(t, p.Command("-t", "-c", "absent.conf"), 1, "absent.conf", "No such file or directory")
	wantExit(t, p.Command("-v"), 0, " version: ")
	wantExit(t, p.Command("-V"), 0, "configure arguments:")
	wantExit(t, p.Command("-h"), 0, "Usage: ")
	wantExit(t, p.Command("-x"), 1, `invalid option: "x"`)
	wantExit(t, p.Command("-s", "nap"), 1, `invalid option: "-s nap"`)
	scenario.Must(t, os.RemoveAll(p.Path("nginx.pid")))
	wantExit(t, p.Command("-s", "reload"), 1, "nginx.pid")
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	scenario.Differs(t, "it stops at the first, and crashes on a cycle")
	p := written(t, "include site.conf;")
	p.WriteFile("site.conf", "server {\n  proxy_read_timeout 30sec;\n  proxy_set_hedaer A b;\n  return 200 $urii;\n}\n")
	wantExit(t, p.Command("-t"), 1, `"proxy_read_timeout" directive invalid value`, "site.conf:2", "2 | proxy_read_timeout 30sec;",
		`unknown directive "proxy_set_hedaer"`, `did you mean "proxy_set_header"?`, `did you mean "$uri"?`, "test failed")
	p.WriteFile("site.conf", "include site.conf;")
	wantExit(t, p.Command("-t"), 1, "cycle", "site.conf:1")
	p.WriteFile("site.conf", "server {"+strings.Repeat("location / {", 100_000))
	wantExit(t, p.Command("-t"), 1, "nested", "site.conf:1")
}

func TestAFileAsWindowsSavesIt(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it takes a byte order mark for a directive")
	scenario.Config[struct{}]{HTTP: "server { listen {{listen}}; include site.conf; }",
		Files: map[string]string{"site.conf": "\xef\xbb\xbf# caf\xe9\r\nreturn 200\r\n  ok;\r\n"}}.Start(t).Get("/").Want(200, "ok")
}

func TestUnderTheNameNginx(t *testing.T) {
	scenario.Differs(t, "it has one name")
	p := written(t, answering("ok"))
	scenario.Must(t, os.Symlink(scenario.Binary(t), p.Path("nginx")))
	wantExit(t, exec.Command(p.Path("nginx"), "-V"), 0, "nginx version: nginx/1.31.1", "as warmline/")
	scenario.Run(t, p.Addr(), exec.Command(p.Path("nginx"), p.Command().Args[1:]...))
	p.Get("/").WantHeader("Server", "nginx/1.31.1")
}

// unprivileged returns the program with arguments, as a user without rights or a home.
func unprivileged(t *testing.T, args ...string) *exec.Cmd {
	t.Parallel()
	scenario.Differs(t, "it has no such command")
	cmd := exec.Command(scenario.Binary(t), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"GOCOVERDIR=" + os.Getenv("GOCOVERDIR")} // only .ci/coverage sets it
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return cmd
}

func TestTheDemoBalancesOverReusedConnections(t *testing.T) {
	addr := scenario.FreeAddr(t)
	demo := scenario.Run(t, addr, unprivileged(t, "demo", "--listen", addr))
	curl := scenario.Need(t, "curl")
	for i := range 6 {
		wantExit(t, exec.Command(curl, "-sS", "--noproxy", "*", "http://"+addr), 0,
			fmt.Sprintf("backend %c: request %d on connection 1\n", 'A'+i%2, i/2+1))
	}
	demo.Signal(syscall.SIGINT)
	if demo.Wait() != 0 || strings.Count(demo.Output(), `"GET / HTTP/1.1" 200`) != 6 {
		t.Fatalf("the terminal shows:\n%s", demo.Output())
	}
}

func TestProxyNeedsNoFile(t *testing.T) {
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["Upgrade"])
	})
	addr := scenario.FreeAddr(t)
	proxy := scenario.Run(t, addr, unprivileged(t, "proxy", backend.Addr, "--listen", addr))
	c := scenario.Dial(t, addr)
	c.Get("/", "Host: site:1").Want(200, "site:1 [127.0.0.1] [http] []\n")
	c.Get("/", "Upgrade: websocket").Want(200, "localhost [127.0.0.1] [http] [websocket]\n")
	backend.WantConnections(1)
	proxy.Signal(syscall.SIGINT)
	proxy.Wait()

	config := wantExit(t, exec.Command(scenario.Binary(t), "proxy", "3000", "--print-config"), 0, "listen 127.0.0.1:8080;", "server 127.0.0.1:3000;")
	p := scenario.Config[struct{}]{Files: map[string]string{"printed.conf": config}}.Write(t)
	wantExit(t, p.Command("-t", "-c", "printed.conf"), 0)
	wantExit(t, exec.Command(scenario.Binary(t), "proxy", "a;b"), 2, `"a;b" is not an address`)
}

func TestTheNoticesCoverEveryModuleInTheBinary(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it is packaged by others")
	info, err := buildinfo.ReadFile(scenario.Binary(t))
	scenario.Must(t, err)
	want := []string{"The Go Authors", "uplot: LICENSE"}
	for _, module := range info.Deps {
		want = append(want, "\n"+module.Path+" "+module.Version+": ")
	}
	wantExit(t, exec.Command("../../packaging/notices"), 0, want...)
}
