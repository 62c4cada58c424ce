package stream

import (
	"io"

	"warmline/internal/loop"
)

const (
	// bulkSize is the read from which splicing costs less than copying.
	bulkSize = 16 << 10
	// bytesPerTurn and readsPerTurn are what a flow may move before other sessions get a turn.
	bytesPerTurn, readsPerTurn = 2 << 20, 64
)

// A flow is one direction of a TCP session. It reads only what the other side can
// take, so it holds a buffer only for the little that a full socket has refused.
type flow struct {
	from, to *loop.Conn
	pending  loop.Buffer
	pace     pace
	// readErr is why the source has ended, and writeErr why the destination takes no more.
	readErr, writeErr error
	// bulk tells that the last read was large.
	bulk bool
	// shut tells that the source's end was passed on.
	shut bool
}

// A progress is what one call of pump did.
type progress struct {
	read, written int
	// more tells that it stopped only to let others run.
	more bool
}

// pump moves what it can. size is the most to copy at once.
func (f *flow) pump(l *loop.Loop, size int) (p progress) {
	for reads := 0; ; reads++ {
		p.written += f.flush(l)
		if f.pending.Len() > 0 || !f.mayRead(l) {
			break
		}
		if reads == readsPerTurn || p.read >= bytesPerTurn {
			p.more = true
			break
		}
		var n int
		var err error
		if f.bulk && f.from.Layer == nil && f.to.Layer == nil && f.pace.perSecond == 0 && l.CanSplice() {
			n, err = f.splice(&p)
		} else {
			n, err = f.from.TryRead(f.pending.Room(l, size)[:f.pace.limit(size)])
			f.pending.Grew(n)
		}
		p.read += n
		f.noteRead(l, n, size, err)
	}
	if !f.to.Writable() {
		f.from.BoundReceiveBuffer()
	}
	f.pending.Shrink(l)
	return p
}

func (f *flow) mayRead(l *loop.Loop) bool {
	return f.from.Readable() && f.to.Writable() && f.readErr == nil && f.writeErr == nil && !f.pace.paused(l.Now())
}

func (f *flow) noteRead(l *loop.Loop, n, size int, err error) {
	if err != loop.ErrAgain {
		f.readErr = err
		f.bulk = n >= min(size, bulkSize)
	}
	f.pace.spend(l.Now(), n)
}

// splice asks for a little even if the destination seems full, since only a refusal makes the kernel report room later.
func (f *flow) splice(p *progress) (int, error) {
	n, err := f.from.SpliceIn(max(f.to.SendRoom(loop.PipeSize), bulkSize))
	if n > 0 {
		var sent int
		sent, f.writeErr = f.to.SpliceOut(n, true, &f.pending)
		p.written += sent
	}
	return n, err
}

func (f *flow) flush(l *loop.Loop) (written int) {
	for f.pending.Len() > 0 && f.writeErr == nil {
		n, err := f.to.TryWrite(f.pending.Bytes(), nil, false)
		f.pending.Consume(n)
		written += n
		if err == loop.ErrAgain {
			return written
		}
		f.writeErr = err
	}
	if f.writeErr != nil {
		f.pending.Release(l)
	}
	return written
}

// drained tells that the source has ended, and that the kernel has all that it sent.
func (f *flow) drained() bool {
	return f.readErr != nil && f.pending.Len() == 0 && f.to.Flush() != loop.ErrAgain
}

// failed tells that the source has ended other than by closing.
func (f *flow) failed() bool { return f.readErr != nil && f.readErr != io.EOF }

// passEnd tells the destination that the source has closed, once.
func (f *flow) passEnd() {
	if !f.shut && f.drained() {
		f.shut = true
		_ = f.to.CloseWrite() // the other flow finds out if the peer has gone
	}
}
