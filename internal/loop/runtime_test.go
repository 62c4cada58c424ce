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
	for _, busy := range []bool{true, false} { // a raw wait, which a signal must end, and one that gives the processor up
		l := startLoop(t)
		l.Call(func() { l.setBusy(busy) })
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
	for _, busy := range []bool{true, false, true, true, false, false} {
		var became bool
		l.Call(func() {
			l.setBusy(busy)
			became = l.waiter.busy
		})
		if became != busy {
			t.Fatalf("busy is %t, want %t", became, busy)
		}
		other.Call(func() {})
	}
}

func TestAFewLongTurnsMakeALoopBusy(t *testing.T) {
	l := startLoop(t)
	var busy bool
	l.Call(func() {
		for range 2 * busyEvents { // each is an event of the next wait, as an eventfd is always writable
			fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
			if err != nil || epollAdd(l.epollFD, fd, unix.EPOLLOUT, 0) != nil {
				t.Error("no eventfd:", err)
				return
			}
			defer closeFD(fd)
		}
		l.setBusy(false)
		l.waiter.windowStart = l.After(time.Hour) // so that a slow machine cannot end the window
		l.fillBatch(true)
		l.count = 0
		busy = l.waiter.busy
	})
	if !busy {
		t.Error("a turn with hundreds of events has left the loop quiet")
	}
}

func TestPrefetchingNeverFaults(t *testing.T) {
	page, err := unix.Mmap(-1, 0, longestSpan, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(page) }()
	forbidden := uintptr(unsafe.Pointer(unsafe.SliceData(page)))
	prefetch(forbidden, forbidden+longestSpan)
	prefetch(0, longestSpan)
	prefetch(longestSpan, 0)
}

func TestEachGoroutineHasItsOwnRecord(t *testing.T) {
	own, other := goroutine(), make(chan uintptr)
	go func() { other <- goroutine() }()
	if theirs := <-other; own == 0 || own == theirs || own != goroutine() {
		t.Errorf("records at %#x and %#x, then %#x", own, theirs, goroutine())
	}
}
