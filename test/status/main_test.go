// Package status tests warmline_status, the verdicts, and the status and drain commands.
package status

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"warmline/internal/status"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func begin(t *testing.T) {
	t.Helper()
	scenario.Differs(t, "nginx has no such status")
	t.Parallel()
}

// site is a server that passes requests to the upstream "app", and shows its status.
const site = `
server {
	listen {{listen}};
	location / { proxy_pass http://app; }
	location = /status { warmline_status; }
}`

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func report(t *testing.T, p *scenario.Proxy) (r status.Report) {
	t.Helper()
	decode(t, p.Get("/status?format=json"), &r)
	return r
}

func decode(t *testing.T, response *scenario.Response, r *status.Report) {
	t.Helper()
	scenario.Must(t, json.Unmarshal([]byte(response.WantStatus(200).Body), r))
}

// command runs a subcommand against the proxy, and returns its output and exit status.
func command(t *testing.T, p *scenario.Proxy, args ...string) (string, int) {
	t.Helper()
	cmd := subcommand(t, p, args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func subcommand(t *testing.T, p *scenario.Proxy, args ...string) *exec.Cmd {
	return exec.Command(scenario.Binary(t), append(args, "-p", p.Dir, "-c", "nginx.conf")...)
}

// get makes n requests, one after another.
func get(p *scenario.Proxy, target string, n int) {
	c := p.Dial()
	defer c.Close()
	for range n {
		c.Get(target).WantStatus(200)
	}
}

// burst makes n requests at once.
func burst(t *testing.T, p *scenario.Proxy, n int) {
	var clients sync.WaitGroup
	for range n {
		c := p.Dial()
		clients.Go(func() {
			defer c.Close()
			if r := c.Get("/"); r.Status != 200 {
				t.Errorf("got status %d, error %v", r.Status, r.Err)
			}
		})
	}
	clients.Wait()
}

// inBatches answers only once n requests wait, so that a burst needs n connections.
func inBatches(n int) http.HandlerFunc {
	var mu sync.Mutex
	waiting, full := 0, make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		mine := full
		waiting++
		if waiting == n {
			close(full)
			waiting = 0
			full = make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-mine:
			answerOK(w, r)
		case <-r.Context().Done():
		}
	}
}

func find(r status.Report, kind status.Kind) *status.Verdict {
	if i := slices.IndexFunc(r.Verdicts, func(v status.Verdict) bool { return v.Kind == kind }); i >= 0 {
		return &r.Verdicts[i]
	}
	return nil
}
