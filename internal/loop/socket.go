package loop

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// Listen watches a listening socket that other loops may watch too; each new
// connection wakes one of them, and no other hears of it. Closing c leaves fd open.
func (c *Conn) Listen(l *Loop, fd int, handler Handler) error {
	return c.listen(l, fd, handler, unix.EPOLLIN|unix.EPOLLEXCLUSIVE)
}

// ListenForDatagrams is Listen for a socket that one loop of each process reads. A datagram
// wakes all of those, so a worker that is leaving may leave it to its successor.
func (c *Conn) ListenForDatagrams(l *Loop, fd int, handler Handler) error {
	return c.listen(l, fd, handler, unix.EPOLLIN)
}

func (c *Conn) listen(l *Loop, fd int, handler Handler, events uint32) error {
	c.fd = int32(fd)
	c.Handler = handler
	c.listening = true
	err := l.register(c, events)
	c.open = err == nil
	return err
}

// Accept returns a waiting connection, or ErrAgain.
func Accept(listener int) (fd int, remote netaddr.Addr, err error) {
	return forAddr(unix.SYS_ACCEPT4, int32(listener), socketFlags)
}

// DialOptions are the settings of an outgoing socket. They are comparable.
type DialOptions struct {
	// Bind is the local address, if valid.
	Bind netip.AddrPort
	// Transparent allows a Bind address that is not this machine's.
	Transparent bool
	// KeepAlive turns on TCP probes with the system's timings.
	KeepAlive bool
	// Datagram asks for UDP, or a Unix socket of that kind.
	Datagram bool
	// SendBuffer and ReceiveBuffer are sizes in bytes. With 0 the kernel adapts them.
	SendBuffer, ReceiveBuffer int32
}

// ErrBudget means that the loop holds as many sockets as it may.
var ErrBudget = errors.New("worker_connections are not enough")

// Dial connects c, parking t until it is done, the deadline passes or cancelled
// (which may be nil) returns an error. Events on c wake t afterwards.
func (c *Conn) Dial(t *Task, addr netaddr.Addr, options DialOptions, deadline Instant, cancelled Canceller) error {
	if !t.Loop.MakeRoom() {
		return ErrBudget
	}
	kind := unix.SOCK_STREAM
	if options.Datagram {
		kind = unix.SOCK_DGRAM
	}
	fd, err := unix.Socket(addr.Family(), kind|socketFlags, 0)
	if err != nil {
		return err
	}
	err = options.apply(int32(fd), addr)
	if err == nil {
		err = withAddr(unix.SYS_CONNECT, int32(fd), addr)
	}
	pending := err == unix.EINPROGRESS
	if err != nil && !pending {
		closeFD(fd)
		if err == ErrAgain {
			return unix.EAGAIN // the backlog of a Unix socket is full
		}
		return err
	}
	*c = Conn{}
	err = c.Attach(t.Loop, fd, t)
	if err != nil || !pending {
		return err
	}
	err = c.awaitConnected(t, deadline, cancelled)
	if err != nil {
		c.Close()
	}
	return err
}

// A Canceller tells whether whoever waits has lost interest.
type Canceller interface{ Cancelled() error }

func (c *Conn) awaitConnected(t *Task, deadline Instant, cancelled Canceller) error {
	c.writable = false
	for !c.writable {
		if !t.Park(deadline) {
			return ErrTimeout
		}
		if cancelled != nil && !c.writable {
			if err := cancelled.Cancelled(); err != nil {
				return err
			}
		}
	}
	if !c.broken {
		return nil
	}
	code, err := unix.GetsockoptInt(int(c.fd), unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return err
	}
	return failure(syscall.Errno(code))
}

// A BindError is a failure to use the local address of [DialOptions].
type BindError struct{ Err error }

func (e BindError) Error() string { return "bind: " + e.Err.Error() }

// Unwrap returns the system's error.
func (e BindError) Unwrap() error { return e.Err }

func (o DialOptions) apply(fd int32, to netaddr.Addr) error {
	// The kernel lowers sizes that are too large, and so refuses none.
	if o.SendBuffer > 0 {
		_ = setOption(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, int(o.SendBuffer))
	}
	if o.ReceiveBuffer > 0 {
		_ = setOption(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, int(o.ReceiveBuffer))
	}
	if to.IsUnix() {
		return nil
	}
	if o.KeepAlive {
		_ = setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1) // cannot fail on a TCP socket
	}
	if !o.Bind.IsValid() {
		return nil
	}
	var err error
	switch {
	case o.Transparent && o.Bind.Addr().Is4():
		err = setOption(fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1)
	case o.Transparent:
		err = setOption(fd, unix.IPPROTO_IPV6, unix.IPV6_TRANSPARENT, 1)
	}
	if o.Bind.Port() == 0 {
		// Choosing the port at connect lets destinations share ports.
		_ = setOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	} else {
		_ = setOption(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = withAddr(unix.SYS_BIND, fd, netaddr.Addr{IP: o.Bind})
	}
	if err != nil {
		return BindError{err}
	}
	return nil
}
