package pool_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

func TestWithoutABlockPOSTsReuseBeforePortsRunOut(t *testing.T) {
	scenario.Differs(t, "it runs out of ports")
	t.Parallel()
	ip := scenario.Need(t, "ip")
	scenario.Binary(t)
	runtime.LockOSThread() // never unlocked, so that the thread and its network namespace end with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		scenario.Unavailable(t, "cannot make a network namespace: %v", err)
	}
	scenario.Must(t, exec.Command(ip, "link", "set", "lo", "up").Run())
	scenario.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40099"), 0))
	scenario.Must(t, os.WriteFile("/proc/sys/net/ipv4/tcp_tw_reuse", []byte("0"), 0))
	backend := numbering(t)
	p := scenario.Start(t, `server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; } }`, backend)
	c := p.Dial()
	for range 70 {
		c.Post("/", "order").WantStatus(200)
	}
	backend.WantConnections(70)
	for range 300 {
		c.Post("/", "order").WantStatus(200)
	}
	wantAtMost(t, "connections", int(backend.Accepted.Load()), 95)
	p.WaitFor("error.log", `\[warn\].*local ports for .* are running short.*upstream block`)
}
