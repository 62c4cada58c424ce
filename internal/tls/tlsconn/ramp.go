package tlsconn

import (
	"time"

	"warmline/internal/loop"
)

// A Ramp makes a connection's first records small, so that a client can use each as soon as its packets arrive.
type Ramp struct {
	// Threshold records are Low bytes at most, and as many more are High.
	Low, High int64
	Threshold int
	// Timeout is the pause after which it begins again.
	Timeout time.Duration
}

// A rampProgress is how far a connection has come on its ramp.
type rampProgress struct {
	Ramp
	records   int
	lastWrite loop.Instant
}

// RampRecords applies a ramp below the limit of [Conn.LimitRecords].
func (c *Conn) RampRecords(r Ramp) { c.ramp = &rampProgress{Ramp: r} }

// nextRecordSize returns the most plaintext for one more record.
func (c *Conn) nextRecordSize() int {
	size := int64(c.recordSize)
	if c.ramp != nil {
		size = min(size, c.ramp.step(c.socket.Loop.Now()))
	}
	return int(size)
}

func (c *rampProgress) step(now loop.Instant) int64 {
	if now-c.lastWrite > c.Timeout {
		c.records = 0
	}
	c.lastWrite = now
	c.records++
	switch {
	case c.records <= c.Threshold:
		return max(c.Low, minRecord)
	case c.records-c.Threshold <= c.Threshold:
		return max(c.High, minRecord)
	}
	return MaxRecord
}
