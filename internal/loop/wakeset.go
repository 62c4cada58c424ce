package loop

import (
	"slices"
	"time"
	"unsafe"
)

// prefetchEach is prefetch for the line at each address.
//
//go:noescape
func prefetchEach(addresses []uintptr)

// wordAt reads memory that Go manages. That stays mapped even once it is free.
func wordAt(address uintptr) uintptr

const (
	// After longSleep the processor's caches have little of the loop's left.
	longSleep = 2 * time.Millisecond
	// The requests of up to cachedSockets sockets stay in those caches between turns.
	cachedSockets = 100
	// A wake set is learned anew after so many long sleeps.
	sleepsPerLesson = 256
	// An address is taken for the heap's, or the program's, within these distances of one that is.
	heapReach     = 4 << 30
	programReach  = 12 << 20
	lowestAddress = 1 << 20
)

// A wakeSet is the memory that a loop will probably touch after a long sleep: a site's settings, its pool, its
// counters. Each lies on a page of its own and is found through the one before, so they would be
// missed one by one, and are fetched together instead. They are learned from whatever looks like an address
// in one task's [workingSet]. Like that, they are only hints.
type wakeSet struct {
	// outdated asks the next task that waits or ends to renew the set.
	outdated bool
	sleeps   int
	count    int
	lines    [256]uintptr
}

// expectMisses is called as a turn begins, with the time since the last began.
func (l *Loop) expectMisses(passed time.Duration) {
	l.tasks.cached = passed < longSleep && l.Sockets() <= cachedSockets
	if passed >= longSleep {
		l.wakeSet.fetch()
	}
}

func (w *wakeSet) fetch() {
	prefetchEach(w.lines[:w.count])
	if w.sleeps%sleepsPerLesson == 1 { // the very first request is not typical
		w.outdated = true
	}
	w.sleeps++
}

// renewWakeSet is called by the task itself.
func (t *Task) renewWakeSet() {
	f, w := &t.workingSet, &t.Loop.wakeSet
	w.outdated = false
	w.count = 0
	w.addTargets(span{uintptr(unsafe.Pointer(t.Loop)), uintptr(unsafe.Pointer(w))})
	w.addTargets(f.stack())
	for _, s := range f.spans[:f.count] {
		w.addTargets(s)
	}
}

// addTargets adds the lines that the words of a span point to.
func (w *wakeSet) addTargets(s span) {
	const wordSize = unsafe.Sizeof(s.from)
	heap, program := uintptr(unsafe.Pointer(w)), uintptr(unsafe.Pointer(&epoch))
	for at := s.from &^ (wordSize - 1); at < s.to && w.count < len(w.lines); at += wordSize {
		line := wordAt(at) &^ (cacheLine - 1)
		isAddress := within(line, heap, heapReach) || line >= lowestAddress && within(line, program, programReach)
		if isAddress && !slices.Contains(w.lines[:w.count], line) {
			w.lines[w.count] = line
			w.count++
		}
	}
}

func within(address, of, distance uintptr) bool { return max(address, of)-min(address, of) < distance }
