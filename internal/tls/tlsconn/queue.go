package tlsconn

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/list"
	"warmline/internal/loop"
	"warmline/internal/metric"
)

const (
	// MaxWaiting is how many clients may wait for one loop to answer their hello.
	MaxWaiting = 4096
	// backlogAge is the wait that shows more clients to be coming than can be served.
	backlogAge = 500 * time.Millisecond
	// A loop's turn gives handshakes as much time as its other work took, within these bounds.
	minShare, maxShare = 500 * time.Microsecond, 10 * time.Millisecond
	// A loop hands the threads work for up to workAhead, so that they need not wait for its next turn.
	// More would stand in the way of the newest client.
	workAhead       = 5 * time.Millisecond
	offloadsPerLoop = 4
)

// ErrOverload ends the handshake that has waited longest, when room is needed.
var ErrOverload = errors.New("more clients are waiting for a handshake than can be served")

// A stage is how far a handshake has come.
type stage uint8

const (
	// unanswered is a client's hello, on which nothing has been spent yet.
	unanswered stage = iota
	begun
	stages
)

// A Queue decides when the handshakes of one loop may compute their next step.
// Only that loop may use it.
//
// Handshakes that have begun go first. Hellos are answered in order of arrival
// until a backlog forms, and then the newest first: under overload the oldest
// belong to clients that are about to give up, so that work on them is wasted.
type Queue struct {
	// Unserved counts the clients that were closed, or left, while they waited.
	Unserved metric.Tally

	waiting [stages]list.List[waiter]
	// backlog holds from when a hello has waited too long until none waits.
	backlog bool
	// offloads counts what has been given to the threads. While there is enough of it, no hello is answered.
	offloads int
	// cost is how long the last of it took.
	cost    time.Duration
	threads *loop.Threads

	// turn identifies the loop's turn in which steps may begin until shareEnd.
	turn, shareEnd loop.Instant
	// pausedAt is when a step had to wait for the next turn, or Never.
	pausedAt loop.Instant
}

// Queues has a [Queue] for each loop, by its ID.
type Queues []Queue

// NewQueues returns queues that together compute as much off the loops as there are loops.
func NewQueues(loops int) Queues {
	queues := make(Queues, loops)
	threads := &loop.Threads{Limit: loops}
	for i := range queues {
		queues[i].threads = threads
	}
	return queues
}

// Close does nothing. It lets the queues be kept across reloads.
func (Queues) Close() {}

// A waiter is a parked task.
type waiter struct {
	link    list.Link[waiter]
	task    *loop.Task
	socket  *loop.Conn
	since   loop.Instant
	evicted bool
}

// wait parks t until it may compute a step for a socket whose events wake it.
func (q *Queue) wait(t *loop.Task, socket *loop.Conn, s stage, deadline loop.Instant) error {
	// A client that has stopped sending before our answer cannot finish. Later, its last flight may be here.
	hasLeft := func() bool { return socket.Closed() || s == unanswered && socket.HungUp() }
	if hasLeft() {
		return io.EOF
	}
	nobodyWaits := q.waiting[begun].Len() == 0 && (s == begun || q.waiting[unanswered].Len() == 0)
	if nobodyWaits && q.hasRoomFor(s) && q.hasTime(t.Loop) {
		return nil
	}
	w := q.join(t, socket, s)
	defer q.leave(w, s)
	for {
		next := q.next(t.Loop)
		switch {
		case w.evicted:
			q.Unserved.Count(metric.Dropped, t.Loop.Now())
			return ErrOverload
		case hasLeft():
			if now := t.Loop.Now(); s == unanswered && now-w.since >= metric.Patience {
				q.Unserved.Count(metric.GaveUp, now)
			}
			return io.EOF
		case next == w && q.hasTime(t.Loop):
			return nil
		case next == w:
			t.WakeSoon()
		case next != nil:
			next.task.Wake()
		}
		if !t.Park(deadline) {
			return loop.ErrTimeout
		}
	}
}

func (q *Queue) join(t *loop.Task, socket *loop.Conn, s stage) *waiter {
	if s == unanswered {
		q.makeRoom(t.Loop)
	}
	w := &waiter{task: t, socket: socket, since: t.Loop.Now()}
	w.link.Item = w
	q.waiting[s].Push(&w.link)
	return w
}

func (q *Queue) leave(w *waiter, s stage) {
	if !w.evicted {
		q.waiting[s].Remove(&w.link)
	}
	q.wakeNext(w.task.Loop)
}

// makeRoom closes the clients that have waited longest. A backlog may take only half of the
// loop's connections, so that those who are served can reach their backends.
func (q *Queue) makeRoom(l *loop.Loop) {
	hellos, most := &q.waiting[unanswered], MaxWaiting
	if q.hasBacklog(l) && l.Budget > 0 {
		most = min(most, l.Budget/2+1)
	}
	// Two for each newcomer shrink the queue, but only while clients keep coming.
	for i := 0; i < 2 && hellos.Len() >= most; i++ {
		w := hellos.Oldest()
		hellos.Remove(&w.link)
		w.evicted = true
		w.socket.Reset()
		w.task.Wake()
	}
}

// next returns the waiter whose turn it is, or nil.
func (q *Queue) next(l *loop.Loop) *waiter {
	backlog := q.hasBacklog(l)
	switch {
	case q.waiting[begun].Len() > 0:
		return q.waiting[begun].Oldest()
	case !q.hasRoomFor(unanswered):
		return nil
	case backlog:
		return q.waiting[unanswered].Newest()
	}
	return q.waiting[unanswered].Oldest()
}

func (q *Queue) wakeNext(l *loop.Loop) {
	if w := q.next(l); w != nil {
		w.task.Wake()
	}
}

func (q *Queue) hasBacklog(l *loop.Loop) bool {
	oldest := q.waiting[unanswered].Oldest()
	q.backlog = oldest != nil && (q.backlog || l.Now()-oldest.since > backlogAge)
	return q.backlog
}

func (q *Queue) hasRoomFor(s stage) bool {
	return s == begun || q.offloads < offloadsPerLoop && time.Duration(q.offloads)*q.cost < workAhead
}

// hasTime tells whether this turn of the loop may begin another step.
func (q *Queue) hasTime(l *loop.Loop) bool {
	now := loop.Clock()
	if q.turn != l.Now() {
		share := minShare
		if q.pausedAt != loop.Never {
			share = min(max(now-q.pausedAt, minShare), maxShare)
		}
		q.turn = l.Now()
		q.shareEnd = now + share
		q.pausedAt = loop.Never
	}
	if now >= q.shareEnd && q.pausedAt == loop.Never {
		q.pausedAt = now
	}
	return now < q.shareEnd
}

// Compute runs f off the loop, for work that would hold it up. It may fail as [loop.Threads.Run] does.
func (q *Queue) Compute(t *loop.Task, f func()) error {
	cost := q.cost
	q.offloads++
	defer func() {
		q.cost = cost
		q.offloads--
		q.wakeNext(t.Loop)
	}()
	return q.threads.Run(t, func() {
		// A loop that shares the core would otherwise wait for several of the kernel's ticks.
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
		began := loop.Clock()
		f()
		cost = loop.Clock() - began
	})
}
