package lifecycle_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func needRoot(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		scenario.Unavailable(t, "it needs root")
	}
}

func TestTransparentProxyingKeepsOneCapability(t *testing.T) {
	needRoot(t)
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, strings.Split(r.RemoteAddr, ":")[0]) })
	p := scenario.Start(t, `server { listen {{listen}}; location / { proxy_bind 127.0.0.2 transparent; proxy_pass http://{{.Addr}}; } }`, backend)
	p.Get("/").Want(200, "127.0.0.2")
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Worker()))
	if len(threads) == 0 {
		t.Fatal("the worker has no threads")
	}
	for _, path := range threads {
		status, _ := os.ReadFile(path)
		if text := string(status); strings.Contains(text, "Uid:\t0\t") || !strings.Contains(text, "CapPrm:\t0000000000002000\nCapEff:\t0000000000002000") {
			t.Fatalf("a thread has other rights than CAP_NET_RAW:\n%s", text)
		}
	}
}

func TestTheCollectorKnowsTheContainersLimit(t *testing.T) {
	needRoot(t)
	scenario.Differs(t, "it has no collector")
	p := scenario.Config[struct{}]{HTTP: `server { listen {{listen}}; location / { warmline_status; } }`}.Write(t)
	// In a mount namespace of its own, files of both versions stand in for this process's cgroups.
	const script = `mount -t tmpfs none /sys/fs/cgroup
		for root in "" memory unified; do for group in "" $(cut -d: -f3 /proc/self/cgroup); do
			mkdir -p /sys/fs/cgroup/$root/$group; cd /sys/fs/cgroup/$root/$group
			echo 400000000 | tee memory.max > memory.limit_in_bytes; echo hierarchical_memory_limit 400000000 > memory.stat
		done; done
		exec "$@"`
	scenario.Run(t, p.Addr(), exec.Command(scenario.Need(t, "unshare"), append([]string{"--mount", "sh", "-ec", script, "-"}, p.Command().Args...)...))
	if metrics := p.Get("/").Body; !strings.Contains(metrics, "\nwarmline_memory_limit_bytes 300000000\n") {
		t.Fatal(metrics)
	}
}
