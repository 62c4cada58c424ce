package loop

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// To Go's runtime, a batchWriter's goroutine is in one long system call. So it needs no processor,
// wakes no other thread, and holds up no collection, however long a write takes. In return its code
// must not grow its stack, store a pointer, or call the runtime, the race detector included.

// The runtime keeps these two for outside use (go.dev/issue/67401).
//
//go:linkname leaveScheduler runtime.entersyscallblock
func leaveScheduler()

//go:linkname rejoinScheduler runtime.exitsyscall
func rejoinScheduler()

// compareAndSwap is that of sync/atomic, which the race detector would replace with its own.
//
//go:noescape
func compareAndSwap(word *uint64, from, to uint64) bool

const futexWait, futexWake = 128, 129 // within one process

func (w *batchWriter) run() {
	for {
		written := w.writeOutsideScheduler()
		s := atomic.LoadUint64(&w.state)
		failed := w.target.Failed
		w.written = written
		atomic.StoreUint64(&w.state, inPhase(s, batchFailed))
		w.announceChange()
		failed()
	}
}

//go:nosplit
//go:norace
func (w *batchWriter) writeOutsideScheduler() int {
	leaveScheduler()
	written := w.writeUntilFailure()
	rejoinScheduler()
	return written
}

// writeUntilFailure returns how much was written of the first batch that fails, and leaves that one taken.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (w *batchWriter) writeUntilFailure() int {
	for {
		// A signal, or the timer of a batch that was withdrawn, can only make a write early.
		_, _, _ = syscall.RawSyscall6(unix.SYS_READ, uintptr(w.timerFD), uintptr(unsafe.Pointer(&w.expirations)), unsafe.Sizeof(w.expirations), 0, 0, 0)
		s := w.state
		for s&phaseMask == batchOpen && !compareAndSwap(&w.state, s, inPhase(s, batchTaken)) {
			s = w.state
		}
		if s&phaseMask != batchOpen {
			continue
		}
		length := uintptr(s >> lengthShift & lengthMask)
		n, _, errno := syscall.RawSyscall6(unix.SYS_WRITE, uintptr(w.target.FD), uintptr(unsafe.Pointer(w.text)), length, 0, 0, 0)
		if errno != 0 {
			return 0
		} else if n < length {
			return int(n)
		}
		compareAndSwap(&w.state, inPhase(s, batchTaken), inPhase(s, batchDone))
		w.announceChange()
	}
}

// awaitChange may return early. A futex is the state's lower half, on the little-endian processors that are supported.
func (w *batchWriter) awaitChange(from batchState) {
	_, _, _ = syscall.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&w.state)), futexWait, uintptr(uint32(from)), 0, 0, 0)
}

//go:nosplit
//go:norace
//go:nocheckptr
func (w *batchWriter) announceChange() {
	const everyone = 1<<31 - 1
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&w.state)), futexWake, everyone, 0, 0, 0)
}
