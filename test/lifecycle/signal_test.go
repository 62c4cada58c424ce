package lifecycle_test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// A gate is a backend that holds each request until it is told to answer.
type gate struct {
	*scenario.Backend
	arrived, open chan bool
}

func newGate(t *testing.T) *gate {
	g := &gate{arrived: make(chan bool, 1), open: make(chan bool, 1)}
	g.Backend = scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		g.arrived <- true
		select {
		case <-g.open:
			fmt.Fprint(w, "held")
		case <-r.Context().Done():
		}
	})
	return g
}

// hold starts a proxy with one request in flight.
func hold(t *testing.T, main string) (*scenario.Proxy, *gate, *scenario.Client) {
	t.Parallel()
	g := newGate(t)
	p := scenario.Config[*gate]{Main: main, Data: g, HTTP: `
		server { listen {{listen}}; location / { return 200 old; } location /held { proxy_pass http://{{.Addr}}; } }`}.Start(t)
	c := p.Dial().Send(scenario.Request("GET", "/held", ""))
	<-g.arrived
	return p, g, c
}

func waitForAnswer(t *testing.T, p *scenario.Proxy, body string) {
	t.Helper()
	scenario.Eventually(t, "the answer "+body, func() bool { return p.Get("/").Body == body })
}

func waitUntilRefused(t *testing.T, addr string) {
	t.Helper()
	scenario.Eventually(t, addr+" to close", func() bool {
		conn, err := scenario.Connect(addr)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}

func TestQuitLetsRequestsFinish(t *testing.T) {
	p, g, c := hold(t, "")
	idle := p.Dial()
	idle.Get("/").WantStatus(200)
	wantExit(t, p.Command("-s", "quit"), 0)
	waitUntilRefused(t, p.Addr())
	idle.WantClosed()
	g.open <- true
	c.Receive("GET").Want(200, "held")
	c.Close()
	if p.Wait() != 0 || p.File("nginx.pid") != "" {
		t.Fatalf("status %d, pid file %q", p.Wait(), p.File("nginx.pid"))
	}
}

func TestTermDoesNotWait(t *testing.T) {
	p, _, c := hold(t, "")
	wantExit(t, p.Command("-s", "stop"), 0)
	c.WantClosed()
	if p.Wait() != 0 {
		t.Fatalf("status %d", p.Wait())
	}
}

func TestARequestFinishesOnTheOldConfiguration(t *testing.T) {
	p, g, c := hold(t, "")
	p.Reload(answering("new"))
	waitForAnswer(t, p, "new")
	g.open <- true
	c.Receive("GET").Want(200, "held")
	c.Close()
	p.WaitFor("error.log", "exited with code 0")
}

func TestShutdownTimeoutEndsWhatRunsOnTheOldConfiguration(t *testing.T) {
	p, _, c := hold(t, "worker_shutdown_timeout 50ms;")
	p.Reload(answering("new"))
	c.WantClosed()
	p.Get("/").Want(200, "new")
}

func TestABadReloadChangesNothing(t *testing.T) {
	t.Parallel()
	taken := scenario.Origin(t)
	p := scenario.Start(t, answering("old"), taken)
	p.Rewrite(answering("new") + "mistake;")
	p.Signal(syscall.SIGHUP)
	p.WaitFor("error.log", `\[emerg\].*unknown directive "mistake" in .*nginx.conf:\d`)
	wantExit(t, p.Command("-s", "reload"), 1, "mistake")
	p.Rewrite(answering("new") + "server { listen {{.Addr}}; }")
	p.Signal(syscall.SIGHUP)
	p.WaitFor("error.log", `\[emerg\].*bind\(\) to .* failed \(98`)
	p.Get("/").Want(200, "old")
}

func TestAReloadMovesListeners(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, answering("old"), scenario.None)
	p.Reload(`server { listen {{listen "other"}}; return 200 new; }`)
	scenario.Dial(t, p.AddrOf("other")).Get("/").Want(200, "new")
	waitUntilRefused(t, p.Addr())
}

func TestAChangeOfWorkerProcessesStartsANewWorker(t *testing.T) {
	p, g, c := hold(t, "worker_processes 1;")
	old := p.Worker()
	p.WriteFile("nginx.conf", strings.Replace(p.File("nginx.conf"), "worker_processes 1", "worker_processes 2", 1))
	p.Signal(syscall.SIGHUP)
	scenario.Eventually(t, "a new worker", func() bool { return p.Worker() != old })
	p.Get("/").Want(200, "old")
	g.open <- true
	c.Receive("GET").Want(200, "held")
	c.Close()
	p.WaitFor("error.log", fmt.Sprintf("worker process %d exited with code 0", old))
}

func TestAKilledWorkerIsReplaced(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{HTTP: answering("ok"), Alerts: true}.Start(t)
	worker := p.Worker()
	if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", worker)); scenario.Nginx == "" && strings.Contains(string(status), "Uid:\t0\t") {
		t.Fatal("the worker runs as root")
	}
	scenario.Must(t, syscall.Kill(worker, syscall.SIGKILL))
	p.WaitFor("error.log", fmt.Sprintf(`\[alert\].*worker process %d exited on signal 9`, worker))
	p.Get("/").Want(200, "ok")
}

func TestReopeningLosesNoLine(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Main: "worker_processes 2;", HTTP: `log_format l "<$status>"; access_log a.log l;` + answering("ok")}.Start(t)
	load := scenario.StartLoad(t, p.Addr(), 4, scenario.Getting("/"))
	load.Advance(300)
	scenario.Must(t, os.Rename(p.Path("a.log"), p.Path("a.log.1")))
	wantExit(t, p.Command("-s", "reopen"), 0)
	p.WaitFor("a.log", "<200>")
	load.Stop()
	p.Stop()
	if p.File("a.log.1")+p.File("a.log") != strings.Repeat("<200>\n", int(load.Done.Load())) {
		t.Fatalf("%d requests, but logs of %d and %d bytes", load.Done.Load(), len(p.File("a.log.1")), len(p.File("a.log")))
	}
}

// daemon starts the program in the background, and returns its process ID.
func daemon(t *testing.T, p *scenario.Proxy) int {
	t.Helper()
	p.WriteFile("nginx.conf", strings.Replace(p.File("nginx.conf"), "daemon off;", "", 1))
	wantExit(t, p.Command(), 0)
	return adopt(t, p, "nginx.pid")
}

// adopt returns the process in a pid file, which ends with the test.
func adopt(t *testing.T, p *scenario.Proxy, pidFile string) int {
	t.Helper()
	pid, _ := strconv.Atoi(p.WaitFor(pidFile, `^(\d+)\n`)[1])
	process, err := os.FindProcess(pid) // it holds the process, whoever gets its number later
	scenario.Must(t, err)
	t.Cleanup(func() { _ = process.Signal(syscall.SIGTERM) })
	return pid
}

func TestDaemon(t *testing.T) {
	p := written(t, answering("ok"))
	daemon(t, p)
	p.Get("/").Want(200, "ok")
	wantExit(t, p.Command(), 1, "Address already in use")
	wantExit(t, p.Command("-s", "stop"), 0)
	waitUntilRefused(t, p.Addr())
}
