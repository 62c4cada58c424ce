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
// monitor thread, which goes to sleep only while no goroutine has a processor. Each ordinary
// system call wakes it, and it then polls dozens of times, which costs more than a
// request does. So the loops make only raw calls, and choose a [sleepMode].
//
// The thread that wakes for a parked loop is the one that was in the runtime's poller, and
// none takes its place. So a loop that will not park again soon calls [Loop.replacePoller].

// A sleepMode is a loop's way of waiting for events.
type sleepMode uint8

const (
	// A parked loop waits in the runtime's own poller, which lets the monitor go to sleep. Coming back
	// from there is the one way to get a processor without waking it. Each wait costs three more system calls.
	parked sleepMode = iota
	// A direct loop calls epoll itself, and keeps its processor meanwhile. That is cheapest for as long
	// as the monitor sleeps on. Once awake, it ends the wait with its preemption signal, as the collector does.
	direct
	// A busy loop is a direct one for which a monitor that is awake no longer matters. It avoids that signal.
	busy
)

const (
	// A loop goes by the events within a window. Its waits would not tell: a saturated loop makes few.
	window       = 100 * time.Millisecond
	directEvents = 8
	busyEvents   = 100
	// A loop that the monitor has interrupted stays parked for a while, which doubles if that goes on happening.
	shortestParking, longestParking = 250 * time.Millisecond, 16 * time.Second
	// The monitor preempts a goroutine that has not been rescheduled for preemptedAfter.
	preemptedAfter = 10 * time.Millisecond
	// rescheduleAfter is well within that, so that a busy loop stays on its thread.
	rescheduleAfter = 4 * time.Millisecond
	// A parked loop that has run for longRun, or a task that has handled longWork bytes, would delay the other parked loops.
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
	// that is parked: otherwise each of its events would also wake a thread of the runtime.
	gate     *os.File
	gateFD   int
	readGate syscall.RawConn
	collect  func(uintptr) bool // collectEvents, made once

	mode        sleepMode
	events      int
	windowStart Instant
	rescheduled Instant
	// parking is how long the last interruption kept the loop from being direct, which was until parkedUntil.
	parking     time.Duration
	parkedUntil Instant
	// gathers tells that a small turn is followed by a pause; see gather.go.
	gathers bool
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
	if w.mode == busy && l.now-w.rescheduled >= rescheduleAfter {
		w.rescheduled = l.now
		reschedule()
	}
	interrupted := false
	w.polls = 0
	switch {
	case hasWork:
		l.collectEvents(0)
	case w.mode == parked:
		_ = w.readGate.Read(w.collect) // it fails only once the gate is closed
	default:
		if w.gathers && l.count < smallTurn {
			gather()
		}
		l.count, interrupted = epollWait(l.epollFD, &l.batch, -1)
	}
	began := l.now
	l.now = Clock()
	l.expectMisses(l.now - began)
	if w.polls > 1 {
		w.unparked = l.now
	} else if ran := l.now - w.unparked; ran >= preemptedAfter || ran >= longRun && hasOtherLoops() {
		l.replacePoller()
	}
	w.events += max(l.count, 1)
	switch {
	case interrupted && (w.mode == direct || l.now-began >= preemptedAfter):
		w.noteInterruption(l.now)
		l.beginWindow(parked)
	case w.events >= busyEvents:
		l.beginWindow(busy)
	case l.now-w.windowStart >= window:
		l.beginWindow(w.quietMode(l.now))
	}
}

// noteInterruption keeps a loop from waiting directly where something wakes the monitor again and again.
func (w *waiter) noteInterruption(now Instant) {
	if now-w.parkedUntil >= time.Second {
		w.parking = 0
	}
	w.parking = min(max(2*w.parking, shortestParking), longestParking)
	w.parkedUntil = now + w.parking
}

// quietMode follows a window that had too few events for a busy loop.
func (w *waiter) quietMode(now Instant) sleepMode {
	steady := w.mode != parked || w.events >= directEvents
	if steady && now >= w.parkedUntil {
		return direct
	}
	return parked
}

// ExpectSystemCalls tells the loop that it has given another goroutine work, such as a log's line,
// which will wake the monitor. A direct loop would then keep that polling.
func (l *Loop) ExpectSystemCalls() {
	w := &l.waiter
	w.parkedUntil = max(w.parkedUntil, l.After(shortestParking))
	if w.mode == direct {
		l.beginWindow(parked)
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

// beginWindow starts counting events anew, in the given mode if that can be had.
func (l *Loop) beginWindow(mode sleepMode) {
	w := &l.waiter
	w.gathers = l.shouldGather() && mode == busy
	w.events = 0
	w.windowStart = l.now
	if !signalsPreempt {
		return
	}
	var err error
	switch {
	case w.mode == parked && mode != parked:
		l.replacePoller()
		err = epollDelete(w.gateFD, l.epollFD)
	case w.mode != parked && mode == parked:
		err = epollAdd(w.gateFD, l.epollFD, unix.EPOLLIN, 0)
	}
	if err == nil { // the kernel may lack memory; the next window tries again
		w.mode = mode
	}
}
