package pool

import (
	"sync/atomic"
	"time"

	"warmline/internal/loop"
)

const (
	warmTimeout    = 5 * time.Second
	firstWarmPause = 20 * time.Millisecond
	lastWarmPause  = 5 * time.Second
)

// A prewarmer opens a Dest's share of min= ahead of need.
type prewarmer struct {
	dest    *Dest
	want    Want
	running atomic.Bool
}

// KeepWarm keeps n connections of a kind open, or none. Any goroutine may call it.
func (d *Dest) KeepWarm(n int, key Key, handshake Handshaker) {
	if n == 0 && d.floor.Load() == 0 {
		return
	}
	w := &prewarmer{dest: d, want: Want{Key: key, Handshake: handshake}}
	d.warm.Store(w)
	d.floor.Store(int32(n))
	w.start()
}

func (w *prewarmer) wanted() bool {
	d := w.dest
	return d.warm.Load() == w && !d.retired.Load() && d.open.Load() < d.floor.Load()
}

func (w *prewarmer) start() {
	if loops := w.dest.Pool.manager.loops; len(loops) > 0 && w.wanted() && !w.running.Swap(true) {
		loops[0].Post(func() { loops[0].Go(w) })
	}
}

// Run dials until the floor is reached, and pauses ever longer while that does not help.
func (w *prewarmer) Run(t *loop.Task) {
	l := w.dest.local(t.Loop)
	for pause := firstWarmPause; w.wanted(); pause = min(2*pause, lastWarmPause) {
		for n := w.dest.floor.Load(); n > 0 && w.wanted() && w.open(t, l); n-- {
		}
		t.Sleep(t.Loop.After(pause))
	}
	w.running.Store(false)
	w.start()
}

func (w *prewarmer) open(t *loop.Task, l *local) bool {
	s := w.dest.server
	s.mu.Lock()
	if !s.capacity.hasRoom() || s.capacity.stalled > 0 || t.Loop.Budget > 0 && t.Loop.Sockets() >= t.Loop.Budget*3/4 {
		s.unlock()
		return false
	}
	dialed := s.capacity.reserve()
	s.unlock()
	want := w.want
	want.Deadline = t.Loop.After(warmTimeout)
	c, err := l.dial(t, &want, dialed, DialedWarm)
	if err != nil {
		return false
	}
	c.Handler = (*idleConn)(c)
	if w.dest.retired.Load() {
		c.close(ClosedRetired)
	} else {
		l.keep(c, w.dest.Pool.Policy())
	}
	return true
}
