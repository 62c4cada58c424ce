package pool

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

const (
	// leastPatience is the shortest wait for a first answer that counts as a stall.
	leastPatience = 50 * time.Millisecond
	// trialGap spaces the closes that test a suspicion, so that answers which
	// were coming anyway outnumber them.
	trialGap = 10 * time.Millisecond
	// proofs is how many stalls must end by a close before a capacity is believed.
	proofs         = 3
	firstProbeGap  = 100 * time.Millisecond
	lastProbeGap   = 2 * time.Second
	longestBackoff = 5 * time.Second
	longestControl = 400 * time.Millisecond
	// capacityMemory is how long a capacity stands without new evidence.
	capacityMemory = time.Minute
)

// A ticket follows a new connection until its first answer.
type ticket struct {
	link list.Link[ticket]
	// dialed and connected order the events of all connections to the address.
	dialed, connected uint64
	since             loop.Instant
	stalled           bool
}

// workers finds out whether each open connection holds one of a backend's
// workers, so that further connections wait unseen in its accept queue.
//
// The sign is a new connection that gets no answer while others are served. A
// slow request looks the same, and so does a busy event loop that accepts one
// connection a turn. So the suspicion is tested by closing served connections,
// which must end stalls, and then by closing none, which must not. It is dropped
// as soon as more connections are served at once than when it arose; and since
// accept queues are first in, first out, an answer on one connection clears all
// that were made before it.
type workers struct {
	open, dialing int
	unanswered    list.List[ticket]
	stalled       int
	events        uint64

	// ceiling is how many connections were served when the suspicion arose, or 0.
	ceiling int
	// most is the most that were served at once while others have been waiting.
	most int
	// calmSince is the earliest time from which a wait counts.
	calmSince loop.Instant
	// closes counts those that no answer has followed yet.
	closes    int
	lastClose loop.Instant
	backoff   time.Duration
	proved    int
	// provedSince is when the first proof came, and controlUntil the end of the pause after the last.
	provedSince, controlUntil loop.Instant

	// capacity is the ceiling once it is believed.
	capacity  int
	confirmed loop.Instant
	nextProbe loop.Instant
	probeGap  time.Duration
}

// patience returns how long a first answer may take, given how long answers usually do.
// While requests queue, a probe above the capacity must get the time to prove it wrong.
func patience(typical time.Duration, queueing bool) time.Duration {
	if queueing {
		return max(leastPatience, 2*typical)
	}
	return max(leastPatience, min(2*typical, 400*time.Millisecond))
}

func (w *workers) served() int { return w.open - w.dialing - w.unanswered.Len() }

// hasRoom tells whether a new connection would find a worker.
func (w *workers) hasRoom() bool { return w.capacity == 0 || w.open < w.capacity }

// admit tells whether to dial rather than queue. Now and then it lets one
// connection through above the capacity, to see whether that still holds.
func (w *workers) admit(now loop.Instant) bool {
	if w.capacity > 0 && now-w.confirmed > capacityMemory {
		w.acquit(now)
	}
	if w.hasRoom() {
		return true
	}
	if now < w.nextProbe || w.open > w.capacity {
		return false
	}
	w.probeGap = min(max(2*w.probeGap, firstProbeGap), lastProbeGap)
	w.nextProbe = now + w.probeGap
	return true
}

// reserve counts a connection from before its dial. It returns the dial's place among events.
func (w *workers) reserve() uint64 {
	w.open++
	w.dialing++
	w.events++
	return w.events
}

// await starts the wait for a connection's first answer.
func (w *workers) await(t *ticket, now loop.Instant) {
	w.events++
	t.link.Item = t
	t.connected = w.events
	t.since = now
	w.unanswered.Push(&t.link)
	if w.unanswered.Len() == 1 {
		w.most = w.served()
	}
}

func (w *workers) drop(t *ticket) {
	w.unanswered.Remove(&t.link)
	if t.stalled {
		t.stalled = false
		w.stalled--
	}
}

