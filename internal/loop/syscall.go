package loop

import (
	"encoding/binary"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

// The calls here are on descriptors that never block, so they bypass Go's
// scheduler. None of them allocates.

func failure(errno syscall.Errno) error {
	switch errno {
	case 0:
		return nil
	case unix.EAGAIN:
		return ErrAgain
	}
	return errno
}

func counted(n, _ uintptr, errno syscall.Errno) (int, error) {
	if errno != 0 {
		return 0, failure(errno)
	}
	return int(n), nil
}

// systemCall is syscall.RawSyscall6 for the calls that every request makes, and returns the errno negated. It spares
// a loop that has slept from fetching the two pages of code that the standard library's way takes.
//
//go:noescape
func systemCall(number, fd int, memory unsafe.Pointer, length, argument int) int

func countOrFailure(result int) (int, error) {
	if result < 0 {
		return 0, failure(syscall.Errno(-result))
	}
	return result, nil
}

func epollAdd(epollFD, fd int, events uint32, serial int32) error {
	return unix.EpollCtl(epollFD, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd), Pad: serial})
}

func epollDelete(epollFD, fd int) error { return unix.EpollCtl(epollFD, unix.EPOLL_CTL_DEL, fd, nil) }

// epollWait keeps the caller's processor, however long it waits. See wait.go.
func epollWait(epollFD int, events *[batchSize]unix.EpollEvent, timeout int) (count int, interrupted bool) {
	count = systemCall(unix.SYS_EPOLL_PWAIT, epollFD, unsafe.Pointer(events), batchSize, timeout)
	return max(count, 0), count < 0
}

// setTimer cannot fail: its arguments are valid by construction.
func setTimer(timerFD int, spec *unix.ItimerSpec) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(timerFD), 0, uintptr(unsafe.Pointer(spec)), 0, 0, 0)
}

// raiseEvent wakes whoever waits for an eventfd. It fails only after 2^64 calls.
func raiseEvent(eventFD int) {
	one := uint64(1)
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, uintptr(eventFD), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func shutdown(fd int32, how int) error {
	_, _, errno := syscall.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), uintptr(how), 0)
	return failure(errno)
}

func recv(fd int32, p []byte, flags int) (int, error) {
	return countOrFailure(systemCall(unix.SYS_RECVFROM, int(fd), unsafe.Pointer(unsafe.SliceData(p)), len(p), flags))
}

func send(fd int32, p []byte, flags int) (int, error) {
	return countOrFailure(systemCall(unix.SYS_SENDTO, int(fd), unsafe.Pointer(unsafe.SliceData(p)), len(p), flags|unix.MSG_NOSIGNAL))
}

func sendBoth(fd int32, a, b []byte, flags int) (int, error) {
	parts := [2]unix.Iovec{{Base: &a[0], Len: uint64(len(a))}, {Base: &b[0], Len: uint64(len(b))}}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return counted(syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(fd),
		uintptr(unsafe.Pointer(&message)), uintptr(flags|unix.MSG_NOSIGNAL)))
}

func splice(from, to, n, flags int) (int, error) {
	return counted(syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0,
		uintptr(n), uintptr(flags|unix.SPLICE_F_NONBLOCK|unix.SPLICE_F_MOVE)))
}

func closeFD(fd int) { _, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func setOption(fd int32, level, name, value int) error {
	v := int32(value)
	_, _, errno := syscall.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name),
		uintptr(unsafe.Pointer(&v)), unsafe.Sizeof(v), 0)
	return failure(errno)
}

// A sockaddr is the kernel's form of any address.
type sockaddr struct {
	bytes  [unix.SizeofSockaddrAny]byte
	length uint32
}

func encodeAddr(a netaddr.Addr) (s sockaddr) {
	family := a.Family()
	binary.NativeEndian.PutUint16(s.bytes[:], uint16(family))
	if family == unix.AF_UNIX {
		copy(s.bytes[2:unix.SizeofSockaddrUnix-1], a.Path)
		s.length = unix.SizeofSockaddrUnix
		return s
	}
	binary.BigEndian.PutUint16(s.bytes[2:], a.IP.Port())
	if family == unix.AF_INET {
		*(*[4]byte)(s.bytes[4:]), s.length = a.IP.Addr().As4(), unix.SizeofSockaddrInet4
	} else {
		*(*[16]byte)(s.bytes[8:]), s.length = a.IP.Addr().As16(), unix.SizeofSockaddrInet6
	}
	return s
}

// decode leaves out the path of a Unix socket: clients have none, and listeners know theirs.
func (s *sockaddr) decode() netaddr.Addr {
	port := binary.BigEndian.Uint16(s.bytes[2:])
	switch binary.NativeEndian.Uint16(s.bytes[:]) {
	case unix.AF_INET:
		return netaddr.Addr{IP: netip.AddrPortFrom(netip.AddrFrom4([4]byte(s.bytes[4:])), port)}
	case unix.AF_INET6:
		return netaddr.Addr{IP: netip.AddrPortFrom(netip.AddrFrom16([16]byte(s.bytes[8:])), port)}
	}
	return netaddr.Addr{}
}

// withAddr makes a call that takes an address: bind or connect.
func withAddr(call uintptr, fd int32, a netaddr.Addr) error {
	s := encodeAddr(a)
	_, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&s.bytes)), uintptr(s.length))
	return failure(errno)
}

// forAddr makes a call that returns an address: accept4 or getsockname.
func forAddr(call uintptr, fd int32, flags int) (int, netaddr.Addr, error) {
	s := sockaddr{length: unix.SizeofSockaddrAny}
	n, err := counted(syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&s.bytes)),
		uintptr(unsafe.Pointer(&s.length)), uintptr(flags), 0, 0))
	return n, s.decode(), err
}
