package loop

import (
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

// LocalAddr asks the kernel for the socket's own IP address.
func (c *Conn) LocalAddr() netaddr.Addr { return BoundAddr(int(c.fd)) }

// BoundAddr returns a socket's own address.
func BoundAddr(fd int) netaddr.Addr {
	_, addr, _ := forAddr(unix.SYS_GETSOCKNAME, int32(fd), 0)
	return addr
}

// SetNoDelay turns Nagle's algorithm off, once. Unix sockets have none.
func (c *Conn) SetNoDelay() {
	if !c.noDelay {
		c.noDelay = true
		_ = setOption(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	}
}

// Probe makes the kernel test an idle TCP connection, and fail it after count unanswered probes.
func (c *Conn) Probe(idle, interval time.Duration, count int) {
	_ = setOption(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int(idle/time.Second))
	_ = setOption(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int(interval/time.Second))
	_ = setOption(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, count)
	_ = setOption(c.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
}

// StopProbing undoes Probe.
func (c *Conn) StopProbing() { _ = setOption(c.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0) }

// Retransmits returns how often in a row sent data went unacknowledged.
func (c *Conn) Retransmits() int {
	info, err := unix.GetsockoptTCPInfo(int(c.fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return int(info.Retransmits)
}

// SetNagle turns Nagle's algorithm on or off.
func (c *Conn) SetNagle(on bool) {
	c.noDelay = false
	if on {
		_ = setOption(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 0)
	} else {
		c.SetNoDelay()
	}
}
