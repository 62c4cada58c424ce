package metric

import (
	"slices"
	"time"
)

// An Outcome is how a request ended for its client, or an attempt at a backend.
type Outcome uint8

// The outcomes.
const (
	// Served includes a 404, and a download that the client broke off.
	Served      Outcome = iota
	ServerError         // a 5xx
	Cut                 // the response began, and we could not finish it
	GaveUp              // the client left after waiting for [Patience] or longer
	Limited             // refused by a limit, or with 429
	Dropped             // the connection was closed for want of room; clients only
	Unreachable         // no connection was made; backends only
	NoAnswer            // no valid header came; backends only
	OutcomeCount
	// Uncounted says nothing about the service, as when a request is malformed.
	Uncounted = OutcomeCount
)

// Patience is how long a client must have waited for its leaving to count as [GaveUp].
const Patience = 250 * time.Millisecond

func (o Outcome) String() string {
	return [OutcomeCount]string{"served", "error", "cut", "gave_up", "limited", "dropped", "unreachable", "no_answer"}[o]
}

// OutcomeOfStatus is the outcome of a whole HTTP response.
func OutcomeOfStatus(status int) Outcome {
	const tooManyRequests, notImplemented, versionNotSupported = 429, 501, 505
	switch {
	case status == tooManyRequests:
		return Limited
	case status == notImplemented, status == versionNotSupported: // any client can provoke these
		return Uncounted
	case status >= 500 && status < 600:
		return ServerError
	}
	return Served
}

// Outcomes counts by outcome.
type Outcomes [OutcomeCount]int64

// Add adds other counts, times a factor such as 1 or -1.
func (o *Outcomes) Add(other *Outcomes, factor int64) { AddEach(o[:], other[:], factor) }

// Total counts all outcomes.
func (o *Outcomes) Total() int64 { return Sum(o[:]) }

// Unserved counts all outcomes but [Served].
func (o *Outcomes) Unserved() int64 { return o.Total() - o[Served] }

const (
	// A tally's recent counts are in slots of about two seconds, the last of them partly filled.
	slotShift = 31
	slots     = 3
	// LongestStreak is how many failures in a row a tally can tell.
	LongestStreak = 3
)

// A Tally is one loop's record of outcomes: for all clients, a route or a backend. It holds
// the last seconds itself, so that nobody need sample it to see an outage begin.
// Times are the loop's clock. The zero value is ready.
type Tally struct {
	total  Outcomes
	recent [slots]slot
	// succeeded is when a request was last served, and failed has the last times that one was not, newest first.
	succeeded time.Duration
	failed    [LongestStreak]time.Duration
	// troubled is when a request last went unserved, and since when that has kept happening.
	troubled, since time.Duration
	// run counts the requests served after troubled.
	run int64
	// answered and unreachable are when a header last came, and when a connection last failed.
	answered, unreachable time.Duration
	// waiting counts the requests that await a header; some have since waitingSince.
	waiting      int64
	waitingSince time.Duration
}

type slot struct {
	number int64
	counts [OutcomeCount]int32
}

// Count records an outcome.
func (t *Tally) Count(o Outcome, now time.Duration) {
	if o == Uncounted {
		return
	}
	number := int64(now >> slotShift)
	s := &t.recent[number%slots]
	if s.number != number {
		*s = slot{number: number}
	}
	s.counts[o]++
	t.total[o]++
	if o == Served {
		t.succeeded = now
		t.run++
		return
	}
	t.noteTrouble(now)
	switch o {
	case Limited: // it works, and has said no
	case Unreachable:
		t.unreachable = now
		fallthrough
	default:
		copy(t.failed[1:], t.failed[:])
		t.failed[0] = now
	}
}

// noteTrouble dates the trouble anew if the last has been followed by a good while of service.
func (t *Tally) noteTrouble(now time.Duration) {
	const longRun, longCalm = 500, 30 * time.Second
	if t.since == 0 || t.run >= longRun || t.run > 0 && now-t.troubled >= longCalm {
		t.since = now
	}
	t.troubled = now
	t.run = 0
}

// Total returns the counts of all time.
func (t *Tally) Total() Outcomes { return t.total }

// BeginWait records that a request awaits its response's header.
func (t *Tally) BeginWait(now time.Duration) {
	if t.waiting == 0 {
		t.waitingSince = now
	}
	t.waiting++
}

// EndWait undoes BeginWait, however the wait ended.
func (t *Tally) EndWait() { t.waiting-- }

// Answered records that a response's header has come.
func (t *Tally) Answered(now time.Duration) { t.answered = now }

// A Summary adds up the tallies of several loops.
type Summary struct {
	// Recent is the last four to six seconds.
	Total, Recent Outcomes
	// Waiting counts the requests that await a header now.
	Waiting int64

	succeeded, answered, unreachable, waitingSince time.Duration
	troubled, since                                time.Duration
	// failed has the latest failures, in no order.
	failed [LongestStreak]time.Duration
}

// Add adds a tally. Only the tally's loop may call it.
func (s *Summary) Add(t *Tally, now time.Duration) {
	s.Total.Add(&t.total, 1)
	for _, slot := range t.recent {
		if int64(now>>slotShift)-slot.number < slots {
			for o, n := range slot.counts {
				s.Recent[o] += int64(n)
			}
		}
	}
	s.succeeded = max(s.succeeded, t.succeeded)
	s.answered = max(s.answered, t.answered)
	s.unreachable = max(s.unreachable, t.unreachable)
	for _, at := range t.failed {
		if oldest := slices.Min(s.failed[:]); at > oldest {
			s.failed[slices.Index(s.failed[:], oldest)] = at
		}
	}
	if t.since != 0 && (s.since == 0 || s.troubled < t.since || t.since < s.since && t.troubled >= s.since) {
		s.since = t.since // of spells that overlap, the first; of others, the last
	}
	s.troubled = max(s.troubled, t.troubled)
	if t.waiting > 0 && (s.Waiting == 0 || t.waitingSince < s.waitingSince) {
		s.waitingSince = t.waitingSince
	}
	s.Waiting += t.waiting
}

// Streak counts the failures since the last request that was served, up to [LongestStreak].
func (s *Summary) Streak() (n int) {
	for _, at := range s.failed {
		if at > s.succeeded {
			n++
		}
	}
	return n
}

// Since returns when the latest spell of unserved requests began, or 0 if there has been none.
func (s *Summary) Since() time.Duration {
	if s.Unreachable() {
		return max(s.since, s.answered)
	}
	return s.since
}

// Unreachable tells that no header has come since a connection last failed.
func (s *Summary) Unreachable() bool { return s.unreachable > s.answered }

// Silence returns for how long requests have been waiting without any header coming.
func (s *Summary) Silence(now time.Duration) time.Duration {
	if s.Waiting == 0 {
		return 0
	}
	return now - max(s.waitingSince, s.answered)
}
