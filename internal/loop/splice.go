package loop

import (
	"io"

	"golang.org/x/sys/unix"
)

// PipeSize is the most that one splice moves.
const PipeSize = 1 << 20

// A pipe carries bytes between two sockets inside the kernel. One serves the
// whole loop, because it is emptied before anything else runs.
type pipe struct {
	ends [2]int
	open bool
}

func (p *pipe) close() {
	if p.open {
		closeFD(p.ends[0])
		closeFD(p.ends[1])
		p.open = false
	}
}

// CanSplice tells whether the loop has its pipe, making it if need be.
func (l *Loop) CanSplice() bool {
	p := &l.pipe
	if !p.open && unix.Pipe2(p.ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) == nil {
		p.open = true
		_, _ = unix.FcntlInt(uintptr(p.ends[0]), unix.F_SETPIPE_SZ, PipeSize) // the default size works too
	}
	return p.open
}

// SpliceIn moves up to n bytes from the socket into the loop's pipe, with
// TryRead's errors. The caller must pass them on with SpliceOut before it parks.
func (c *Conn) SpliceIn(n int) (int, error) {
	if !c.readable {
		return 0, ErrAgain
	}
	// A short count may mean a full pipe, so only EAGAIN shows that the socket is empty.
	moved, err := splice(int(c.fd), c.Loop.pipe.ends[1], min(n, PipeSize), 0)
	if err == ErrAgain {
		c.readable = false
	} else if err == nil && moved == 0 {
		err = io.EOF
	}
	return moved, err
}

// SpliceOut empties the loop's pipe of its n bytes. What the socket does not
// take, or all if send is false, is appended to rest.
func (c *Conn) SpliceOut(n int, send bool, rest *Buffer) (sent int, err error) {
	l := c.Loop
	if !send {
		err = ErrAgain
	}
	for sent < n && err == nil {
		var moved int
		moved, err = splice(l.pipe.ends[0], int(c.fd), n-sent, 0)
		sent += moved
	}
	c.noteSent(sent)
	if err == ErrAgain {
		c.writable = false
		err = nil
		for left := n - sent; left > 0 && err == nil; {
			var read int
			read, err = unix.Read(l.pipe.ends[0], rest.Room(l, left)[:left])
			if err == nil {
				rest.Grew(read)
				left -= read
			}
		}
	}
	if err != nil {
		l.pipe.close() // what is left in it must reach nobody else
	}
	return sent, err
}
