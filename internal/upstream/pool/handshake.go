package pool

import (
	"time"

	"warmline/internal/loop"
)

// Dest returns the address and pool that the connection belongs to.
func (c *Conn) Dest() *Dest { return c.dest }

// handshakeAllowance is how long a handshake may take before its wait counts.
// It costs round trips and computing, which must not pass for a backend at its capacity.
func (l *local) handshakeAllowance() time.Duration {
	return 250*time.Millisecond + 2*l.typicalHandshake
}

// handshake prepares a new connection. Success is its first answer: the backend has accepted it.
func (l *local) handshake(t *loop.Task, c *Conn, want *Want) error {
	began := l.loop.Now()
	if err := want.Handshake.Handshake(t, c, want.Deadline); err != nil {
		return err
	}
	now, allowance := l.loop.Now(), l.handshakeAllowance()
	if took := now - began; l.typicalHandshake == 0 {
		l.typicalHandshake = took
	} else if took < allowance { // else it may have waited in the accept queue
		l.typicalHandshake += (took - l.typicalHandshake) / 8
	}
	c.answered = true
	c.idleSince = now
	l.dest.server.answered(c, now)
	return nil
}
