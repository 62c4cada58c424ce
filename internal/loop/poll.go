package loop

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	batchSize = 256
	// groupSize is how many tasks are woken before any runs, so that each one's
	// memory can be fetched while the one before it works.
	groupSize = 16
	// After a lull, a loop counts as quiet for the turns that a lone request takes.
	lull, quietTurns = 10 * time.Millisecond, 8
)

// Without preemption signals nothing could interrupt a raw wait for the collector.
var signalsPreempt = !strings.Contains(os.Getenv("GODEBUG"), "asyncpreemptoff=1")

type poller struct {
	epollFD, wakeFD, timerFD int

	conns       []*Conn // by descriptor
	serial      int32   // tells a descriptor's event from one for its predecessor
	batch       [batchSize]unix.EpollEvent
	next, count int
	dispatching *Conn
	line        line
	armed       Instant // when timerFD will fire
	woken       bool
	quiet       int // how many more waits give up the processor
}

func (l *Loop) openPoller() error {
	var errs [5]error
	l.epollFD, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	l.wakeFD, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	l.timerFD, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	// Edge-triggered, so neither ever needs reading.
	errs[3] = epollAdd(l.epollFD, l.wakeFD, unix.EPOLLIN|unix.EPOLLET, 0)
	errs[4] = epollAdd(l.epollFD, l.timerFD, unix.EPOLLIN|unix.EPOLLET, 0)
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("cannot create an event loop: %w", err)
	}
	return nil
}

func (l *Loop) closePoller() {
	l.inboxMu.Lock()
	defer l.inboxMu.Unlock()
	for _, fd := range []int{l.epollFD, l.wakeFD, l.timerFD} {
		closeFD(fd)
	}
	l.wakeFD = -1
}

func (l *Loop) register(c *Conn, events uint32) error {
	l.serial++
	if err := epollAdd(l.epollFD, int(c.fd), events, l.serial); err != nil {
		return err
	}
	if int(c.fd) >= len(l.conns) {
		// append grows by less, and leaves several times the table as garbage.
		grown := make([]*Conn, 1<<bits.Len32(uint32(c.fd)))
		copy(grown, l.conns)
		l.conns = grown
	}
	c.Loop, c.serial, l.conns[c.fd] = l, l.serial, c
	if l.sockets.Add(1)%1024 == 0 {
		l.ExpectSurplus()
	}
	return nil
}

func (l *Loop) forget(c *Conn) {
	l.conns[c.fd] = nil
	l.sockets.Add(-1)
}

// wait sleeps until there are events.
//
// A busy loop waits without telling Go's scheduler, which would otherwise hand
// its processor to another thread and back for every request. The scheduler's
// preemption signal ends such a wait within about 10 ms; the next one gives
// the processor up, so an idle process sleeps. Those 10 ms cost more than a
// request does, so a quiet loop gives it up in every wait. Timers use a
// timerfd because a timeout would arm a kernel timer on every wait.
func (l *Loop) wait() {
	l.armTimer()
	timeout := -1
	if len(l.tasks.due) > 0 || !l.line.empty() {
		timeout = 0
	}
	n, errno := epollWait(l.epollFD, &l.batch, timeout, signalsPreempt && l.quiet == 0)
	last := l.now
	l.next, l.count, l.now = 0, max(n, 0), Clock()
	switch {
	case l.now-last >= lull:
		l.quiet = quietTurns
	case errno != 0:
		l.quiet = max(l.quiet, 1)
	case l.quiet > 0:
		l.quiet--
	}
	// All sockets learn their state before any handler runs, so that none
	// picks an idle connection whose close is further down the batch.
	for i := range l.count {
		if c := l.connOf(&l.batch[i]); c != nil {
			c.note(l.batch[i].Events)
		}
	}
}

func (l *Loop) connOf(event *unix.EpollEvent) *Conn {
	if int(event.Fd) < len(l.conns) {
		if c := l.conns[event.Fd]; c != nil && c.serial == event.Pad {
			return c
		}
	}
	return nil
}

func (l *Loop) armTimer() {
	due := l.timers.earliest()
	if due == Never || l.armed != Never && l.armed <= due {
		return
	}
	l.armed = due
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(due-Clock(), 1)))}
	_ = unix.TimerfdSettime(l.timerFD, 0, &spec, nil) // the arguments are valid by construction
}

func (l *Loop) dispatch() {
	l.runReady()
	for l.next < l.count {
		event := &l.batch[l.next]
		l.next++
		switch int(event.Fd) {
		case l.wakeFD:
			l.woken = true
		case l.timerFD:
			l.armed = Never
		default:
			if c := l.connOf(event); c != nil && c.Patient {
				l.line.join(c)
			} else if c != nil {
				l.deliver(c)
			}
		}
	}
	l.runReady()
	l.admit()
}

func (l *Loop) deliver(c *Conn) {
	l.dispatching = c
	c.notify()
	if l.dispatching = nil; len(l.tasks.ready) >= groupSize {
		l.runReady()
	}
}

// abortDispatch hangs up on the socket whose handler panicked, so that its owner cleans up.
func (l *Loop) abortDispatch() {
	if c := l.dispatching; c != nil && !c.Closed() && !c.listening {
		_ = unix.Shutdown(int(c.fd), unix.SHUT_RDWR)
	}
	l.dispatching = nil
}
