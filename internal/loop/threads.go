package loop

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/list"
)

// The reasons why offloaded work was not done.
var (
	// ErrAbandoned means that the client left while the work was queued.
	ErrAbandoned = errors.New("the client has left")
	// ErrBusy means that the threads are too far behind to take the work.
	ErrBusy = errors.New("too many requests are waiting for it")
)

// NotRun tells the errors of work that was dropped before it began.
func NotRun(err error) bool { return errors.Is(err, ErrAbandoned) || errors.Is(err, ErrBusy) }

const (
	// longWait is the time in a queue from which threads count as behind. Nothing is
	// dropped sooner, as a client that has only shut its sending side looks like one that left.
	longWait = 500 * time.Millisecond
	// maxQueued is the length of a queue at which new work is refused.
	maxQueued = 65536
)

// Threads run one kind of work that blocks or is slow, so that no loop has to.
// Each kind has its own, and so cannot starve another. Any loop may use them.
//
// A thread is a goroutine that lives while there is work. One that waits in
// the kernel holds a thread of the system, so the limit bounds those too.
type Threads struct {
	// Limit is how many functions run at once.
	Limit int
	// NewestFirst reverses the queue while the threads are behind. Under lasting
	// overload the oldest work is for clients that are about to give up, and
	// serving it in order would serve nobody.
	NewestFirst bool

	mu      sync.Mutex
	running atomic.Int32 // changes only under mu
	queue   list.List[offload]
}

// An offload is one function on its way through Threads.
type offload struct {
	link   list.Link[offload]
	work   func()
	queued Instant
	// done, unless nil, is posted to home afterwards.
	home     *Loop
	done     func()
	finished bool
	panicked error
}

// Run calls f on one of the threads, and parks t until it has returned. f must
// not touch what belongs to the loop. If the task has a [Task.Client], f may
// not be called at all: the error is then ErrAbandoned or ErrBusy.
func (p *Threads) Run(t *Task, f func()) error { return p.run(t, f, terms{refusable: true}) }

// RunUnlessBehind is Run for work that is not worth a long wait. It then returns ErrBusy.
func (p *Threads) RunUnlessBehind(t *Task, f func()) error { return p.run(t, f, terms{optional: true}) }

// RunAlways is Run for a part of work that has begun and has no way to fail. It is neither refused nor dropped.
func (p *Threads) RunAlways(t *Task, f func()) {
	client := t.Client
	t.Client = nil
	defer func() { t.Client = client }()
	_ = p.run(t, f, terms{}) // without a client there is no error
}

// Computing is for short stretches of arithmetic, such as compression, that would delay a loop's other requests.
var Computing = Threads{Limit: max(runtime.GOMAXPROCS(0), 2)}

// terms say when queued work is given up, besides when its client has left.
type terms struct {
	// refusable is false for the later parts of work that has begun.
	refusable bool
	// optional work is given up after a long wait, even without a client.
	optional bool
}

func (p *Threads) run(t *Task, f func(), terms terms) error {
	terms.refusable = terms.refusable && t.Client != nil
	length, behind := p.backlog(t.Loop.now)
	if behind && terms.optional || terms.refusable && (length >= maxQueued || behind && t.Loop.crowded(1)) {
		return ErrBusy
	}
	o := t.newOffload(f)
	if started := p.submit(o); !started {
		if err := p.awaitTurn(t, o, terms); err != nil {
			return err
		}
	}
	for !o.finished {
		t.Park(Never)
	}
	if o.panicked != nil {
		panic(o.panicked)
	}
	return nil
}

func (t *Task) newOffload(f func()) *offload {
	if t.offload == nil {
		t.offload = &offload{home: t.Loop, done: func() {
			t.offload.finished = true
			t.Wake()
		}}
	}
	o := t.offload
	o.work = f
	o.finished = false
	o.panicked = nil
	return o
}

// crowded tells whether, with so many more, the tasks that wait for threads would leave too few connections for the others.
func (l *Loop) crowded(more int) bool { return l.Budget > 0 && l.awaitingThreads+more > l.Budget*3/4 }

// awaitTurn returns an error if it has taken o out of the queue again.
func (p *Threads) awaitTurn(t *Task, o *offload, terms terms) error {
	l := t.Loop
	l.awaitingThreads++
	defer func() { l.awaitingThreads-- }()
	review := l.After(longWait)
	for !o.finished && l.now < review {
		t.Park(review)
	}
	for !o.finished {
		var reason error
		switch {
		case t.Client != nil && t.Client.Cancelled() != nil:
			reason = ErrAbandoned
		case terms.optional, terms.refusable && l.crowded(0):
			reason = ErrBusy
		}
		if reason != nil && p.withdraw(o) {
			return reason
		}
		t.Park(Never)
	}
	return nil
}

// Go calls f on one of the threads without waiting for it. It is never refused, so
// it is for work whose amount something else bounds, such as closing open files.
func (p *Threads) Go(f func()) { p.submit(&offload{work: f}) }

func (p *Threads) backlog(now Instant) (length int, behind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := p.queue.Oldest()
	return p.queue.Len(), oldest != nil && now-oldest.queued >= longWait
}

func (p *Threads) saturated() bool { return int(p.running.Load()) >= max(p.Limit, 1) }

func (p *Threads) submit(o *offload) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.saturated() {
		p.running.Add(1)
		go p.serve(o)
		return true
	}
	o.link.Item = o
	o.queued = Clock()
	p.queue.Push(&o.link)
	return false
}

func (p *Threads) withdraw(o *offload) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !o.link.Linked() {
		return false
	}
	p.queue.Remove(&o.link)
	o.work = nil
	return true
}

func (p *Threads) serve(o *offload) {
	for o != nil {
		o.call()
		o = p.next()
	}
}

// next takes work from the queue. If there is none, the calling thread must end.
func (p *Threads) next() *offload {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.queue.Oldest()
	if o == nil {
		p.running.Add(-1)
		return nil
	}
	if p.NewestFirst && Clock()-o.queued >= longWait {
		o = p.queue.Newest()
	}
	p.queue.Remove(&o.link)
	return o
}

func (o *offload) call() {
	defer func() {
		if cause := recover(); cause != nil {
			o.panicked = Panic(cause)
		}
		o.work = nil
		if o.done != nil {
			o.home.Post(o.done)
		}
	}()
	o.work()
}
