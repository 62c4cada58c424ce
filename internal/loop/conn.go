package loop

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

var (
	// ErrAgain means that an operation would block. The Handler is told when to try again.
	ErrAgain = errors.New("operation would block")
	// ErrTimeout means that a deadline passed.
	ErrTimeout error = unix.ETIMEDOUT
)

// A Layer transforms a connection's bytes, as TLS does. It reaches the socket
// through [Conn.ReadSocket] and [Conn.WriteSocket], and never parks.
type Layer interface {
	TryRead(p []byte) (int, error)
	TryWrite(a, b []byte) (int, error)
	// Flush sends what TryWrite accepted but could not send, or returns ErrAgain.
	Flush() error
	// Buffered tells whether TryRead may succeed without the socket.
	Buffered() bool
	// CloseWrite says goodbye to the peer, as far as that can be done without waiting.
	CloseWrite()
	// Close is called when the socket closes, even a broken one.
	Close()
}

// A Conn is a non-blocking socket on a loop. It remembers whether the socket
// is ready, so that no system call is made only to learn that it would block.
// It is meant to be embedded, and must not be copied once attached.
type Conn struct {
	Loop *Loop
	// Handler is told of every event. A *Task here is woken by them.
	Handler Handler
	Layer   Layer

	fd, serial         int32
	sendRoom           int32 // what is left of the last answer to SendRoom
	readable, writable bool
	hungUp, broken     bool
	open, listening    bool
	noDelay, deferred  bool
	// receiveBounded tells that BoundReceiveBuffer has been called, and receiveLocked that it did anything.
	receiveBounded, receiveLocked bool
	// BeginsWork tells that an event would begin new work, and may wait for work in progress.
	BeginsWork bool
}

const connEvents = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET

// Attach puts an accepted socket on a loop. It closes fd if that fails.
func (c *Conn) Attach(l *Loop, fd int, handler Handler) error {
	c.fd = int32(fd)
	c.Handler = handler
	c.writable = true
	if err := l.register(c, connEvents); err != nil {
		closeFD(fd)
		return err
	}
	c.open = true
	return nil
}

// Detach takes the socket off its loop, so that another can [Conn.Adopt] it.
func (c *Conn) Detach() {
	_ = unix.EpollCtl(c.Loop.epollFD, unix.EPOLL_CTL_DEL, int(c.fd), nil) // it is registered
	c.Loop.forget(c)
	c.open = false
}

// Adopt puts a detached socket on l. It closes the socket if that fails.
func (c *Conn) Adopt(l *Loop) error {
	c.Loop = l
	return c.Attach(l, int(c.fd), c.Handler)
}

func (c *Conn) note(events uint32) {
	if events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		c.broken = true
		events |= unix.EPOLLOUT | unix.EPOLLRDHUP
	}
	c.hungUp = c.hungUp || events&unix.EPOLLRDHUP != 0
	c.readable = c.readable || c.hungUp || events&unix.EPOLLIN != 0
	c.writable = c.writable || events&unix.EPOLLOUT != 0
}

func (c *Conn) notify() {
	if c.Layer != nil && c.writable {
		_ = c.Layer.Flush() // the next write reports a failure
	}
	if c.Handler != nil {
		c.Handler.OnEvent()
	}
}

// FD returns the descriptor, for socket options.
func (c *Conn) FD() int { return int(c.fd) }

// Readable tells whether a read may yield data, the end of the stream or an error.
func (c *Conn) Readable() bool { return c.readable || c.Layer != nil && c.Layer.Buffered() }

// Writable tells whether the socket is thought to have room.
func (c *Conn) Writable() bool { return c.writable }

// HungUp tells that the peer has stopped sending, though its last bytes may be unread.
func (c *Conn) HungUp() bool { return c.hungUp }

// Closed tells that the socket is not on a loop.
func (c *Conn) Closed() bool { return !c.open }

// Poll makes the next read ask the kernel, for data that came after this turn of the loop began.
func (c *Conn) Poll() { c.readable = true }

// TryRead reads what has arrived. It returns ErrAgain or io.EOF when that is nothing.
func (c *Conn) TryRead(p []byte) (int, error) {
	if c.Layer != nil {
		return c.Layer.TryRead(p)
	}
	return c.ReadSocket(p)
}

