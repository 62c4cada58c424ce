package loop

import (
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"
)

const (
	batchSize = 256
	// groupSize is how many tasks are woken before any runs, so that each one's
	// memory can be fetched while the one before it works.
	groupSize = 16
)

type poller struct {
	epollFD, wakeFD, timerFD int

	conns       []*Conn // by descriptor
	serial      int32   // tells a descriptor's event from one for its predecessor
	batch       [batchSize]unix.EpollEvent
	next, count int
	dispatching *Conn
	newWork     newWorkQueue
	armed       Instant // when timerFD will fire
	woken       bool
	waiter      waiter
}

func (l *Loop) openPoller() error {
	var errs [6]error
	l.epollFD, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	l.wakeFD, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	l.timerFD, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	// Edge-triggered, so neither ever needs reading.
	errs[3] = epollAdd(l.epollFD, l.wakeFD, unix.EPOLLIN|unix.EPOLLET, 0)
	errs[4] = epollAdd(l.epollFD, l.timerFD, unix.EPOLLIN|unix.EPOLLET, 0)
	errs[5] = l.openWaiter()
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
	_ = l.waiter.gate.Close() // nothing was written to it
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
	c.Loop = l
	c.serial = l.serial
	l.conns[c.fd] = c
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
func (l *Loop) wait() {
	l.armTimer()
	l.fillBatch(len(l.tasks.due) > 0 || !l.newWork.empty())
	l.next = 0
	// All sockets learn their state before any handler runs, so that none
	// picks an idle connection whose close is further down the batch.
	for i := range l.count {
		if c := l.connOf(&l.batch[i]); c != nil {
			c.note(l.batch[i].Events)
			if c.listening { // more clients may be waiting already
				l.waiter.gathers = false
			}
		}
	}
}

// TurnSize returns how many events this turn began with.
func (l *Loop) TurnSize() int { return l.count }

func (l *Loop) connOf(event *unix.EpollEvent) *Conn {
	if int(event.Fd) < len(l.conns) {
		if c := l.conns[event.Fd]; c != nil && c.serial == event.Pad {
			return c
		}
	}
	return nil
}

func (l *Loop) armTimer() {
	if l.armed == Never {
		l.correctEarliest()
	}
	due := l.timers.earliest()
	if due == Never || l.armed != Never && l.armed <= due {
		return
	}
	l.armed = due
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(due-Clock(), 1)))}
	setTimer(l.timerFD, &spec)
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
			if c := l.connOf(event); c != nil && c.BeginsWork {
				l.newWork.push(c)
			} else if c != nil {
				l.deliver(c)
			}
		}
	}
	l.runReady()
	if !l.newWork.empty() {
		l.admit()
	}
}

func (l *Loop) deliver(c *Conn) {
	l.dispatching = c
	c.notify()
	l.dispatching = nil
	if len(l.tasks.ready) >= groupSize {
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
