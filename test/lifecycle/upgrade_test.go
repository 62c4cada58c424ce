package lifecycle_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// An installation is a daemon whose binary can be replaced.
type installation struct {
	*scenario.Proxy
	t    *testing.T
	pid  int
	load *scenario.Load
	runs atomic.Int64
}

func install(t *testing.T, binary string) *installation {
	t.Parallel()
	scenario.Differs(t, "it closes idle clients at once")
	in := &installation{t: t}
	backend := scenario.Serve(t, func(http.ResponseWriter, *http.Request) { in.runs.Add(1) })
	in.Proxy = scenario.Config[*scenario.Backend]{Main: "worker_processes 2; user root;", Data: backend, HTTP: `
		server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; } }
		server { listen unix:{{dir}}/s; return 200 $server_protocol; }`}.Write(t)
	t.Cleanup(func() {
		if log := in.File("error.log"); t.Failed() || strings.Contains(log, "DATA RACE") {
			t.Error(log[max(0, len(log)-6000):])
		}
	})
	in.WriteFile("nginx.conf", strings.Replace(in.File("nginx.conf"), "daemon off;", "", 1))
	in.replaceBinary(binary)
	wantExit(t, exec.Command(in.Path("server"), in.Command().Args[1:]...), 0)
	in.pid = adopt(t, in.Proxy, "nginx.pid")
	return in
}

func (in *installation) replaceBinary(with string) {
	scenario.Must(in.t, os.RemoveAll(in.Path("server")))
	scenario.Must(in.t, os.Symlink(with, in.Path("server")))
}

func (in *installation) startPosting() {
	in.load = scenario.StartLoad(in.t, in.Addr(), 8, func(c *scenario.Client) *scenario.Response { return c.Post("/", "order") })
	in.load.Advance(50)
}

func (in *installation) stopPosting() {
	in.t.Helper()
	in.load.Advance(50)
	in.load.Stop()
	if in.runs.Load() != in.load.Done.Load() {
		in.t.Fatalf("%d POSTs ran %d times", in.load.Done.Load(), in.runs.Load())
	}
	scenario.Dial(in.t, "unix:"+in.Path("s")).Get("/").Want(200, "HTTP/1.1")
}

func (in *installation) upgrade(status int, texts ...string) {
	in.t.Helper()
	wantExit(in.t, exec.Command(scenario.Binary(in.t), "upgrade", "-p", in.Dir, "-c", "nginx.conf"), status, texts...)
	old := in.pid
	in.pid = adopt(in.t, in.Proxy, "nginx.pid")
	if (in.pid == old) != (status != 0) {
		in.t.Fatalf("the pid went from %d to %d", old, in.pid)
	}
}

func TestUpgradesAndARollbackFailNoRequest(t *testing.T) {
	in := install(t, scenario.Binary(t))
	in.startPosting()
	for range 10 {
		in.upgrade(0, "now serves")
		in.load.Advance(50)
	}

	serving := in.Worker()
	scenario.Must(t, syscall.Kill(in.pid, syscall.SIGUSR2))
	in.WaitFor("nginx.pid.oldbin", fmt.Sprintf("^%d\n", in.pid))
	successor := adopt(t, in.Proxy, "nginx.pid")
	scenario.Must(t, syscall.Kill(in.pid, syscall.SIGWINCH))
	in.WaitFor("error.log", fmt.Sprintf("worker process %d exited with code 0", serving))
	in.load.Advance(50)

	scenario.Must(t, syscall.Kill(in.pid, syscall.SIGHUP))
	in.WaitFor("error.log", "resuming\n(.*\n)*.*start worker process")
	scenario.Must(t, syscall.Kill(successor, syscall.SIGQUIT))
	in.WaitFor("nginx.pid", fmt.Sprintf("^%d\n", in.pid))
	in.stopPosting()
	wantExit(t, exec.Command(scenario.Binary(t), "status", "-p", in.Dir, "-c", "nginx.conf"), 0)
}

func TestAFailedUpgradeChangesNothing(t *testing.T) {
	in := install(t, scenario.Binary(t))
	in.startPosting()
	in.replaceBinary(scenario.Need(t, "false"))
	in.upgrade(1, "did not start")
	in.replaceBinary(scenario.Binary(t))
	in.upgrade(0)
	in.stopPosting()
}

func TestTakingOverFromARunningNginx(t *testing.T) {
	in := install(t, scenario.Reference(t))
	in.replaceBinary(scenario.Binary(t))
	in.upgrade(0)
	scenario.Eventually(t, "warmline to answer", func() bool {
		return strings.HasPrefix(in.Get("/").WantStatus(200).Header.Get("Server"), "warmline")
	})
	in.replaceBinary(scenario.Reference(t))
	in.upgrade(0)
	scenario.Eventually(t, "nginx to answer", func() bool {
		return strings.HasPrefix(in.Get("/").WantStatus(200).Header.Get("Server"), "nginx")
	})
}

func TestSystemdHearsOfReadinessReloadsAndTheStop(t *testing.T) {
	scenario.Differs(t, "it tells systemd nothing")
	p := written(t, answering("ok"))
	systemd, err := net.ListenPacket("unixgram", p.Path("notify"))
	scenario.Must(t, err)
	defer systemd.Close()
	hear := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		if n, _, err := systemd.ReadFrom(message); !strings.HasPrefix(string(message[:n]), want) {
			t.Fatalf("heard %q, %v; want %q", message[:n], err, want)
		}
	}
	cmd := p.Command()
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+p.Path("notify"))
	process := scenario.Launch(t, cmd)
	ready := fmt.Sprintf("MAINPID=%d\nREADY=1", cmd.Process.Pid)
	hear(ready)
	p.Get("/").Want(200, "ok")
	process.Signal(syscall.SIGHUP)
	hear("RELOADING=1")
	hear(ready)
	process.Signal(syscall.SIGQUIT)
	hear("STOPPING=1")
}

func TestChangedFilesAreReloaded(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it has no such directive")
	p := scenario.Config[struct{}]{Main: "warmline_watch 20ms;", HTTP: "server { listen {{listen}}; include parts/*; return 200 none; }"}.Start(t)
	p.WriteFile("parts/a", "return 200 first;")
	waitForAnswer(t, p, "first")
	p.WriteFile("parts/a", "include later;")
	p.WaitFor("error.log", "the old configuration stays in use")
	p.WriteFile("later", "return 200 second;")
	waitForAnswer(t, p, "second")
}
