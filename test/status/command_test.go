package status

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"warmline/internal/status"
	"warmline/internal/status/control"
	"warmline/test/scenario"
)

const plainSite = `server { listen {{listen}}; location / { proxy_pass http://app; } }`

func wantOutput(t *testing.T, p *scenario.Proxy, wantExit int, want string, args ...string) {
	t.Helper()
	if out, exit := command(t, p, args...); exit != wantExit || !strings.Contains(out, want) {
		t.Fatalf("%v exits %d and prints:\n%s\nwant %d and %q", args, exit, out, wantExit, want)
	}
}

func TestStatusCommandNeedsNoConfiguration(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, answerOK)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+plainSite, backend)
	get(p, "/", 50)
	wantOutput(t, p, 0, "98% of 50 requests", "status")
	wantOutput(t, p, 0, `"reused": 49`, "status", "--json")

	p.WriteFile("nginx.conf", p.File("nginx.conf")+"half an edit {")
	wantOutput(t, p, 0, "All is well.", "status")

	if info, err := os.Stat(p.Path("nginx.pid.sock")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the socket is %v, %v", info, err)
	}
	p.Stop()
	wantOutput(t, p, 1, "No such file or directory); is warmline running", "status")
}

func TestCommandsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	begin(t)
	const limit, callers = 32, 200
	p := scenario.Start(t, `server { listen {{listen}}; return 204; }`, scenario.None)
	wantOutput(t, p, 0, "", "status")
	descriptors := func() int {
		entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Worker()))
		scenario.Must(t, err)
		return len(entries)
	}
	before := descriptors()
	var clients []*scenario.Client
	for range callers {
		clients = append(clients, scenario.Dial(t, "unix:"+p.Path("nginx.pid.sock")))
	}
	for i, c := range clients {
		var answer control.Answer
		scenario.Must(t, json.NewDecoder(c.Send(`{"action": "supervision"}`).Reader).Decode(&answer))
		if answer.Supervision == nil {
			t.Fatalf("caller %d got %+v", i, answer)
		}
		// Taking a connection needs a few more for a moment.
		if held := descriptors() - before; held > limit+8 {
			t.Fatalf("the worker holds %d more descriptors", held)
		}
	}
}

func TestOnlyTheOwnerMayUseTheSocket(t *testing.T) {
	begin(t)
	if os.Geteuid() != 0 {
		scenario.Unavailable(t, "only root can be another user")
	}
	p := scenario.Start(t, `server { listen {{listen}}; }`, scenario.None)
	cmd := subcommand(t, p, "status")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "Permission denied); run this as the user") {
		t.Fatalf("got %v: %s", err, out)
	}
}

func TestSocketFollowsThePidFileAndOutlivesAWorker(t *testing.T) {
	begin(t)
	p := scenario.Config[struct{}]{HTTP: `server { listen {{listen}}; }`, Alerts: true}.Start(t)
	deep := strings.Repeat("long-folder-name/", 10)
	p.WriteFile(deep+"keep", "")
	p.WriteFile("nginx.conf", strings.Replace(p.File("nginx.conf"), "pid nginx.pid", "pid "+deep+"nginx.pid", 1))
	p.Signal(syscall.SIGHUP)
	p.WaitFor("error.log", "the new configuration is in use")
	wantOutput(t, p, 0, "1 reload,", "status")
	if _, err := os.Stat(p.Path("nginx.pid.sock")); err == nil {
		t.Error("the old socket is still there")
	}
	scenario.Must(t, syscall.Kill(p.Worker(), syscall.SIGKILL))
	wantOutput(t, p, 0, "0 reloads,", "status")
}

