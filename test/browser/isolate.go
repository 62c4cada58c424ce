package browser

import (
	"errors"
	"io"
	"net"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

// startIsolated starts cmd in a new network namespace, in which each of addrs leads to the same address in ours.
func startIsolated(t testing.TB, cmd *exec.Cmd, addrs []string) {
	t.Helper()
	ip := scenario.Need(t, "ip")
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that nothing else runs in the namespace
		started <- enterAndStart(t, ip, cmd, addrs)
	}()
	err := <-started
	if errors.Is(err, unix.EPERM) {
		scenario.Unavailable(t, "the browser's network namespace needs root")
	}
	scenario.Must(t, err)
}

func enterAndStart(t testing.TB, ip string, cmd *exec.Cmd, addrs []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	if err := exec.Command(ip, "link", "set", "lo", "up").Run(); err != nil {
		return err
	}
	for _, addr := range addrs {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go forward(conn, addr)
			}
		}()
		datagrams, err := net.ListenPacket("udp", addr)
		if err != nil {
			return err
		}
		scenario.RelayUDP(t, datagrams.(*net.UDPConn), addr, nil)
	}
	return cmd.Start()
}

func forward(inside net.Conn, addr string) {
	defer func() { _ = inside.Close() }()
	outside, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(outside, inside)
		_ = outside.Close()
	}()
	_, _ = io.Copy(inside, outside)
}
