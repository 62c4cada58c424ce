package status

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"warmline/internal/status"
	"warmline/test/scenario"
)

// withFewPorts moves the test's goroutine, and what it starts, to a network namespace with 40 local ports.
func withFewPorts(t *testing.T) {
	ip := scenario.Need(t, "ip")
	scenario.Binary(t)
	runtime.LockOSThread() // never unlocked, so that the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		scenario.Unavailable(t, "cannot make a network namespace: %v", err)
	}
	scenario.Must(t, exec.Command(ip, "link", "set", "lo", "up").Run())
	scenario.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40039"), 0))
	scenario.Must(t, os.WriteFile("/proc/sys/net/ipv4/tcp_tw_reuse", []byte("0"), 0))
}

func TestPortsRunOut(t *testing.T) {
	begin(t)
	withFewPorts(t)
	backend := scenario.Listen(t, "", always(scenario.Answer(200, "ok"), true))
	p := scenario.Config[*scenario.Backend]{Data: backend, HTTP: `
		upstream app { server {{.Addr}}; keepalive 0; }
		proxy_connect_timeout 300ms;` + site}.Write(t)
	p.Launch()
	c := p.Dial() // the test has no more ports than the proxy
	reportOn := func() (r status.Report) {
		decode(t, c.Get("/status?format=json"), &r)
		return r
	}
	for range 32 {
		c.Get("/").WantStatus(200)
	}
	scenario.Eventually(t, "TIME_WAIT to show", func() bool {
		ports := reportOn().Upstreams[0].Servers[0].Ports
		return ports != nil && *ports == status.Ports{TimeWait: 32, Free: 8, Range: 40}
	})
	if v := find(reportOn(), status.PortsLow); v == nil || v.Severity != status.Warning {
		t.Fatalf("before the ports are gone, the verdict is %v", v)
	}
	for range 9 {
		c.Get("/")
	}
	if r := reportOn(); find(r, status.PortsLow).Severity != status.Critical || find(r, status.ServerFailing) != nil {
		t.Fatal(r.Text(false))
	}
}
