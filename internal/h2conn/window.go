package h2conn

import (
	"time"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

const (
	// widestWindow is what a stream's window grows to: 25 MB/s for a peer that is 40 ms away.
	widestWindow = 1 << 20
	// SessionGrowth is the most by which the windows of one session's streams grow in all, and LoopGrowth of one loop's.
	SessionGrowth = 4 << 20
	LoopGrowth    = 16 << 20
	// A window that is used up within briskRound grows, and one that lasts for slowRound shrinks.
	briskRound, slowRound = 500 * time.Millisecond, 2 * time.Second
	growthFactor          = 4
)

// A WindowFund is what the streams of one loop have added to their windows, any of which may come to lie unread.
type WindowFund struct{ lent int64 }

// growth is how a stream's window follows the speed at which its body is sent and read.
type growth struct {
	fund *WindowFund
	// base is the window that is the stream's own, and borrowed what the fund has added.
	base, borrowed int64
	// A round ends when a window's worth has been read.
	roundBegan loop.Instant
	roundRead  int64
}

// Widen lets the peer send that much ahead of TryRead, and more from the fund while the body moves fast.
func (st *Stream) Widen(window int64, fund *WindowFund) {
	if st.growth.fund == nil {
		st.window = max(st.window, window)
		st.growth = growth{fund: fund, base: st.window, roundBegan: st.session.socket.Loop.Now()}
	}
}

func (st *Stream) adaptWindow(read int) {
	g, s := &st.growth, st.session
	if g.fund == nil {
		return
	}
	g.roundRead += int64(read)
	now := s.socket.Loop.Now()
	// A sender does not use the last bytes of a window exactly.
	if usedUp := g.roundRead >= st.window*3/4; usedUp || now-g.roundBegan > slowRound {
		if took := now - g.roundBegan; took <= briskRound {
			affordable := g.base + g.borrowed + min(SessionGrowth-s.borrowed, LoopGrowth-g.fund.lent)
			st.window = max(st.window, min(st.window*growthFactor, widestWindow, affordable))
		} else if took > slowRound {
			st.window = max(st.window/growthFactor, g.base)
		}
		g.roundBegan = now
		g.roundRead = 0
	}
	// What the peer has been allowed cannot be taken back, and counts until it is read.
	st.borrow(max(st.window, st.receiveWindow+int64(st.in.Len())) - g.base)
}

// borrow makes the stream's debt to the fund that much.
func (st *Stream) borrow(total int64) {
	if g := &st.growth; g.fund != nil {
		change := total - g.borrowed
		g.borrowed = total
		g.fund.lent += change
		st.session.borrowed += change
	}
}

// reopen returns to the peer what has been read, once that is worth a frame.
func (st *Stream) reopen() {
	if owed := st.window - st.receiveWindow - int64(st.in.Len()); owed > st.window/4 && !st.gotEnd && !st.closed {
		st.receiveWindow += owed
		st.session.queueWords(http2.WindowUpdate, st.ID, uint32(owed))
	}
}

// credit returns bytes to the connection's window.
func (s *Session) credit(n int) {
	const step = 1 << 20
	s.owed += int64(n)
	if s.owed >= step {
		s.queueWords(http2.WindowUpdate, 0, uint32(s.owed))
		s.receiveWindow += s.owed
		s.owed = 0
	}
}
