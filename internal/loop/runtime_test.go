package loop

import (
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These tests pin what the package assumes of Go's runtime and of the processor, beyond their documentation.

// With one processor, the test could not go on if a waiting loop kept it for good, nor could a collection end.
func TestAWaitingLoopLetsTheCollectorRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, mode := range []sleepMode{busy, direct, parked} { // raw waits, which a signal must end, and one that gives the processor up
		l := startLoop(t)
		l.Call(func() { l.beginWindow(mode) })
		runtime.GC()
		ran := false
		l.Call(func() { ran = true })
		if !ran {
			t.Error("the loop has not come back from its wait")
		}
	}
}

func TestALoopHearsEventsAcrossChangesOfItsWayToSleep(t *testing.T) {
	l, other := startLoop(t), startLoop(t)
	for _, mode := range []sleepMode{busy, parked, direct, busy, direct, direct, parked, parked} {
		var became sleepMode
		l.Call(func() {
			l.beginWindow(mode)
			became = l.waiter.mode
		})
		if became != mode {
			t.Fatalf("the mode is %d, want %d", became, mode)
		}
		other.Call(func() {})
	}
}

func TestAFewLongTurnsMakeALoopBusy(t *testing.T) {
	l := startLoop(t)
	var mode sleepMode
	l.Call(func() {
		for range 2 * busyEvents { // each is an event of the next wait, as an eventfd is always writable
			fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
			if err != nil || epollAdd(l.epollFD, fd, unix.EPOLLOUT, 0) != nil {
				t.Error("no eventfd:", err)
				return
			}
			defer closeFD(fd)
		}
		l.beginWindow(parked)
		l.waiter.windowStart = l.After(time.Hour) // so that a slow machine cannot end the window
		l.fillBatch(true)
		l.count = 0
		mode = l.waiter.mode
	})
	if mode != busy {
		t.Error("a turn with hundreds of events has left the loop quiet")
	}
}

func TestALoopThatIsInterruptedAgainAndAgainStaysParkedLonger(t *testing.T) {
	now := Clock()
	w := waiter{events: directEvents, parkedUntil: now} // as after a log's line
	for _, want := range []time.Duration{shortestParking, 2 * shortestParking, 4 * shortestParking} {
		w.noteInterruption(now)
		if w.quietMode(now+want-1) != parked || w.quietMode(now+want) != direct {
			t.Fatalf("parked for %v, want %v", w.parking, want)
		}
		now += want + window
	}
	w.noteInterruption(now + time.Minute)
	if w.parking != shortestParking {
		t.Errorf("after a calm minute it is parked for %v", w.parking)
	}
}

func TestALoopThatExpectsSystemCallsDoesNotWaitDirectly(t *testing.T) {
	l := startLoop(t)
	for from, want := range map[sleepMode]sleepMode{direct: parked, busy: busy} {
		l.Call(func() {
			l.beginWindow(from)
			l.ExpectSystemCalls()
			if w := &l.waiter; w.mode != want || w.quietMode(l.After(window)) != parked {
				t.Errorf("mode %d became %d, want %d and then parked", from, w.mode, want)
			}
		})
	}
}

func TestPrefetchingNeverFaults(t *testing.T) {
	page, err := unix.Mmap(-1, 0, longestSpan, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(page) }()
	forbidden := uintptr(unsafe.Pointer(unsafe.SliceData(page)))
	prefetch([]span{{forbidden, forbidden + longestSpan}, {0, longestSpan}, {longestSpan, 0}})
	prefetch(nil)
}

func TestEachGoroutineHasItsOwnRecord(t *testing.T) {
	own, other := goroutine(), make(chan uintptr)
	go func() { other <- goroutine() }()
	if theirs := <-other; own == 0 || own == theirs || own != goroutine() {
		t.Errorf("records at %#x and %#x, then %#x", own, theirs, goroutine())
	}
}
