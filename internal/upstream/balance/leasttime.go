package balance

import (
	"math"
	"sync/atomic"
	"time"

	"warmline/internal/loop"
)

// A Timing says which of a group's response times are measured.
type Timing struct {
	// Until is the point of a response that ends its time.
	Until Milestone
	// InFlight counts requests that have not got there too.
	InFlight bool
}

// A Milestone is a point of a response.
type Milestone uint8

// The milestones.
const (
	Untimed Milestone = iota
	// Header is when an answer is accepted, which for a stream session is when it has its connection.
	Header
	FirstByte
	LastByte
)

// sameTime is the time below which servers are equally fast, so that noise does not choose among them.
const sameTime = 20 * time.Millisecond

// A responseTimes is a server's response times. Loops that race may lose a sample, which an average can spare.
type responseTimes struct {
	average atomic.Int64
	// started is when the latest request began.
	started atomic.Int64
	// running has the requests being timed in its low bits, and above them the
	// sum of their starts in milliseconds, which may wrap, so that both change at once.
	running atomic.Uint64
}

const runningBits = 22

func runningEntry(began loop.Instant) uint64 { return uint64(began.Milliseconds())<<runningBits | 1 }

// StartTiming is for a group with a Timing. [Member.StopTiming] follows.
func (m *Member) StartTiming(now loop.Instant) {
	m.times.started.Store(int64(now))
	m.times.running.Add(runningEntry(now))
}

// StopTiming ends a request's time. reached tells that it got to the group's milestone.
func (m *Member) StopTiming(began, now loop.Instant, reached bool) {
	m.times.running.Add(-runningEntry(began))
	// A quick failure must not attract requests.
	if took, average := int64(now-began), m.times.average.Load(); reached && average == 0 {
		m.times.average.Store(max(took, 1))
	} else if reached || m.group.Timing.InFlight && took > average {
		m.times.average.Store(average + (took-average)/4)
	}
}

// responseTime is what a request may expect. The average halves for each
// fail_timeout without a request, so that a slow server is tried again.
func (m *Member) responseTime(now loop.Instant) float64 {
	expected := float64(m.times.average.Load())
	if idle := now - loop.Instant(m.times.started.Load()); idle > time.Second {
		expected *= math.Exp2(-float64(idle) / float64(m.FailTimeout+time.Second))
	}
	if running := m.times.running.Load(); m.group.Timing.InFlight && running%(1<<runningBits) > 0 {
		n := running % (1 << runningBits)
		waited := int64(n*runningEntry(now)-running) >> runningBits
		expected = max(expected, float64(waited)/float64(n)*float64(time.Millisecond))
	}
	return max(expected, float64(sameTime))
}

// delay is lower for the server that least_time prefers.
func (m *Member) delay(now loop.Instant) float64 {
	return m.responseTime(now) * float64(m.Active()+1) / float64(m.Weight)
}

type leastTime struct{ *Rotation }

// LeastTime chooses by response time and requests, for the weight. Ties go round robin. The group needs a Timing.
func LeastTime(r *Rotation) Balancer { return leastTime{r} }

func (b leastTime) Choose(p *Pick) *Member {
	var best *Member
	least, idle := math.Inf(1), true
	for _, m := range b.Members {
		if !p.eligible(m) {
			continue
		}
		if delay := m.delay(p.now); delay < least {
			best = m
			least = delay
		}
		idle = idle && m.Active() == 0
	}
	tied := func(m *Member) bool { return m.delay(p.now) <= least }
	if idle { // weights are then a matter of turns, or the heaviest server would get every request
		least = math.Inf(1)
		for _, m := range b.Members {
			if p.eligible(m) {
				least = min(least, m.responseTime(p.now))
			}
		}
		tied = func(m *Member) bool { return m.responseTime(p.now) <= least }
	}
	if m := b.chooseAmong(p, tied); m != nil {
		return m
	}
	return best
}
