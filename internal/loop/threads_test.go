package loop

import (
	"io"
	"sync/atomic"
	"testing"
	"time"
)

func startLoop(t *testing.T) *Loop {
	l, err := New(0)
	if err != nil {
		t.Fatal(err)
	}
	go l.Run()
	t.Cleanup(l.Stop)
	return l
}

type client struct{ left atomic.Bool }

func (c *client) Cancelled() error {
	if c.left.Load() {
		return io.EOF
	}
	return nil
}

// offer has a new task run f on p. When it returns, f is running, queued or refused.
func offer(l *Loop, p *Threads, c Canceller, f func()) <-chan error {
	outcome := make(chan error, 1)
	l.Call(func() {
		l.Go(JobFunc(func(t *Task) {
			t.Client = c
			outcome <- p.Run(t, f)
		}))
	})
	l.Call(func() {})
	return outcome
}

// occupied returns one thread that is busy until release is called.
func occupied(newestFirst bool) (p *Threads, release func()) {
	p = &Threads{Limit: 1, NewestFirst: newestFirst}
	gate := make(chan struct{})
	p.Go(func() { <-gate })
	return p, func() { close(gate) }
}

func awaitBehind(p *Threads) {
	for _, behind := p.backlog(Clock()); !behind; _, behind = p.backlog(Clock()) {
		time.Sleep(10 * time.Millisecond)
	}
}

func TestQueuedWorkIsDroppedOnlyForAClientThatLeft(t *testing.T) {
	t.Parallel()
	l := startLoop(t)
	p, release := occupied(false)
	gone := new(client)
	gone.left.Store(true)
	var ran atomic.Int32
	count := func() { ran.Add(1) }
	owned, ownerless := offer(l, p, new(client), count), offer(l, p, nil, count)
	if err := <-offer(l, p, gone, count); err != ErrAbandoned {
		t.Errorf("for a client that left: %v", err)
	}
	release()
	if a, b := <-owned, <-ownerless; a != nil || b != nil || ran.Load() != 2 {
		t.Errorf("errors %v and %v, %d calls", a, b, ran.Load())
	}
}

func TestWaitingTasksLeaveConnectionsForOthers(t *testing.T) {
	t.Parallel()
	l := startLoop(t)
	l.Call(func() { l.Budget = 4 })
	p, release := occupied(false)
	var waiting []<-chan error
	for range 3 {
		waiting = append(waiting, offer(l, p, new(client), func() {}))
	}
	awaitBehind(p)
	if err := <-offer(l, p, new(client), func() {}); err != ErrBusy {
		t.Errorf("one too many: %v", err)
	}
	if err := <-offer(l, &Threads{Limit: 1}, new(client), func() {}); err != nil {
		t.Errorf("on other threads: %v", err)
	}
	release()
	for _, outcome := range waiting {
		if err := <-outcome; err != nil {
			t.Errorf("work that was admitted: %v", err)
		}
	}
}

func TestThreadsThatAreBehindMayTakeTheNewestFirst(t *testing.T) {
	t.Parallel()
	l := startLoop(t)
	p, release := occupied(true)
	order := make(chan string, 2)
	offer(l, p, nil, func() { order <- "old" })
	awaitBehind(p)
	offer(l, p, nil, func() { order <- "new" })
	release()
	if first, second := <-order, <-order; first != "new" || second != "old" {
		t.Errorf("%s, then %s", first, second)
	}
}
