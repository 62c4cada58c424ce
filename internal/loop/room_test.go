package loop

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestUnboundKeepsConfiguredBufferSizes(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer closeFD(fd)
	c := Conn{fd: int32(fd)}
	for _, option := range []int{unix.SO_SNDBUF, unix.SO_RCVBUF} {
		err = setOption(c.fd, unix.SOL_SOCKET, option, 32<<10)
		if err != nil {
			t.Fatal(err)
		}
	}
	want, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK)
	if err != nil {
		t.Skipf("the kernel has no SO_BUF_LOCK: %v", err)
	}
	c.BoundReceiveBuffer()
	c.UnboundReceiveBuffer()
	if got, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK); got != want {
		t.Errorf("the locks are %d, want %d", got, want)
	}
}
