package lifecycle_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// serverState describes what a reload could change: the files, the listener and the worker's limits.
func serverState(t *testing.T, p *scenario.Proxy) map[string]string {
	t.Helper()
	found := map[string]string{"pid": p.File("nginx.pid")}
	scenario.Must(t, filepath.Walk(p.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			found[path] = fmt.Sprint(info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		}
		return err
	}))
	found["listener"] = wantExit(t, exec.Command(scenario.Need(t, "ss"), "-Hltnm", "src", p.Addr()), 0, "LISTEN")
	limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", p.Worker()))
	scenario.Must(t, err)
	found["limits"] = string(limits)
	return found
}

func TestARefusedReloadLeavesNoTraceAndSaysWhy(t *testing.T) {
	scenario.Differs(t, "it leaves logs and folders behind, and -s reload does not wait")
	const changed = `server {
		listen {{listen}} backlog=7 rcvbuf=9k; listen unix:{{dir}}/new.sock;
		access_log new.log; proxy_temp_path new_temp; location / { proxy_pass http://{{.Addr}}; } %s
	}`
	for name, c := range map[string]struct{ main, server, reason string }{
		"by the supervisor": {"", "listen {{.Addr}};", "Address already in use"},
		"by a new worker":   {"working_directory /absent;", "", `chdir() "/absent" failed`},
		"for an option":     {"", "listen {{listen `kept`}} so_keepalive=::9999;", "Invalid argument"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := scenario.Start(t, "access_log off; server { listen {{listen}} backlog=300; listen {{listen `kept`}}; return 200 old; }", scenario.Origin(t))
			before := serverState(t, p)
			p.Rewrite(fmt.Sprintf(changed, c.server))
			p.WriteFile("nginx.conf", "user root; worker_rlimit_nofile 99; "+c.main+p.File("nginx.conf"))
			wantExit(t, p.Command("-s", "reload"), 1, c.reason, "the old configuration stays in use")
			if after := serverState(t, p); !maps.Equal(before, after) {
				t.Errorf("before:\n%v\nafter:\n%v", before, after)
			}
			p.Get("/").Want(200, "old")

			p.Rewrite("server { listen {{listen}} backlog=7; return 200 new; }")
			wantExit(t, p.Command("-s", "reload"), 0)
			p.Get("/").Want(200, "new")
			if listener := serverState(t, p)["listener"]; strings.Fields(listener)[2] != "7" {
				t.Errorf("the backlog has not changed: %s", listener)
			}
		})
	}
}

func TestReloadsAndCommandsWorkWhileClientsHoldAllDescriptors(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it has no status, and -s reload does not wait")
	p := scenario.Config[struct{}]{Main: "worker_rlimit_nofile 40;", HTTP: "access_log a.log;" + answering("old"), Alerts: true}.Start(t)
	var clients []*scenario.Client
	for range 60 {
		clients = append(clients, p.Dial().Send("GET / HTTP/1.1\r\n"))
	}
	p.WaitFor("error.log", "Too many open files|not enough")
	for range 3 {
		p.Rewrite("access_log a.log;" + answering("new"))
		wantExit(t, p.Command("-s", "reload"), 0)
	}
	out, _ := exec.Command(scenario.Binary(t), "status", "-p", p.Dir, "-c", "nginx.conf").CombinedOutput()
	if !strings.Contains(string(out), "3 reloads") {
		t.Errorf("status says:\n%s", out)
	}
	for _, c := range clients {
		c.Close()
	}
	p.Get("/").Want(200, "new")
}