// ReadSocket is TryRead below any Layer.
func (c *Conn) ReadSocket(p []byte) (int, error) {
	if !c.readable {
		return 0, ErrAgain
	}
	n, err := recv(c.fd, p, 0)
	if n < len(p) && !c.hungUp {
		// A short read emptied the socket; more data will raise an event.
		c.readable = false
	}
	if n == 0 && err == nil {
		c.readable = true
		c.hungUp = true
		return 0, io.EOF
	}
	return n, err
}

// Peek looks at what has arrived on the socket without taking it.
func (c *Conn) Peek(p []byte) (int, error) {
	if !c.readable {
		return 0, ErrAgain
	}
	n, err := recv(c.fd, p, unix.MSG_PEEK)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	c.readable = err != ErrAgain
	return n, err
}

// TryWrite sends as much of a, then b, as fits. With more set, the kernel
// holds a partial packet back for the next write, or for the close.
func (c *Conn) TryWrite(a, b []byte, more bool) (int, error) {
	if c.Layer != nil {
		return c.Layer.TryWrite(a, b)
	}
	return c.WriteSocket(a, b, more)
}

// WriteSocket is TryWrite below any Layer.
func (c *Conn) WriteSocket(a, b []byte, more bool) (n int, err error) {
	if !c.writable {
		return 0, ErrAgain
	}
	flags := 0
	if more {
		flags = unix.MSG_MORE
	}
	switch {
	case len(b) == 0:
		n, err = send(c.fd, a, flags)
	case len(a) == 0:
		n, err = send(c.fd, b, flags)
	default:
		n, err = sendBoth(c.fd, a, b, flags)
	}
	c.noteSent(n)
	if err == ErrAgain || err == nil && n < len(a)+len(b) {
		c.writable = false
	}
	return n, err
}

// Flush returns nil once all that TryWrite accepted has reached the kernel.
func (c *Conn) Flush() error {
	if c.Layer == nil {
		return nil
	}
	return c.Layer.Flush()
}

// TrySendFile sends part of a file without copying it. The connection must have no Layer,
// and the part must be [File.Resident].
func (c *Conn) TrySendFile(f File, offset int64, n int) (int, error) {
	if !c.writable {
		return 0, ErrAgain
	}
	sent, err := sendfile(c.fd, int(f.fd), offset, n)
	if err == ErrAgain {
		c.writable = false
	} else if err == nil && sent == 0 {
		err = io.ErrUnexpectedEOF // the file has shrunk
	}
	c.noteSent(sent)
	return sent, err
}

// Read parks t, which events on c must wake, until it can read or the deadline passes.
func (c *Conn) Read(t *Task, p []byte, deadline Instant) (int, error) {
	for {
		if n, err := c.TryRead(p); err != ErrAgain {
			return n, err
		}
		if !t.Park(deadline) {
			return 0, ErrTimeout
		}
	}
}

// Write parks t, which events on c must wake, until all of p is sent or the deadline passes.
func (c *Conn) Write(t *Task, p []byte, deadline Instant) error {
	for len(p) > 0 {
		n, err := c.TryWrite(p, nil, false)
		if err == ErrAgain && !t.Park(deadline) {
			return ErrTimeout
		} else if err != nil && err != ErrAgain {
			return err
		}
		p = p[n:]
	}
	return nil
}

// CloseWrite tells the peer that nothing more will come.
func (c *Conn) CloseWrite() error {
	if c.Layer != nil {
		c.Layer.CloseWrite()
	}
	return shutdown(c.fd, unix.SHUT_WR)
}

// Close closes the socket. Closing again does nothing.
func (c *Conn) Close() {
	if !c.open {
		return
	}
	if c.Layer != nil {
		if !c.broken {
			c.Layer.CloseWrite()
		}
		c.Layer.Close()
	}
	if c.listening {
		c.Detach() // other processes hold the socket, so closing would not take it off epoll
	} else if c.fd >= 0 {
		c.Loop.forget(c)
		closeFD(int(c.fd))
		c.Loop.offerSocket()
	}
	// Whatever is still tried on it fails, and never reaches the descriptor's next owner.
	c.fd = -1
	c.open = false
	c.Handler = nil
	c.readable = true
	c.writable = true
	c.hungUp = true
	c.broken = true
}

// Reset closes the socket with a reset, which no peer mistakes for the end of a body.
func (c *Conn) Reset() {
	if c.open {
		_ = unix.SetsockoptLinger(int(c.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		c.broken = true
		c.Close()
	}
}

// Broken tells that the connection has failed or was closed in both directions.
func (c *Conn) Broken() bool { return c.broken }
