package mirror

import (
	"warmline/internal/http/httpd"
	"warmline/internal/list"
	"warmline/internal/loop"
)

// A load is one loop's copies in flight. At most a third of worker_connections run, so that a slow mirror
// leaves connections for real requests. Further copies wait, and each holds the client's connection that it
// came from: that bounds them, and none is dropped.
type load struct {
	running int
	waiting list.List[turn]
	_       [32]byte // a cache line of its own
}

type loads []load

func (loads) Close() {}

// A turn is a copy's place in the queue. A nil turn has come.
type turn struct {
	link list.Link[turn]
	// sleepers are the tasks, of the copy and of the original, that wait for it.
	sleepers []*loop.Task
}

// join returns the turn of a new copy of r.
func (l *load) join(r *httpd.Request) *turn {
	if budget := r.Loop.Budget; budget == 0 || l.running < max(budget/3, 1) {
		l.running++
		return nil
	}
	t := new(turn)
	t.link.Item = t
	l.waiting.Push(&t.link)
	originals.Get(r).last = t
	return t
}

// leave passes a finished copy's place to the next.
func (l *load) leave() {
	next := l.waiting.Oldest()
	if next == nil {
		l.running--
		return
	}
	l.waiting.Remove(&next.link)
	for _, task := range next.sleepers {
		task.Wake()
	}
}

func (t *turn) await(task *loop.Task) {
	if t == nil {
		return
	}
	t.sleepers = append(t.sleepers, task)
	for t.link.Linked() {
		task.Park(loop.Never)
	}
}

// An original is a request some of whose copies had to wait.
type original struct{ last *turn }

var originals = httpd.NewSlot[original]()

// Reset implements [session.State].
func (o *original) Reset() { o.last = nil }

// awaitCopies holds a request that has been answered until all of its copies run.
func awaitCopies(r *httpd.Request) {
	if o := originals.Peek(r); o != nil {
		o.last.await(r.Task)
	}
}
