package logging

import (
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/loop"
)

const (
	// MaxBacklog is how much one loop may have waiting for a log before the requests that add to it wait too.
	MaxBacklog = 4 << 20
	// maxMessages bounds the error log's backlog, as some of its messages come from no request that could wait.
	maxMessages = 64 << 20
)

// A queue holds one loop's lines for one log.
type queue struct {
	mu    sync.Mutex
	lines []byte
	// unwritten counts the bytes of lines, and those that the writer has taken and not yet written.
	unwritten atomic.Int64
	waiters   []*waiter
	timed     bool      // a flush is on its way
	urged     bool      // an immediate one is
	spent     time.Time // the rate limit of immediate writes
	// batch comes before lines. Without a target, none is begun or added to.
	batch      loop.Batch
	batchDelay time.Duration
	target     loop.BatchTarget
	_          [64]byte
}

type waiter struct {
	task     *loop.Task
	released bool
}

// A backlog is what every kind of log has waiting for its writer.
type backlog struct {
	queues  []queue
	dropped atomic.Int64
}

func (b *backlog) queue(id int) *queue { return &b.queues[id%len(b.queues)] }

// AwaitRoom implements [Sink].
func (b *backlog) AwaitRoom(t *loop.Task) {
	q := b.queue(t.Loop.ID)
	if q.unwritten.Load() <= MaxBacklog {
		return
	}
	w := &waiter{task: t}
	q.mu.Lock()
	q.waiters = append(q.waiters, w)
	q.mu.Unlock()
	q.written(0) // the writer may have caught up meanwhile
	for !w.released {
		t.Park(loop.Never)
	}
}

func (b *backlog) admits(loopID int) bool {
	if b.queue(loopID).unwritten.Load() > maxMessages {
		b.dropped.Add(1)
		return false
	}
	return true
}

// take returns the lines, and goes on in the memory of spare.
func (q *queue) take(spare []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines := q.lines
	q.lines = spare[:0]
	q.timed = false
	q.urged = false
	q.target = loop.BatchTarget{} // a batch could overtake these lines
	return lines
}

// written notes that the writer is done with n bytes that it took.
func (q *queue) written(n int) {
	if q.unwritten.Add(int64(-n)) > MaxBacklog {
		return
	}
	q.mu.Lock()
	waiters := q.waiters
	q.waiters = nil
	q.mu.Unlock()
	for _, w := range waiters {
		w.task.Loop.Post(func() {
			w.released = true
			w.task.Wake()
		})
	}
}

// reusable returns a batch's memory, unless a burst has made it large.
func reusable(lines []byte) []byte {
	if cap(lines) > 4*batchSize {
		return nil
	}
	return lines
}
