package loop

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"
)

// How a loop sleeps decides what Go's runtime adds to a request. The runtime has a
// monitor thread, which sleeps only while no goroutine has a processor. Each ordinary
// system call wakes it, and it then polls dozens of times, which costs more than a
// request does. So the loops make only raw calls, and sleep in one of two ways.
//
// A quiet loop parks its goroutine in the runtime's own poller. Coming back from
// there is the one way to get a processor without waking the monitor, so a lone
// request wakes one thread. It costs three more system calls for each wait.
//
// A busy loop calls epoll itself, and keeps its processor meanwhile. The monitor then
// looks every 10 ms, if it is awake. The collector ends such a wait with its preemption signal.
//
// The thread that wakes for a quiet loop is the one that was in the runtime's poller, and
// none takes its place. So a loop that will not park again soon calls [Loop.replacePoller].

const (
	// A loop is busy while it gets busyEvents within busyWindow. Its waits would not tell: a saturated loop makes few.
	busyEvents = 100
	busyWindow = 100 * time.Millisecond
	// The monitor preempts a goroutine that has not been rescheduled for preemptedAfter.
	preemptedAfter = 10 * time.Millisecond
	// rescheduleAfter is well within that, so that a busy loop stays on its thread.
	rescheduleAfter = 4 * time.Millisecond
	// A quiet loop that has run for longRun, or a task that has handled longWork bytes, would delay the other quiet loops.
	longRun  = time.Millisecond
	longWork = 128 << 10
)

// Without preemption signals nothing could interrupt a raw wait for the collector.
var signalsPreempt = !strings.Contains(os.Getenv("GODEBUG"), "asyncpreemptoff=1")

// reschedule is runtime.Gosched without waking another thread. The runtime keeps it for outside use (go.dev/issue/67401).
//
//go:linkname reschedule runtime.goyield
func reschedule()

// A waiter chooses how its loop sleeps.
type waiter struct {
	// gate is an epoll instance that the runtime watches. It holds the loop's own only while
	// that is quiet: otherwise each of a busy loop's events would wake a thread of the runtime.
	gate     *os.File
	gateFD   int
	readGate syscall.RawConn
	collect  func(uintptr) bool // collectEvents, made once

	busy        bool
	events      int
	windowStart Instant
	rescheduled Instant
	// polls counts the calls of collect in one wait. There is a second only after parking.
	polls int
	// unparked is when the loop last came from the runtime's poller, or Never once another thread has been sent there.
	unparked Instant
}

func (l *Loop) openWaiter() (err error) {
	w := &l.waiter
	w.gateFD, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	err = errors.Join(unix.SetNonblock(w.gateFD, true), epollAdd(w.gateFD, l.epollFD, unix.EPOLLIN, 0))
	w.gate = os.NewFile(uintptr(w.gateFD), "epoll")
	w.collect = l.collectEvents
	if err == nil {
		w.readGate, err = w.gate.SyscallConn()
	}
	return err
}

// collectEvents fills the batch without waiting, and tells whether there was anything.
func (l *Loop) collectEvents(uintptr) bool {
	l.waiter.polls++
	l.count, _ = epollWait(l.epollFD, &l.batch, 0)
	return l.count > 0
}

// fillBatch waits for events, unless the loop has work left, and reads the clock.
// Timers use a timerfd, because a timeout would arm a kernel timer on every wait.
func (l *Loop) fillBatch(hasWork bool) {
	w := &l.waiter
	if w.busy && l.now-w.rescheduled >= rescheduleAfter {
		w.rescheduled = l.now
		reschedule()
	}
	interrupted := false
	w.polls = 0
	switch {
	case hasWork:
		l.collectEvents(0)
	case w.busy:
		l.count, interrupted = epollWait(l.epollFD, &l.batch, -1)
	default:
		_ = w.readGate.Read(w.collect) // it fails only once the gate is closed
	}
	began := l.now
	l.now = Clock()
	if w.polls > 1 {
		w.unparked = l.now
	} else if ran := l.now - w.unparked; ran >= preemptedAfter || ran >= longRun && hasOtherLoops() {
		l.replacePoller()
	}
	w.events += max(l.count, 1)
	switch elapsed := l.now - w.windowStart; {
	case elapsed >= busyWindow, interrupted && l.now-began >= preemptedAfter:
		l.setBusy(false)
	case w.events >= busyEvents:
		l.setBusy(signalsPreempt)
	}
}

// runningLoops counts the loops of the process.
var runningLoops atomic.Int32

func hasOtherLoops() bool { return runningLoops.Load() > 1 }

// replacePoller has the runtime start an idle thread, which goes to wait in its poller.
func (l *Loop) replacePoller() {
	if w := &l.waiter; w.unparked != Never {
		w.unparked = Never
		runtime.Gosched()
	}
}

// setBusy chooses the way to sleep, and begins a new window.
func (l *Loop) setBusy(busy bool) {
	w := &l.waiter
	w.events = 0
	w.windowStart = l.now
	if busy == w.busy {
		return
	}
	if busy {
		l.replacePoller()
		w.busy = epollDelete(w.gateFD, l.epollFD) == nil
	} else {
		w.busy = epollAdd(w.gateFD, l.epollFD, unix.EPOLLIN, 0) != nil // it may lack memory; the next window tries again
	}
}
