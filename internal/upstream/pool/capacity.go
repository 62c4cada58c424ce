package pool

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

const (
	// leastStallTime is the shortest wait for a first answer that counts as a stall.
	leastStallTime = 50 * time.Millisecond
	// trialGap spaces the closes that test a suspicion, so that answers which
	// were coming anyway outnumber them.
	trialGap = 10 * time.Millisecond
	// proofs is how many stalls must end by a close before a capacity is confirmed.
	proofs         = 3
	firstProbeGap  = 100 * time.Millisecond
	lastProbeGap   = 2 * time.Second
	longestBackoff = 5 * time.Second
	longestControl = 400 * time.Millisecond
	// capacityMemory is how long a capacity stands without new evidence, and the time within which its proofs must come.
	capacityMemory = time.Minute
)

// A firstWait follows a new connection until its first answer.
type firstWait struct {
	link list.Link[firstWait]
	// dialed and connected order the events of all connections to the address.
	dialed, connected uint64
	since             loop.Instant
	stalled           bool
}

// A capacityFinder finds out whether each open connection occupies one of a backend's
// few processes or threads, so that further connections wait unseen in its accept queue.
//
// The sign is a new connection that gets no answer while others are served. A
// slow request looks the same, and so does a busy event loop that accepts one
// connection a turn. So the suspicion is tested by closing served connections,
// which must end stalls, and then by closing none, which must not. It is dropped
// as soon as more connections are served at once than when it arose; and since
// accept queues are first in, first out, an answer on one connection clears all
// that were made before it.
type capacityFinder struct {
	open, dialing int
	unanswered    list.List[firstWait]
	stalled       int
	events        uint64

	// suspectedLimit is how many connections were served when the suspicion arose, or 0.
	suspectedLimit int
	// most is the most that were served at once while others have been waiting.
	most int
	// waitsFrom is the earliest time from which a wait counts.
	waitsFrom loop.Instant
	// closes counts those that no answer has followed yet.
	closes    int
	lastClose loop.Instant
	backoff   time.Duration
	proved    int
	// provedSince is when the first proof came, and controlUntil the end of the pause after the last.
	provedSince, controlUntil loop.Instant
	lastProof                 loop.Instant

	// limit is suspectedLimit once it is confirmed, or 0.
	limit     int
	confirmed loop.Instant
	nextProbe loop.Instant
	probeGap  time.Duration
	// probe is the dial of the last connection that was let through above the limit, or 0.
	probe uint64
}

// stallTime returns how long a first answer may take, given how long answers usually do.
// While requests queue, a probe above the capacity must get the time to prove it wrong.
func stallTime(typical time.Duration, queueing bool) time.Duration {
	if queueing {
		return max(leastStallTime, 2*typical)
	}
	return max(leastStallTime, min(2*typical, 400*time.Millisecond))
}

func (f *capacityFinder) served() int { return f.open - f.dialing - f.unanswered.Len() }

// hasRoom tells whether a new connection would be served.
func (f *capacityFinder) hasRoom() bool { return f.limit == 0 || f.open < f.limit }

// admit tells whether to dial rather than queue. Now and then it lets one
// connection through above the capacity, to see whether that still holds.
func (f *capacityFinder) admit(now loop.Instant) bool {
	if f.limit > 0 && now-f.confirmed > capacityMemory {
		f.dropSuspicion(now)
	}
	if f.hasRoom() {
		return true
	}
	if now < f.nextProbe || f.open > f.limit {
		return false
	}
	f.probeGap = min(max(2*f.probeGap, firstProbeGap), lastProbeGap)
	f.nextProbe = now + f.probeGap
	return true
}

// reserve counts a connection from before its dial. It returns the dial's place among events.
func (f *capacityFinder) reserve() uint64 {
	f.open++
	f.dialing++
	f.events++
	return f.events
}

// reserveAdmitted is reserve for a connection that admit has let through.
func (f *capacityFinder) reserveAdmitted() uint64 {
	if f.hasRoom() {
		return f.reserve()
	}
	f.probe = f.reserve()
	return f.probe
}

// await starts the wait for a connection's first answer.
func (f *capacityFinder) await(t *firstWait, now loop.Instant) {
	f.events++
	t.link.Item = t
	t.connected = f.events
	t.since = now
	f.unanswered.Push(&t.link)
	if f.unanswered.Len() == 1 {
		f.most = f.served()
	}
}

func (f *capacityFinder) drop(t *firstWait) {
	f.unanswered.Remove(&t.link)
	if t.stalled {
		t.stalled = false
		f.stalled--
	}
}

