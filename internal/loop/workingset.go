package loop

import "unsafe"

// prefetch asks the processor to load ranges of addresses. Any address will do: it never faults.
//
//go:noescape
func prefetch(spans []span)

// goroutine returns the address of the runtime's record of the caller, which Go's internal calling
// convention keeps in a register. It is only ever prefetched, so a change there could cost speed and nothing else.
func goroutine() uintptr

const (
	cacheLine     = 64
	goroutineSize = 7 * cacheLine
	longestSpan   = 2048
	// The calls between two waits reach below the frame that waited.
	stackMargin  = 8 * cacheLine
	deepestStack = 4096
)

type span struct{ from, to uintptr }

// A workingSet is the memory that a task touches when it runs. With hundreds of
// requests in flight that has left the processor's cache by then, and missing it
// line by line costs more than all of the request's code. So it is fetched in one
// burst, while the task before runs. The addresses are only hints: they keep
// nothing alive, and a stale one does no harm.
type workingSet struct {
	goroutine          uintptr
	stackTop, stackEnd uintptr
	count              int
	spans              [12]span
}

func (f *workingSet) add(at unsafe.Pointer, size uintptr) {
	if f.count < len(f.spans) && size > 0 {
		f.spans[f.count] = span{uintptr(at), uintptr(at) + min(size, longestSpan)}
		f.count++
	}
}

// Uses hints that the task, which may be nil, will touch *p after each wait in its job.
func Uses[T any](t *Task, p *T) {
	if t != nil {
		t.workingSet.add(unsafe.Pointer(p), unsafe.Sizeof(*p))
	}
}

// An Extent is where a value lies in memory, for a hint that is given again and again.
type Extent struct {
	at   unsafe.Pointer
	size uintptr
}

// ExtentOf returns the extent of *p.
func ExtentOf[T any](p *T) Extent { return Extent{unsafe.Pointer(p), unsafe.Sizeof(*p)} }

// UsesExtent is [Uses] for an Extent.
func (t *Task) UsesExtent(e Extent) {
	if t != nil {
		t.workingSet.add(e.at, e.size)
	}
}

// UsesAll is [Uses] for a slice, up to its capacity.
func UsesAll[T any](t *Task, s []T) {
	if t != nil {
		var item T
		t.workingSet.add(unsafe.Pointer(unsafe.SliceData(s)), uintptr(cap(s))*unsafe.Sizeof(item))
	}
}

// restart forgets the last job's memory. Until then that was a good guess, as
// tasks and what they use leave their free lists in the same order.
func (f *workingSet) restart() {
	f.count = 0
	f.stackTop = stackPointer()
	f.goroutine = goroutine()
}

// stack returns the part of its stack that the task used when it last waited, or nothing if that has moved since.
func (f *workingSet) stack() span {
	if f.stackTop-f.stackEnd >= deepestStack {
		return span{}
	}
	return span{f.stackEnd - stackMargin, f.stackTop}
}

func stackPointer() uintptr {
	var here byte
	return uintptr(unsafe.Pointer(&here))
}

func (t *Task) fetchSelf() {
	at := uintptr(unsafe.Pointer(t))
	prefetch([]span{{at, at + unsafe.Sizeof(*t)}})
}

func (t *Task) fetchWorkingSet() {
	f := &t.workingSet
	// A func value is the address of its closure, which holds the coroutine's state.
	resume, yield := *(*uintptr)(unsafe.Pointer(&t.resume)), *(*uintptr)(unsafe.Pointer(&t.yield))
	stack := f.stack()
	stack.to += 2 * cacheLine // the frames that began the job
	prefetch([]span{{f.goroutine, f.goroutine + goroutineSize}, {resume, resume + cacheLine}, {yield, yield + cacheLine}, stack})
	prefetch(f.spans[:f.count])
}
