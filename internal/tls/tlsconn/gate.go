package tlsconn

import (
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
)

// stint is how long steps are computed before the core is offered to a loop that
// shares it. The kernel alone would keep that loop waiting for several of its
// ticks, and an offer after every cheap step would starve the handshakes.
const stint = time.Millisecond

// A Gate limits how many handshake steps are computed at once, so that a storm
// of them leaves processors for the loops. Steps pass in order of arrival.
// Each of its tokens is the time computed since the core was last offered.
type Gate chan time.Duration

// NewGate returns a gate for n steps at once.
func NewGate(n int) Gate {
	g := make(Gate, max(n, 1))
	for range cap(g) {
		g <- 0
	}
	return g
}

// Run computes f off the loop when its turn comes, unless the deadline has passed by then.
func (g Gate) Run(t *loop.Task, deadline loop.Instant, f func()) (err error) {
	t.Offload(func() {
		computed := g.enter()
		began := loop.Clock()
		defer func() { g <- computed + loop.Clock() - began }()
		if deadline != loop.Never && began >= deadline {
			err = loop.ErrTimeout
		} else {
			f()
		}
	})
	return err
}

// enter takes a token. A step that finds one free follows a pause, and begins a new stint.
func (g Gate) enter() (computed time.Duration) {
	select {
	case <-g:
		return 0
	default:
	}
	if computed = <-g; computed < stint {
		return computed
	}
	unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	return 0
}

// Close does nothing. It lets a gate be kept across reloads.
func (Gate) Close() {}
