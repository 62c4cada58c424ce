package logging

import (
	"bytes"

	"warmline/internal/loop"
)

// A log that keeps up needs no goroutine: each loop's lines go in a [loop.Batch]. The writer takes over whenever
// a batch is full, late or has failed, and for buffered logs. Its pass first ends the batches, which keeps the order.

// AppendOn implements [Sink].
func (f *File) AppendOn(l *loop.Loop, line []byte) bool {
	if added, atOnce := f.addToBatch(l, line); added {
		return atOnce
	}
	l.ExpectSystemCalls()
	return f.Append(l.ID, Info, line)
}

func (f *File) addToBatch(l *loop.Loop, line []byte) (added, atOnce bool) {
	if *f.buffering.Load() != (Buffering{}) {
		return false, false
	}
	q := f.queue(l.ID)
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.target.Limit == 0 || len(q.lines) > 0:
		return false, false
	case q.batch.Add(line):
		return true, q.batchDelay == 0
	case !q.batch.Done():
		return false, false
	}
	q.batchDelay = 0
	if !q.quiet() {
		q.batchDelay = BatchDelay
	}
	q.batch, added = l.BeginBatch(q.target, line, q.batchDelay)
	return added, q.batchDelay == 0
}

// endBatches writes what is left of the loops' batches. They begin no more until [File.allowBatches].
func (f *File) endBatches() {
	for i := range f.queues {
		q := &f.queues[i]
		q.mu.Lock()
		batch := q.batch
		q.mu.Unlock()
		text, written := batch.Withdraw(f.withdrawn[:0])
		f.withdrawn = text
		rest := text[written:]
		if written > 0 && text[written-1] != '\n' {
			end := bytes.IndexByte(rest, '\n') + 1
			f.torn = append(f.torn, rest[:end]...)
			rest = rest[end:]
			_ = f.writeTorn() // what fails stays, for the next write
		}
		for len(rest) > 0 {
			rest = rest[f.writeOrLose(rest):]
		}
	}
}

func (f *File) allowBatches() {
	f.reopening.Lock()
	defer f.reopening.Unlock()
	if len(f.reopens) > 0 || len(f.torn) > 0 {
		return
	}
	for i := range f.queues {
		q := &f.queues[i]
		q.mu.Lock()
		q.target = f.target
		q.mu.Unlock()
	}
}

// batchTarget describes the open file.
func (f *File) batchTarget() (target loop.BatchTarget) {
	raw, err := f.out.SyscallConn()
	if err != nil {
		return target // there is no file
	}
	_ = raw.Control(func(fd uintptr) { // it fails only for a closed file
		target = loop.BatchTarget{FD: int(fd), Limit: loop.LargestBatch, Failed: func() { f.start() }}
		if f.isPipe {
			target.Limit = pipeAtom
		}
	})
	return target
}
