package loop

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here are made on loops, for files whose disk they should not need. The kernel does
// not quite promise that: it may have to note an access time, or to map blocks for reading ahead.
// So, unlike those on sockets, they tell Go's scheduler, and the collector never waits for one.
// None of them allocates.

// openCached opens a path, which ends in NUL, only if the kernel can find it without the disk.
func openCached(path []byte, flags int, resolve uint64) (int, error) {
	const resolveCached = 0x20
	how := unix.OpenHow{Flags: uint64(flags), Resolve: resolve | resolveCached}
	cwd := unix.AT_FDCWD
	return counted(syscall.Syscall6(unix.SYS_OPENAT2, uintptr(cwd), uintptr(unsafe.Pointer(&path[0])),
		uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, 0))
}

// statCached describes an open file as the kernel remembers it.
func statCached(fd int, stat *unix.Statx_t) error {
	var emptyPath byte
	_, _, errno := syscall.Syscall6(unix.SYS_STATX, uintptr(fd), uintptr(unsafe.Pointer(&emptyPath)),
		unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, uintptr(unsafe.Pointer(stat)), 0)
	return failure(errno)
}

// readCached reads from a file only what is in the page cache.
func readCached(fd int, p []byte, offset int64) (int, error) {
	part := unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	return counted(syscall.Syscall6(unix.SYS_PREADV2, uintptr(fd), uintptr(unsafe.Pointer(&part)), 1,
		uintptr(offset), 0, unix.RWF_NOWAIT))
}

func sendfile(socket int32, file int, offset int64, n int) (int, error) {
	return counted(syscall.Syscall6(unix.SYS_SENDFILE, uintptr(socket), uintptr(file),
		uintptr(unsafe.Pointer(&offset)), uintptr(n), 0, 0))
}

func closeFile(fd int) { _ = unix.Close(fd) }
