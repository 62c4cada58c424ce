package pool

import (
	"maps"
	"slices"

	"warmline/internal/loop"
	"warmline/internal/metric"
)

// A Fault says how an attempt at a request failed.
type Fault uint8

// The ways to fail.
const (
	FaultStale   Fault = iota // a reused connection was dead
	FaultLocal                // no port, descriptor or free connection in time
	FaultError                // refused, reset or closed
	FaultTimeout              // in connecting, sending or reading
	FaultHeader               // the response broke its protocol
	FaultStatus               // a status that *_next_upstream lists
	Faults
)

func (f Fault) String() string {
	return [Faults]string{"stale", "local", "error", "timeout", "invalid_header", "status"}[f]
}

// A CloseCause is a directive that keeps connections from being reused.
type CloseCause struct {
	// Where is its file and line, and Remedy a sentence that says what to write there.
	Where, Remedy string
}

// Add adds other counters, times a factor such as 1 or -1.
func (c *Counters) Add(other *Counters, factor int64) {
	c.Requests += factor * other.Requests
	c.Reused += factor * other.Reused
	c.Borrowed += factor * other.Borrowed
	c.FailedDials += factor * other.FailedDials
	c.LocalFaults += factor * other.LocalFaults
	c.PortFaults += factor * other.PortFaults
	c.Queued += factor * other.Queued
	c.UntilLimit += factor * other.UntilLimit
	metric.AddEach(c.Dials[:], other.Dials[:], factor)
	metric.AddEach(c.Closes[:], other.Closes[:], factor)
	metric.AddEach(c.Failures[:], other.Failures[:], factor)
	metric.AddEach(c.Retries[:], other.Retries[:], factor)
	c.ConnectTime.Add(&other.ConnectTime, factor)
	c.ResponseTime.Add(&other.ResponseTime, factor)
	c.Duration.Add(&other.Duration, factor)
	c.Responses.Add(&other.Responses, factor)
	c.Sent += factor * other.Sent
	c.Received += factor * other.Received
}

// Account returns a loop's counters, for that loop to add to.
func (d *Dest) Account(l *loop.Loop) *Account { return d.local(l).counters }

// NewSummedPool returns a pool for addresses that come and go. They share one
// set of counters, which therefore neither falls nor grows with their number.
func (m *Manager) NewSummedPool(name string) *Pool {
	p := m.NewPool(name)
	p.summed = make([]Account, len(p.shards))
	return p
}

// Summed returns a loop's counters for a pool from [Manager.NewSummedPool]. Only that loop may read them.
func (p *Pool) Summed(l *loop.Loop) *Account { return &p.summed[l.ID] }

func (p *Pool) newCounters(l *loop.Loop) *Account {
	if p.summed != nil {
		return &p.summed[l.ID]
	}
	return new(Account)
}

// Dests returns the addresses in use. Any goroutine may call it.
func (p *Pool) Dests() []*Dest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.dests))
}

// NoteCloseCauses names the directives that made the request ask for a close. The list must not change.
func (c *Conn) NoteCloseCauses(causes []CloseCause) { c.local.shard.causes = causes }

// CloseCauses returns what a loop last passed to [Conn.NoteCloseCauses]. Call it on that loop.
func (p *Pool) CloseCauses(l *loop.Loop) []CloseCause { return p.shards[l.ID].causes }

// SetDrained closes the idle connections, and from now on each that is returned; or ends that.
func (d *Dest) SetDrained(drained bool) {
	d.Pool.mu.Lock()
	defer d.Pool.mu.Unlock()
	d.retired.Store(drained || d.users == 0)
	if drained {
		d.closeIdle(everyBucket)
	} else if w := d.warm.Load(); w != nil {
		w.start()
	}
}
