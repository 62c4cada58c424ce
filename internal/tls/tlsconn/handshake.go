package tlsconn

import (
	"crypto/tls"
	"iter"
	"net"

	"warmline/internal/loop"
)

// A handshake is the coroutine in which crypto/tls waits. It yields nil for
// more input, or a function that it needs run on the loop.
type handshake struct {
	yield  func(func()) bool
	flight []byte
}

// A Role is [tls.Server] or [tls.Client].
type Role func(net.Conn, *tls.Config) *tls.Conn

// Handshake establishes TLS on a socket whose events wake t. The callbacks of
// config run off the loop. The caller makes c the socket's Layer.
func (c *Conn) Handshake(t *loop.Task, socket *loop.Conn, role Role, config *tls.Config, gate Gate, deadline loop.Instant) error {
	h := new(handshake)
	c.socket, c.handshake, c.recordSize, c.tls = socket, h, MaxRecord, role((*transport)(c), config)
	var outcome error
	step, stop := iter.Pull(func(yield func(func()) bool) {
		h.yield = yield
		outcome = c.tls.Handshake()
	})
	defer func() {
		stop()
		c.handshake = nil
		c.in.Shrink(t.Loop)
	}()
	_ = c.fill() // a server's hello is usually there already; a failure comes again
	for waiting := true; waiting; {
		var errand func()
		c.in.Shrink(t.Loop)
		if err := gate.Run(t, deadline, func() { errand, waiting = step() }); err != nil {
			return err
		}
		c.out.Append(t.Loop, h.flight)
		if h.flight = nil; errand != nil {
			errand()
		} else if err := c.exchange(t, waiting, deadline); err != nil && outcome == nil {
			return err
		}
	}
	if c.established = outcome == nil; c.established {
		c.Protocol = c.State().NegotiatedProtocol
	}
	return outcome
}

// exchange sends a flight, and if wanted waits for a record of the peer's.
func (c *Conn) exchange(t *loop.Task, wanted bool, deadline loop.Instant) error {
	for {
		err := c.Flush()
		if err == nil && wanted {
			err = c.fill()
		}
		if err != loop.ErrAgain {
			return err
		}
		if c.in.Shrink(t.Loop); !t.Park(deadline) {
			return loop.ErrTimeout
		}
	}
}

// OnLoop lets a callback of the handshake run f on the task that called [Conn.Handshake], where it may park.
func (c *Conn) OnLoop(f func()) error {
	if !c.handshake.yield(f) {
		return net.ErrClosed
	}
	return nil
}
