package loop

import "container/heap"

// A Timer calls its handler at a deadline. Most deadlines are put off again
// and again and never come, so putting one off only stores a number: the heap
// is corrected when the old deadline arrives.
type Timer struct {
	loop    *Loop
	handler Handler
	due     Instant
	filed   Instant // its key in the heap, or Never
	index   int
}

// Init ties the timer to a loop and a handler.
func (t *Timer) Init(l *Loop, handler Handler) {
	t.loop = l
	t.handler = handler
}

// Set moves the deadline. Never stops the timer.
func (t *Timer) Set(due Instant) {
	t.due = due
	if due != Never && (t.filed == Never || due < t.filed) {
		t.file()
	}
}

// Due returns the deadline, or Never if the timer is stopped.
func (t *Timer) Due() Instant { return t.due }

// Cancel stops the timer and makes the loop let go of it.
func (t *Timer) Cancel() {
	t.due = Never
	if t.filed != Never {
		heap.Remove(&t.loop.timers, t.index)
		t.filed = Never
	}
}

func (t *Timer) file() {
	inHeap := t.filed != Never
	t.filed = t.due
	if inHeap {
		heap.Fix(&t.loop.timers, t.index)
	} else {
		heap.Push(&t.loop.timers, t)
	}
}

// correctEarliest refiles the timers at the top of the heap that were put off or stopped, so that they wake nobody.
func (l *Loop) correctEarliest() {
	const mostAtOnce = 16
	for i := 0; i < mostAtOnce && len(l.timers) > 0; i++ {
		switch t := l.timers[0]; t.due {
		case t.filed:
			return
		case Never:
			t.Cancel()
		default:
			t.file()
		}
	}
}

func (l *Loop) fireTimers() {
	for l.timers.anyFiledBy(l.now) {
		t := l.timers[0]
		if t.due > l.now {
			t.file()
			continue
		}
		fires := t.due != Never
		t.Cancel()
		if fires {
			t.handler.OnEvent()
			l.runReady()
		}
	}
}

type timerHeap []*Timer

func (h timerHeap) earliest() Instant {
	if len(h) == 0 {
		return Never
	}
	return h[0].filed
}

func (h timerHeap) anyFiledBy(now Instant) bool { return len(h) > 0 && h[0].filed <= now }

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].filed < h[j].filed }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *timerHeap) Push(item any) {
	t := item.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