func TestWatchPrintsReportAfterReport(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }`+plainSite, scenario.Serve(t, answerOK))
	cmd := subcommand(t, p, "status", "--watch", "--json")
	out, err := cmd.StdoutPipe()
	scenario.Must(t, err)
	scenario.Must(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	reports := json.NewDecoder(bufio.NewReader(out))
	var r status.Report
	scenario.Must(t, reports.Decode(&r))
	get(p, "/", 3)
	scenario.Eventually(t, "the requests to show", func() bool {
		scenario.Must(t, reports.Decode(&r))
		return r.Upstreams[0].Requests == 3
	})
}

func TestDrainLetsRequestsFinishAndSurvivesAReload(t *testing.T) {
	begin(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	leaving := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-release
		}
		_, _ = w.Write([]byte("leaving"))
	})
	staying := scenario.Serve(t, answerOK)
	const config = `upstream app { server {{index . 0}}; server {{index . 1}} backup; }` + plainSite
	p := scenario.Start(t, config, []string{leaving.Addr, staying.Addr})
	slow := p.Dial().Send(scenario.Request("GET", "/slow", ""))
	<-arrived
	p.Get("/").Want(200, "leaving")

	wantOutput(t, p, 0, "gets no new requests, and still has 1.", "drain", "app", leaving.Addr)
	p.Get("/").Want(200, "ok")
	scenario.Eventually(t, "the idle connection to close", func() bool { return leaving.Open() == 1 })
	waiting := subcommand(t, p, "drain", "--wait", "app", leaving.Addr)
	out, err := waiting.StdoutPipe()
	scenario.Must(t, err)
	scenario.Must(t, waiting.Start())
	lines := bufio.NewScanner(out)
	lines.Scan()
	close(release)
	lines.Scan()
	if !strings.HasSuffix(lines.Text(), "is drained.") || waiting.Wait() != nil {
		t.Fatalf("drain --wait ends with %q", lines.Text())
	}
	slow.Receive("GET").Want(200, "leaving")
	scenario.Eventually(t, "the last connection to close", func() bool { return leaving.Open() == 0 })

	p.Reload(config)
	p.Get("/").Want(200, "ok")
	wantOutput(t, p, 0, "drained", "status")
	wantOutput(t, p, 0, "has no server left", "drain", "app", staying.Addr)
	wantOutput(t, p, 3, `CRITICAL  No server of "app" can take requests.`, "status")
	wantOutput(t, p, 0, "no longer drained", "drain", "app", leaving.Addr, "--undo")
	p.Get("/").Want(200, "leaving")
	p.Get("/").Want(200, "leaving")
	leaving.WantConnections(3)

	wantOutput(t, p, 1, `there is no upstream "ap"; there are: app`, "drain", "ap", leaving.Addr)
	wantOutput(t, p, 1, `has no server "x:1"; it has: `+leaving.Addr, "drain", "app", "x:1")
	wantOutput(t, p, 1, `no upstream has a server "app"`, "drain", "app")
	wantOutput(t, p, 2, "takes a server, or an upstream and a server", "drain")
}

func TestDrainCoversAMachineAndGivesUpWaiting(t *testing.T) {
	begin(t)
	arrived := make(chan struct{})
	onMachine := func(handler http.HandlerFunc) string {
		return scenario.ServeAt(t, strings.Replace(scenario.FreeAddr(t), "127.0.0.1", "127.0.0.2", 1), &http.Server{Handler: handler}).Addr
	}
	stuck := onMachine(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	p := scenario.Start(t, `upstream app { server {{index . 0}}; server {{index . 2}} backup; }
		upstream api { server {{index . 1}}; server {{index . 2}} backup; }
		server { listen {{listen}}; location / { proxy_pass http://app; } location /api { proxy_pass http://api; } }`,
		[]string{stuck, onMachine(http.NotFound), scenario.Serve(t, answerOK).Addr})
	c := p.Dial().Send(scenario.Request("GET", "/", ""))
	<-arrived
	wantOutput(t, p, 1, "gave up after 1ms, with 1 still running", "drain", "127.0.0.2", "--wait", "--timeout", "1ms")
	p.Get("/").Want(200, "ok")
	p.Get("/api").Want(200, "ok")
	c.Close()
	wantOutput(t, p, 0, `of "app", "api" is drained.`, "drain", "127.0.0.2", "--wait")
	wantOutput(t, p, 0, "no longer drained", "drain", "api", "127.0.0.2", "--undo")
	p.Get("/api").WantStatus(404)
	p.Get("/").Want(200, "ok")
}
