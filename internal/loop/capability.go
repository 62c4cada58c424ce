package loop

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// KeepingRawSockets runs dropRoot, and leaves the process with CAP_NET_RAW
// alone, which [DialOptions.Transparent] needs.
func KeepingRawSockets(dropRoot func() error) error {
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1, 0); errno != 0 {
		return errno
	}
	if err := dropRoot(); err != nil {
		return err
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: 1 << unix.CAP_NET_RAW, Permitted: 1 << unix.CAP_NET_RAW}}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0)
	return failure(errno)
}
