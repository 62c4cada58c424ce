package h2conn

import (
	"time"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

// Frames that carry no message run up a debt, which time and real traffic pay off.
const (
	mostDebt     = 1000
	frameCost    = 1
	bytesPerCost = 64
	// resetCost is for a stream that the client resets within hastyReset, or makes us reset.
	resetCost  = 3
	hastyReset = 20 * time.Millisecond
	// earning is for each frame of a message.
	earning = 4
	// bytesPerUpdate is the smallest step in which a client is expected to return what it was sent.
	bytesPerUpdate = 128
	forgiveOne     = 10 * time.Millisecond
)

// errFlood ends a session whose client sends too many frames that carry nothing.
var errFlood = &http2.Violation{Code: http2.EnhanceYourCalm, What: "too many frames that carry nothing: http2 flood detected"}

type guard struct {
	debt     int
	forgiven loop.Instant
	// updates is how many window updates are still due, which may come long after their data.
	updates int64
}

// earn allows some credit, as the answers to a burst of frames come after all of it.
func (g *guard) earn() { g.debt = max(g.debt-earning, -mostDebt) }

// sent notes a DATA frame, which the client may return to two windows.
func (g *guard) sent(bytes int) {
	g.earn()
	g.updates += 2 * int64(1+bytes/bytesPerUpdate)
}

// owe adds to the debt, and tells whether that is still bearable.
func (g *guard) owe(cost int, now loop.Instant) bool {
	if paid := (now - g.forgiven) / forgiveOne; paid > 0 {
		g.debt = max(g.debt-int(paid), min(g.debt, 0))
		g.forgiven += paid * forgiveOne
	}
	g.debt += cost
	return g.debt <= mostDebt
}

func (s *Session) charge(cost int) {
	if s.Server && !s.guard.owe(cost, s.socket.Loop.Now()) {
		s.Fail(errFlood)
	}
}
