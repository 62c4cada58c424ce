// Package loop runs event loops: one edge-triggered epoll instance with its
// sockets, timers, buffers and coroutines. All of the product's unsafe code is here.
//
// Everything that belongs to a Loop may be touched only from that loop: by its
// handlers and tasks, which never run at the same time. [Loop.Post] is the one
// way in from elsewhere.
package loop

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	_ "unsafe" // for go:linkname
)

// A Handler is told that something happened to its socket or timer. It must not block.
type Handler interface{ OnEvent() }

// HandlerFunc makes a function a Handler.
type HandlerFunc func()

// OnEvent calls f.
func (f HandlerFunc) OnEvent() { f() }

// An Instant is a reading of the monotonic clock, the same on every loop.
// It is always positive, so that zero can mean "never".
type Instant = time.Duration

// Never is the deadline that does not come.
const Never Instant = 0

// monotonic is what time.Since reads, by a shorter way. The runtime keeps it for outside use (go.dev/issue/67401).
//
//go:linkname monotonic runtime.nanotime
func monotonic() time.Duration

var epoch = monotonic() - 24*time.Hour

// Clock reads the monotonic clock. On a loop, [Loop.Now] is cheaper.
func Clock() Instant { return monotonic() - epoch }

// A Loop is one event loop.
type Loop struct {
	// ID numbers the loops of a process from 0, to index per-loop state.
	ID int
	// Report receives panics, which end only the connection that caused them.
	Report func(error)
	// OnShrink, if set, is called when the loop has let go of much memory.
	OnShrink func()
	// Budget is the most sockets that the loop may hold, or 0 for no limit.
	Budget int
	Occupancy

	poller
	now      Instant
	wall     time.Time
	wallRead Instant
	timers   timerHeap
	tasks    scheduler
	buffers  bufferPool
	pipe     pipe
	tidy     Timer
	heaviest int // the greatest weight since OnShrink
	stopped  bool

	fileHints       *fileHints
	batchWriters    []*batchWriter
	awaitingThreads int // tasks whose work is in a queue

	sockets    atomic.Int32
	reclaimers [reserves]func() bool
	tidiers    []func() bool

	inboxMu sync.Mutex
	inbox   []func()
	// posted is the inbox before, of which ran have run. The two swap.
	posted []func()
	ran    int

	// wakeSet is last, as it learns from the fields before it.
	wakeSet wakeSet
}

// New returns a loop that is not running yet.
func New(id int) (*Loop, error) {
	l := &Loop{ID: id, now: Clock(), Report: func(err error) { panic(err) }}
	l.tidy.Init(l, HandlerFunc(l.releaseSurplus))
	return l, l.openPoller()
}

// Now returns the time at which this turn of the loop began.
func (l *Loop) Now() Instant { return l.now }

// After returns the deadline that lies d ahead.
func (l *Loop) After(d time.Duration) Instant { return l.now + d }

// Wall returns the time of day, read at most once a turn.
func (l *Loop) Wall() time.Time {
	if l.wallRead != l.now {
		l.wall = time.Now()
		l.wallRead = l.now
	}
	return l.wall
}

// Run serves events until [Loop.Stop].
func (l *Loop) Run() {
	runningLoops.Add(1)
	defer runningLoops.Add(-1)
	for !l.stopped {
		l.runUntilPanic()
	}
	l.tasks.stopIdle()
	l.pipe.close()
	l.closePoller()
}

func (l *Loop) runUntilPanic() {
	defer func() {
		if cause := recover(); cause != nil {
			l.Report(Panic(cause))
			l.abortDispatch()
		}
	}()
	for !l.stopped {
		l.dispatch()
		if l.woken || l.ran < len(l.posted) {
			l.runPosted()
		}
		if l.timers.anyFiledBy(l.now) {
			l.fireTimers()
		}
		if l.tasks.anyDeferred() {
			l.runYielded()
		}
		if !l.stopped {
			l.wait()
		}
	}
}

// Panic describes a recovered panic, with the stack that caused it.
func Panic(cause any) error { return fmt.Errorf("panic: %v\n%s", cause, debug.Stack()) }

// Stop makes Run return. Any goroutine may call it.
func (l *Loop) Stop() { l.Post(func() { l.stopped = true }) }

// Post runs f on the loop, soon and in order. Any goroutine may call it.
func (l *Loop) Post(f func()) {
	l.inboxMu.Lock()
	defer l.inboxMu.Unlock()
	l.inbox = append(l.inbox, f)
	if len(l.inbox) == 1 && l.wakeFD >= 0 {
		raiseEvent(l.wakeFD)
	}
}

// Call runs f on the loop and waits for it. It must not be called from a loop.
func (l *Loop) Call(f func()) {
	done := make(chan struct{})
	l.Post(func() {
		defer close(done)
		f()
	})
	<-done
}

func (l *Loop) runPosted() {
	if l.woken && l.ran == len(l.posted) {
		l.woken = false
		l.inboxMu.Lock()
		l.posted, l.inbox, l.ran = l.inbox, l.posted[:0], 0
		l.inboxMu.Unlock()
		l.now = Clock() // a post may carry a time read after this turn began
	}
	for l.ran < len(l.posted) {
		f := l.posted[l.ran]
		l.posted[l.ran] = nil
		l.ran++
		f()
		l.runReady()
	}
}

// Sockets returns how many sockets the loop holds. Any goroutine may call it.
func (l *Loop) Sockets() int { return int(l.sockets.Load()) }

// A Reserve is a kind of socket that can be closed to make room.
type Reserve int

// The reserves, in the order they give way.
const (
	IdleBackends Reserve = iota
	IdleClients
	reserves
)

// OnShortage registers the way to close one socket of a reserve.
func (l *Loop) OnShortage(r Reserve, closeOne func() bool) { l.reclaimers[r] = closeOne }

// Reclaim closes one idle socket, and tells whether there was any.
func (l *Loop) Reclaim() bool {
	for _, closeOne := range l.reclaimers {
		if closeOne != nil && closeOne() {
			return true
		}
	}
	return false
}

// MakeRoom tells whether one more socket fits the budget, closing an idle one if that helps.
func (l *Loop) MakeRoom() bool { return l.Budget == 0 || l.Sockets() < l.Budget || l.Reclaim() }
