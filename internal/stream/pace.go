package stream

import (
	"time"

	"warmline/internal/loop"
)

// A pace holds one direction of a session to a rate. The zero pace allows any.
type pace struct {
	// perSecond is in bytes.
	perSecond int64
	// paidUntil is when the bytes so far will have taken their time.
	paidUntil loop.Instant
}

// slack is how far a pace may run ahead or catch up, so that a high rate needs few timers and loses nothing to their lateness.
const slack = 5 * time.Millisecond

// spend accounts for bytes that were read.
func (p *pace) spend(now loop.Instant, n int) {
	if p.perSecond > 0 {
		p.paidUntil = max(p.paidUntil, now-slack) + time.Duration(int64(n)*int64(time.Second)/p.perSecond)
	}
}

// paused tells that nothing may be read before paidUntil.
func (p *pace) paused(now loop.Instant) bool { return p.paidUntil > now+slack }

// limit cuts a read down to a second's worth.
func (p *pace) limit(n int) int {
	if p.perSecond > 0 {
		return int(min(int64(n), p.perSecond))
	}
	return n
}