// answered notes a connection's first answer.
func (f *capacityFinder) answered(t *firstWait, now loop.Instant, stallTime time.Duration) {
	if !t.link.Linked() {
		return
	}
	freed := t.stalled && f.closes > 0
	promptProbe := f.probe != 0 && t.dialed == f.probe && !t.stalled
	first := f.served() == 0 && f.suspectedLimit == 0 // with nothing served, no wait so far was our doing
	f.drop(t)
	for old := f.unanswered.Oldest(); old != nil && old.connected < t.dialed; old = f.unanswered.Oldest() {
		f.drop(old)
	}
	switch {
	case f.suspectedLimit > 0 && f.served() > f.suspectedLimit:
		f.dropSuspicion(now)
	case promptProbe:
		// Where connections close as fast as they answer, no more are ever seen served at once, however
		// many could be. The limit may also be right, so probes keep their pace if it is found again.
		next, gap := f.nextProbe, f.probeGap
		f.dropSuspicion(now)
		f.nextProbe = next
		f.probeGap = gap
	case first || f.served() > f.most:
		f.restartWaits(now) // the queue moves by itself
	case freed && now-f.lastClose <= stallTime:
		f.closes -= 1
		f.backoff = 0
		f.prove(now)
	case freed:
		f.closes -= 1
		f.proved = 0
	}
	f.closes = min(f.closes, f.stalled)
}

func (f *capacityFinder) prove(now loop.Instant) {
	if f.limit == 0 && now-f.lastProof < trialGap/2 {
		return // answers that come together are the end of one stall, not the effects of spaced closes
	}
	if f.limit == 0 && now-f.provedSince > capacityMemory {
		// Any backend pauses now and then, and a pause may happen to end just after a close.
		f.proved = 0
		f.controlUntil = loop.Never
	}
	f.lastProof = now
	f.proved++
	if f.proved == 1 {
		f.provedSince = now
	}
	switch {
	case f.proved < proofs:
	case f.limit > 0 || f.stalled == 0:
		f.confirm(now)
	case f.controlUntil == loop.Never:
		f.controlUntil = now + max(leastStallTime, min(2*(now-f.provedSince), longestControl))
	}
}

func (f *capacityFinder) confirm(now loop.Instant) {
	f.limit = f.suspectedLimit
	f.confirmed = now
	f.controlUntil = loop.Never
}

// restartWaits begins every wait anew.
func (f *capacityFinder) restartWaits(now loop.Instant) {
	for t := f.unanswered.Oldest(); t != nil && t.stalled; t = t.link.Newer() {
		t.stalled = false
	}
	f.most = f.served()
	f.waitsFrom = now
	f.stalled = 0
	f.closes = 0
	f.controlUntil = loop.Never
	f.proved = min(f.proved, proofs-1)
}

func (f *capacityFinder) dropSuspicion(now loop.Instant) {
	f.restartWaits(now)
	*f = capacityFinder{open: f.open, dialing: f.dialing, unanswered: f.unanswered, events: f.events, most: f.most, waitsFrom: now}
}

// closed notes the end of a connection, for any reason.
func (f *capacityFinder) closed(t *firstWait, now loop.Instant) {
	f.open--
	if t.link.Linked() {
		f.drop(t)
		f.closes = min(f.closes, f.stalled)
	} else if f.closes < f.stalled {
		f.closes += 1
		f.lastClose = now
	}
}

// review marks the connections that have waited too long, and returns when to look again, or Never.
func (f *capacityFinder) review(now loop.Instant, stallTime time.Duration) loop.Instant {
	if f.unanswered.Len() == 0 {
		f.controlUntil = loop.Never
		f.proved = min(f.proved, proofs-1)
		return loop.Never
	}
	if f.controlUntil != loop.Never && now >= f.controlUntil {
		f.confirm(now)
	}
	if f.closes > 0 && now-f.lastClose > stallTime+f.backoff {
		// The freed places went to someone else, or the requests are just slow.
		f.closes = 0
		f.backoff = min(2*f.backoff+stallTime, longestBackoff)
	}
	if f.served() == 0 {
		return now + stallTime
	}
	for t := range f.unanswered.All {
		if due := max(t.since, f.waitsFrom) + stallTime; !t.stalled && due > now {
			if f.stalled == 0 {
				return due
			}
			break
		} else if !t.stalled {
			f.suspect(t)
		}
	}
	if f.backoff > 0 && f.closes >= min(f.stalled, proofs) {
		return now + stallTime
	}
	return now + trialGap
}

func (f *capacityFinder) suspect(t *firstWait) {
	if f.stalled == 0 && f.limit == 0 && f.suspectedLimit != f.served() {
		f.suspectedLimit = f.served()
		f.proved = 0
		f.controlUntil = loop.Never
	}
	t.stalled = true
	f.most = max(f.most, f.served())
	f.stalled++
}

// need tells how sure it is that the backend's capacity is used up.
func (f *capacityFinder) need() need {
	if f.limit > 0 {
		return proven
	}
	return suspected
}

// owesClose tells whether a served connection should be closed now, for a stalled one.
func (f *capacityFinder) owesClose(now loop.Instant) bool {
	if f.closes >= f.stalled || f.limit == 0 && f.closes+f.proved >= proofs {
		return false
	}
	return f.limit > 0 && f.backoff == 0 || f.closes < proofs && now-f.lastClose >= trialGap
}
