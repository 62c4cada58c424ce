package loop

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

// MaxDatagram is the room that any UDP datagram fits in.
const MaxDatagram = 64 << 10

// A Route is the two ends of a datagram that came to a listening socket. It is comparable.
type Route struct {
	Remote netaddr.Addr
	// Local is valid only if the socket is on a wildcard address.
	Local netip.Addr
	// scope is the interface of a link-local client.
	scope uint32
}

// packetInfo is the control message that names a datagram's local address, with room for IPv6's.
type packetInfo struct {
	unix.Cmsghdr
	data [24]byte
}

// Offsets in the kernel's structures.
const (
	scopeOffset     = 24 // of sin6_scope_id
	localIPv4Offset = 4  // of ipi_spec_dst, which is this machine's address even for a broadcast
)

// ReceiveFrom takes one datagram from a socket that listens on bound, or returns ErrAgain.
func ReceiveFrom(fd int, bound netaddr.Addr, p []byte) (n int, route Route, err error) {
	var from sockaddr
	var info packetInfo
	part := unix.Iovec{Base: unsafe.SliceData(p), Len: uint64(len(p))}
	message := unix.Msghdr{Name: &from.bytes[0], Namelen: unix.SizeofSockaddrAny, Iov: &part, Iovlen: 1}
	if bound.IP.Addr().IsUnspecified() { // a Unix socket must have no room for descriptors that a client sends along
		message.Control = (*byte)(unsafe.Pointer(&info))
		message.Controllen = uint64(unsafe.Sizeof(info))
	}
	n, err = counted(syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT))
	if err != nil {
		return 0, route, err
	}
	route.Remote = from.decode()
	switch {
	case bound.IsUnix():
		route.Remote.Path = strings.TrimSuffix(string(from.bytes[2:max(message.Namelen, 2)]), "\x00")
	case route.Remote.IP.Addr().Is6():
		route.scope = binary.NativeEndian.Uint32(from.bytes[scopeOffset:])
	}
	switch {
	case info.Level == unix.IPPROTO_IP && info.Type == unix.IP_PKTINFO:
		route.Local = netip.AddrFrom4([4]byte(info.data[localIPv4Offset:]))
	case info.Level == unix.IPPROTO_IPV6 && info.Type == unix.IPV6_PKTINFO:
		route.Local = netip.AddrFrom16([16]byte(info.data[:]))
	}
	return n, route, nil
}

// SendBack sends a datagram from a listening socket, the way that another has come.
func SendBack(fd int, p []byte, route *Route) error {
	to := encodeAddr(route.Remote)
	switch {
	case route.Remote.IsUnix():
		to.length = uint32(2 + len(route.Remote.Path)) // an abstract name has no end but its length
	case route.scope != 0:
		binary.NativeEndian.PutUint32(to.bytes[scopeOffset:], route.scope)
	}
	var info packetInfo
	switch {
	case route.Local.Is4():
		info.Cmsghdr = unix.Cmsghdr{Level: unix.IPPROTO_IP, Type: unix.IP_PKTINFO, Len: unix.SizeofCmsghdr + unix.SizeofInet4Pktinfo}
		*(*[4]byte)(info.data[localIPv4Offset:]) = route.Local.As4()
	case route.Local.Is6() && !route.Local.IsMulticast():
		info.Cmsghdr = unix.Cmsghdr{Level: unix.IPPROTO_IPV6, Type: unix.IPV6_PKTINFO, Len: unix.SizeofCmsghdr + unix.SizeofInet6Pktinfo}
		*(*[16]byte)(info.data[:]) = route.Local.As16()
	}
	part := unix.Iovec{Base: unsafe.SliceData(p), Len: uint64(len(p))}
	message := unix.Msghdr{
		Name: &to.bytes[0], Namelen: to.length, Iov: &part, Iovlen: 1,
		Control: (*byte)(unsafe.Pointer(&info)), Controllen: info.Len,
	}
	_, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	return failure(errno)
}

// ReadDatagram takes one datagram, which may be empty, from a socket that was dialled with [DialOptions.Datagram].
func (c *Conn) ReadDatagram(p []byte) (int, error) {
	if !c.readable {
		return 0, ErrAgain
	}
	n, err := recv(c.fd, p, 0)
	c.readable = err != ErrAgain
	return n, err
}
