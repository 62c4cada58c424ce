package pool

import (
	"math"
	"time"

	"warmline/internal/loop"
)

const (
	// A connection beyond the latest peak is let go for every requestsPerClose
	// requests that did without it, which keeps reuse above 99%.
	requestsPerClose = 150
	// A peak that does not come again within peakMemory fades by half each second.
	peakMemory = 15 * time.Second
)

// Demand decides how many connections "keepalive auto" keeps to one server.
// It is exported so that logs can be replayed through it.
type Demand struct {
	level   float64
	reached loop.Instant // when the level was last needed
	updated loop.Instant
}

// DemandInterval is how often Update is called.
const DemandInterval = time.Second

// Update takes the most requests in flight at once, and the number of requests, since the last call.
func (d *Demand) Update(now loop.Instant, peak int, requests int64) {
	d.level -= float64(requests) / requestsPerClose
	if faded := min(now-d.reached-peakMemory, now-d.updated); faded > 0 {
		d.level = float64(peak) + (d.level-float64(peak))*math.Exp2(-faded.Seconds())
	}
	if float64(peak) >= d.level*0.9 {
		d.reached = now
	}
	d.level = max(d.level, float64(peak))
	d.updated = now
}

// Need returns how many connections to keep, busy and idle together.
func (d *Demand) Need() int { return max(1, int(d.level+0.5)) }

const (
	churnWindow = 10 * time.Second
	// churnLimit is how many needless dials in a window deserve a warning.
	churnLimit = 32
)

// churn watches one loop of a block with "keepalive N" for dials that a larger N would have saved.
type churn struct {
	active, peak, earlierPeak int
	evicted, redialed         int
	windowEnd                 loop.Instant
}

func (c *churn) lent() {
	c.active++
	c.peak = max(c.peak, c.active)
}

func (c *churn) needed() int { return max(c.peak, c.earlierPeak) }

// dialed tells whether the pool is now known to be too small.
func (c *churn) dialed(now loop.Instant) bool {
	if now >= c.windowEnd {
		*c = churn{active: c.active, peak: c.active, earlierPeak: c.peak, windowEnd: now + churnWindow}
	}
	if c.evicted > c.redialed {
		c.redialed++
	}
	return c.redialed >= churnLimit
}
