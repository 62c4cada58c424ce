package loop

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// LargestBatch is the most that a [Batch] holds.
	LargestBatch = 64 << 10
	// batchWriters is how many batches a loop can have under way.
	batchWriters = 4
)

// A Batch is text that another thread writes to a file after a delay. Handing text to a goroutine wakes
// several of the runtime's threads, which costs a quiet server more than its requests do. A batch wakes one.
//
// The zero Batch has been written. Only its loop may add to a batch.
type Batch struct {
	writer *batchWriter
	number uint64
}

// A BatchTarget is where a batch goes. The descriptor must stay open until the batch is written or withdrawn.
type BatchTarget struct {
	FD int
	// Limit is the most bytes for one write, up to LargestBatch, or 0 if there is no target.
	Limit int
	// Failed is called, off the loop, if the file has not taken it all. [Batch.Withdraw] must follow.
	Failed func()
}

// A batchState has a phase, a length and a batch's number in one word, so that they change together.
type batchState = uint64

// The phases of a batchWriter.
const (
	batchDone batchState = iota
	batchOpen
	// A batch that is being written or withdrawn belongs to the thread that does so.
	batchTaken
	batchFailed

	phaseMask   = 1<<lengthShift - 1
	lengthShift = 2
	numberShift = 20
	lengthMask  = 1<<(numberShift-lengthShift) - 1
)

//go:nosplit
//go:norace
func inPhase(s, phase batchState) batchState { return s&^phaseMask | phase }

// A batchWriter writes one batch after another. It lasts as long as the process.
type batchWriter struct {
	state   batchState
	timerFD int
	target  BatchTarget
	// written is how much of a failed batch the file took.
	written int
	text    *[LargestBatch]byte
	// expirations is where reading the timer puts its count.
	expirations uint64
}

// BeginBatch has text written after a delay. It returns false if the text is too long, or no writer is free.
func (l *Loop) BeginBatch(target BatchTarget, text []byte, delay time.Duration) (Batch, bool) {
	if len(text) > target.Limit {
		return Batch{}, false
	}
	w := l.freeBatchWriter()
	if w == nil {
		return Batch{}, false
	}
	number := atomic.LoadUint64(&w.state)>>numberShift + 1
	w.target = target
	w.written = 0
	length := uint64(copy(w.text[:], text))
	atomic.StoreUint64(&w.state, number<<numberShift|length<<lengthShift|batchOpen)
	setTimer(w.timerFD, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(delay, 1)))})
	return Batch{w, number}, true
}

func (l *Loop) freeBatchWriter() *batchWriter {
	for _, w := range l.batchWriters {
		if atomic.LoadUint64(&w.state)&phaseMask == batchDone {
			return w
		}
	}
	if len(l.batchWriters) == batchWriters {
		return nil
	}
	timerFD, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		return nil // for want of descriptors
	}
	w := &batchWriter{timerFD: timerFD, text: new([LargestBatch]byte)}
	l.batchWriters = append(l.batchWriters, w)
	go w.run()
	return w
}

// state has the phase batchDone once the writer has gone on to another batch.
func (b Batch) state() batchState {
	if b.writer != nil {
		if s := atomic.LoadUint64(&b.writer.state); s>>numberShift == b.number {
			return s
		}
	}
	return batchDone
}

// Done tells that nothing of the batch is left to write.
func (b Batch) Done() bool { return b.state()&phaseMask == batchDone }

// Add appends text, unless that does not fit or writing has begun.
func (b Batch) Add(text []byte) bool {
	s := b.state()
	length := int(s >> lengthShift & lengthMask)
	if s&phaseMask != batchOpen || length+len(text) > b.writer.target.Limit {
		return false
	}
	copy(b.writer.text[length:], text)
	return atomic.CompareAndSwapUint64(&b.writer.state, s, s+uint64(len(text))<<lengthShift)
}

// Withdraw ends the batch. Unless that is done, it appends its text to dst, and tells how much the file has of it.
// It blocks during a write, so it is not for loops.
func (b Batch) Withdraw(dst []byte) (text []byte, written int) {
	for w := b.writer; ; {
		s := b.state()
		switch s & phaseMask {
		case batchDone:
			return dst, 0
		case batchTaken:
			w.awaitChange(s)
		default:
			if atomic.CompareAndSwapUint64(&w.state, s, inPhase(s, batchTaken)) {
				text = append(dst, w.text[:s>>lengthShift&lengthMask]...)
				written = w.written
				atomic.StoreUint64(&w.state, inPhase(s, batchDone))
				return text, written
			}
		}
	}
}
