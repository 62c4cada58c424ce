package process

import (
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Clients may take every descriptor below the worker's soft limit. Those between
// that and the hard limit are a reserve for reloads and commands, which must work then too.
const (
	maxReserve = 4096
	// descriptorBatch stays under the kernel's limit for one message.
	descriptorBatch = 200
)

// limitDescriptors sets the soft limit to wanted, or for 0 as high as it may, and leaves a reserve above it.
func limitDescriptors(wanted uint64) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	raised := syscall.Rlimit{Cur: wanted, Max: max(limit.Max, wanted+maxReserve)}
	if wanted > 0 && syscall.Setrlimit(unix.RLIMIT_NOFILE, &raised) == nil {
		return
	}
	limit.Cur = limit.Max - min(limit.Max/16, maxReserve)
	if wanted > 0 {
		limit.Cur = min(limit.Cur, wanted)
	}
	_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &limit) // the soft limit may always be moved
}

var reserveInUse sync.Mutex

// descriptorLimit returns the soft limit, or 0.
func descriptorLimit() int {
	reserveInUse.Lock()
	defer reserveInUse.Unlock()
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit) // a failure leaves 0
	return int(min(limit.Cur, 1<<30))
}

// growDescriptorTable has the kernel make room for many descriptors now. It would otherwise double its table
// as clients come, and in a process with threads each doubling stops the loop that asks for 10 to 20 ms.
func growDescriptorTable() {
	const most = 1 << 16 // half a megabyte
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, min(descriptorLimit(), most)-1); err == nil {
		_ = unix.Close(fd)
	}
}

// withReserve lifts the soft limit while open runs. open must not wait, or clients would take the reserve too.
func withReserve(open func()) {
	reserveInUse.Lock()
	defer reserveInUse.Unlock()
	var limit syscall.Rlimit
	if syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit.Max, Max: limit.Max})
		defer func() { _ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()
	}
	open()
}

// whenReadable waits for a socket, and calls open with the reserve, until that returns anything but EAGAIN.
func whenReadable(socket syscall.Conn, open func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Read(func(fd uintptr) bool {
		withReserve(func() { failure = open(int(fd)) })
		return failure != unix.EAGAIN
	})
	if err != nil {
		return err
	}
	return failure
}

// unixConn takes over the descriptor of a Unix socket.
func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer func() { _ = file.Close() }() // FileConn has its own copy
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	if c, ok := conn.(*net.UnixConn); ok {
		return c, nil
	}
	_ = conn.Close()
	return nil, unix.ENOTSOCK
}

// sendDescriptors sends one byte with each batch.
func sendDescriptors(conn *net.UnixConn, fds []int) error {
	for batch := range slices.Chunk(fds, descriptorBatch) {
		if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(batch...), nil); err != nil {
			return err
		}
	}
	return nil
}

// receiveDescriptors returns fewer than count if the process has no room for them.
func receiveDescriptors(conn *net.UnixConn, count int) (fds []int, err error) {
	space := make([]byte, unix.CmsgSpace(4*descriptorBatch))
	for left := count; err == nil && left > 0; left -= descriptorBatch {
		err = whenReadable(conn, func(fd int) error {
			n, used, _, _, err := unix.Recvmsg(fd, make([]byte, 1), space, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
			if err != nil {
				return err
			}
			if n == 0 {
				return unix.ECONNRESET
			}
			messages, _ := unix.ParseSocketControlMessage(space[:used])
			for i := range messages {
				batch, _ := unix.ParseUnixRights(&messages[i])
				fds = append(fds, batch...)
			}
			return nil
		})
	}
	return fds, err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
