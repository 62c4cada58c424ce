package httpd

import (
	"warmline/internal/list"
	"warmline/internal/loop"
)

const (
	// leastRead is how much a handler reads at once for a client that has no room.
	leastRead = 16 << 10
	// leastFirstRead is the same for the start of a response, which must be read in any case.
	leastFirstRead = 4 << 10
	// mostSpills is how many of a loop's responses are written to the disk at once. Reading ahead
	// is optional, and more threads would take the core from the loop.
	mostSpills = 2
)

// spillTurns keeps a disk that is behind from filling the memory: the responses that wait for it have read nothing yet.
type spillTurns struct {
	running int
	waiting list.List[spillWait]
}

type spillWait struct {
	link list.Link[spillWait]
	task *loop.Task
}

func (s *spillTurns) free() bool { return s.running < mostSpills }

func (s *spillTurns) wakeNext() {
	if w := s.waiting.Oldest(); w != nil && s.free() {
		w.task.Wake()
	}
}

func (o *Outbox) spillTurns() *spillTurns { return &o.r.home.spills }

// Behind tells that what is written now would have to wait for the client.
func (o *Outbox) Behind() bool { return o.stuck != loop.Never || o.spill.pending() > 0 }

// AwaitTurn parks a handler that reads ahead until the disk or the client can take more.
func (o *Outbox) AwaitTurn() {
	turns := o.spillTurns()
	mustWait := func() bool { return !turns.free() && o.Behind() && o.maySpill(1) && o.r.Cancelled() == nil }
	if !mustWait() {
		return
	}
	w := &o.spillWait
	w.task = o.r.Task
	w.link.Item = w
	turns.waiting.Push(&w.link)
	for mustWait() {
		w.task.Park(loop.Never)
	}
	turns.waiting.Remove(&w.link)
	turns.wakeNext()
}

// A measuredSink knows about how much of n bytes a write would take now.
type measuredSink interface{ SendRoom(n int) int }

// ReadSize returns how much, up to most, a handler should fetch for its next write. What the
// client cannot take has to wait in memory, so large reads are for clients that keep up.
func (r *Request) ReadSize(most int) int { return r.readSize(leastRead, most) }

func (r *Request) readSize(least, most int) int {
	o := &r.Main.Outbox
	sink, measured := o.sink.(measuredSink)
	if most <= least || !measured {
		return most
	}
	size := least
	if o.ahead.File > o.spill.written+FileChunk && o.spillTurns().free() {
		size = min(most, FileChunk)
	}
	if size < most && o.direct() {
		size = max(size, sink.SendRoom(most))
	}
	return size
}

// FirstReadSize is ReadSize before the response has begun. A connection
// to itself is then taken to have room, which saves asking the kernel.
func (r *Request) FirstReadSize(most int) int {
	if _, alone := r.Main.Outbox.sink.(*loop.Conn); alone {
		return most
	}
	return r.readSize(leastFirstRead, most)
}

// mayQueue tells whether n bytes that the client has not taken may be copied to the queue.
func (o *Outbox) mayQueue(n int, mode Mode) bool {
	return n <= CopyLimit && o.stuck == loop.Never || o.hasRoomFor(n, mode)
}

func (o *Outbox) hasRoomFor(n int, mode Mode) bool {
	limit := o.ahead.Memory
	switch {
	case n == 0:
		return true
	case limit == 0 && mode == Last:
		return false // the request would wait for the client anyway
	case limit == 0, o.spill.pending() > 0 && o.maySpill(n):
		limit = CopyLimit
	}
	return int64(o.queue.Len()+n) <= limit
}

func (o *Outbox) maySpill(n int) bool {
	return o.spill.written+int64(o.queue.Len()+n) <= o.ahead.File
}

// overflow passes on what may not be queued, without copying it.
func (o *Outbox) overflow(p []byte) error {
	if o.maySpill(len(p)) && o.spillQueue() && o.spillBytes(p) {
		o.pump()
		return o.err
	}
	return o.sendInPlace(p)
}

// sendInPlace parks until the client has taken p. This way all the slow clients of one cached entry share its memory.
func (o *Outbox) sendInPlace(p []byte) error {
	_ = o.Drain() // a failure stays in o.err
	for len(p) > 0 && o.err == nil {
		sent, blocked := 0, loop.ErrAgain
		if allowed := o.allowance(int64(len(p))); allowed > 0 {
			sent, blocked = o.send(p[:allowed], nil, false)
		}
		p = p[sent:]
		if blocked == loop.ErrAgain && len(p) > 0 {
			o.awaitClient()
		}
	}
	return o.err
}

// enforceLimit brings the queue within its limit.
func (o *Outbox) enforceLimit() error {
	for o.err == nil && int64(o.queue.Len()) > max(o.ahead.Memory, holdLimit) {
		if o.maySpill(0) {
			o.spillQueue()
			o.pump()
		} else {
			o.awaitClient()
		}
	}
	return o.err
}
