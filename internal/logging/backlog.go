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

// A lane holds one loop's lines for one log.
type lane struct {
	mu    sync.Mutex
	lines []byte
	// unwritten counts the bytes of lines, and those that the writer has taken and not yet written.
	unwritten atomic.Int64
	waiters   []*waiter
	timed     bool      // a flush is on its way
	urged     bool      // an immediate one is
	spent     time.Time // the rate limit of immediate writes
	_         [64]byte
}

type waiter struct {
	task     *loop.Task
	released bool
}

// A backlog is what every kind of log has waiting for its writer.
type backlog struct {
	lanes   []lane
	dropped atomic.Int64
}

func (b *backlog) lane(id int) *lane { return &b.lanes[id%len(b.lanes)] }

// AwaitRoom implements [Sink].
func (b *backlog) AwaitRoom(t *loop.Task) {
	l := b.lane(t.Loop.ID)
	if l.unwritten.Load() <= MaxBacklog {
		return
	}
	w := &waiter{task: t}
	l.mu.Lock()
	l.waiters = append(l.waiters, w)
	l.mu.Unlock()
	l.written(0) // the writer may have caught up meanwhile
	for !w.released {
		t.Park(loop.Never)
	}
}

func (b *backlog) admits(laneID int) bool {
	if b.lane(laneID).unwritten.Load() > maxMessages {
		b.dropped.Add(1)
		return false
	}
	return true
}

// take returns the lines, and goes on in the memory of spare.
func (l *lane) take(spare []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.lines
	l.lines = spare[:0]
	l.timed, l.urged = false, false
	return lines
}

// written notes that the writer is done with n bytes that it took.
func (l *lane) written(n int) {
	if l.unwritten.Add(int64(-n)) > MaxBacklog {
		return
	}
	l.mu.Lock()
	waiters := l.waiters
	l.waiters = nil
	l.mu.Unlock()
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