// answered notes a connection's first answer.
func (w *workers) answered(t *ticket, now loop.Instant, patience time.Duration) {
	if !t.link.Linked() {
		return
	}
	freed := t.stalled && w.closes > 0
	first := w.served() == 0 && w.ceiling == 0 // with nothing served, no wait so far was our doing
	w.drop(t)
	for old := w.unanswered.Oldest(); old != nil && old.connected < t.dialed; old = w.unanswered.Oldest() {
		w.drop(old)
	}
	switch {
	case w.ceiling > 0 && w.served() > w.ceiling:
		w.acquit(now)
	case first || w.served() > w.most:
		w.calm(now) // the queue moves by itself
	case freed && now-w.lastClose <= patience:
		w.closes -= 1
		w.backoff = 0
		w.prove(now)
	case freed:
		w.closes -= 1
		w.proved = 0
	}
	w.closes = min(w.closes, w.stalled)
}

func (w *workers) prove(now loop.Instant) {
	w.proved++
	if w.proved == 1 {
		w.provedSince = now
	}
	switch {
	case w.proved < proofs:
	case w.capacity > 0 || w.stalled == 0:
		w.believe(now)
	case w.controlUntil == loop.Never:
		w.controlUntil = now + max(leastPatience, min(2*(now-w.provedSince), longestControl))
	}
}

func (w *workers) believe(now loop.Instant) {
	w.capacity = w.ceiling
	w.confirmed = now
	w.controlUntil = loop.Never
}

// calm begins every wait anew.
func (w *workers) calm(now loop.Instant) {
	for t := w.unanswered.Oldest(); t != nil && t.stalled; t = t.link.Newer() {
		t.stalled = false
	}
	w.most = w.served()
	w.calmSince = now
	w.stalled = 0
	w.closes = 0
	w.controlUntil = loop.Never
	w.proved = min(w.proved, proofs-1)
}

func (w *workers) acquit(now loop.Instant) {
	w.calm(now)
	*w = workers{open: w.open, dialing: w.dialing, unanswered: w.unanswered, events: w.events, most: w.most, calmSince: now}
}

// closed notes the end of a connection, for any reason.
func (w *workers) closed(t *ticket, now loop.Instant) {
	w.open--
	if t.link.Linked() {
		w.drop(t)
		w.closes = min(w.closes, w.stalled)
	} else if w.closes < w.stalled {
		w.closes += 1
		w.lastClose = now
	}
}

// review marks the connections that have waited too long, and returns when to look again, or Never.
func (w *workers) review(now loop.Instant, patience time.Duration) loop.Instant {
	if w.unanswered.Len() == 0 {
		w.controlUntil = loop.Never
		w.proved = min(w.proved, proofs-1)
		return loop.Never
	}
	if w.controlUntil != loop.Never && now >= w.controlUntil {
		w.believe(now)
	}
	if w.closes > 0 && now-w.lastClose > patience+w.backoff {
		// The workers went to someone else, or the requests are just slow.
		w.closes = 0
		w.backoff = min(2*w.backoff+patience, longestBackoff)
	}
	if w.served() == 0 {
		return now + patience
	}
	for t := range w.unanswered.All {
		if due := max(t.since, w.calmSince) + patience; !t.stalled && due > now {
			if w.stalled == 0 {
				return due
			}
			break
		} else if !t.stalled {
			w.suspect(t)
		}
	}
	if w.backoff > 0 && w.closes >= min(w.stalled, proofs) {
		return now + patience
	}
	return now + trialGap
}

func (w *workers) suspect(t *ticket) {
	if w.stalled == 0 && w.capacity == 0 && w.ceiling != w.served() {
		w.ceiling = w.served()
		w.proved = 0
		w.controlUntil = loop.Never
	}
	t.stalled, w.most = true, max(w.most, w.served())
	w.stalled++
}

// need tells how sure it is that connections hold workers.
func (w *workers) need() need {
	if w.capacity > 0 {
		return proven
	}
	return suspected
}

// owesClose tells whether a served connection should be closed now, for a stalled one.
func (w *workers) owesClose(now loop.Instant) bool {
	if w.closes >= w.stalled || w.capacity == 0 && w.closes+w.proved >= proofs {
		return false
	}
	return w.capacity > 0 && w.backoff == 0 || w.closes < proofs && now-w.lastClose >= trialGap
}
