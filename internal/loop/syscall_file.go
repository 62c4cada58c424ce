package loop

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here are made on loops, for files whose disk they do not need. So they are
// raw, like those on sockets, with the one exception of a read that may find nothing
// in memory. None of them allocates.

// openCached opens a path, which ends in NUL, only if the kernel can find it without the disk.
func openCached(path []byte, flags int, resolve uint64) (int, error) {
	const resolveCached = 0x20
	how := unix.OpenHow{Flags: uint64(flags), Resolve: resolve | resolveCached}
	cwd := unix.AT_FDCWD
	return counted(syscall.RawSyscall6(unix.SYS_OPENAT2, uintptr(cwd), uintptr(unsafe.Pointer(&path[0])),
		uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, 0))
}

// statCached describes an open file as the kernel remembers it.
func statCached(fd int, stat *unix.Statx_t) error {
	var emptyPath byte
	_, _, errno := syscall.RawSyscall6(unix.SYS_STATX, uintptr(fd), uintptr(unsafe.Pointer(&emptyPath)),
		unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, uintptr(unsafe.Pointer(stat)), 0)
	return failure(errno)
}

// readRaw reads what is in the page cache, or was lately. With unix.RWF_NOWAIT it returns ErrAgain if that is gone.
func readRaw(fd int, p []byte, offset int64, flags uintptr) (int, error) {
	part := unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	return counted(syscall.RawSyscall6(unix.SYS_PREADV2, uintptr(fd), uintptr(unsafe.Pointer(&part)), 1, uintptr(offset), 0, flags))
}

// readIfCached tells Go's scheduler, so that the collector does not wait while the kernel starts to read ahead.
func readIfCached(fd int, p []byte, offset int64) (int, error) {
	part := unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	return counted(syscall.Syscall6(unix.SYS_PREADV2, uintptr(fd), uintptr(unsafe.Pointer(&part)), 1,
		uintptr(offset), 0, unix.RWF_NOWAIT))
}

// hasUrgentEvent is poll for POLLPRI, without waiting.
func hasUrgentEvent(fd int) bool {
	watched := unix.PollFd{Fd: int32(fd), Events: unix.POLLPRI}
	var noWait unix.Timespec
	n, _ := counted(syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0))
	return n > 0
}

func sendfile(socket int32, file int, offset int64, n int) (int, error) {
	return counted(syscall.RawSyscall6(unix.SYS_SENDFILE, uintptr(socket), uintptr(file),
		uintptr(unsafe.Pointer(&offset)), uintptr(n), 0, 0))
}
