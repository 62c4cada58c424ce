package pool

import (
	"time"

	"warmline/internal/loop"
)

// presumedSafe is the idle age below which no backend is thought to time out.
// A close that early is a crash or a restart, and teaches nothing.
const presumedSafe = 100 * time.Millisecond

// ages learns how long a backend lets a connection idle.
//
// A close reaches us later than it was decided, and backends check their
// timeouts coarsely, so every observed age is discounted.
type ages struct {
	// limit is the age at which the backend last closed, or 0.
	limit time.Duration
	// survived is the greatest age at which a connection was still open.
	survived time.Duration
	// nextTrial is when a connection may next be left open to test the limit.
	nextTrial loop.Instant
	// lastClose is when the backend last closed. recurs tells that it has closed near the limit on two occasions.
	lastClose loop.Instant
	recurs    bool
}

// retire returns the age at which to close a connection ourselves, or 0.
func (a *ages) retire() time.Duration {
	if a.limit == 0 {
		return 0
	}
	return max(presumedSafe, a.limit*8/10)
}

// safe returns the greatest age at which a request that cannot be replayed may use a connection.
func (a *ages) safe() time.Duration {
	if a.limit > 0 {
		return max(presumedSafe, a.limit*6/10)
	}
	return max(presumedSafe, a.survived*6/10)
}

// closed notes that the backend ended a connection at an age. Only one on
// trial can raise the limit: the others are closed by us before they could tell.
func (a *ages) closed(age time.Duration, onTrial bool) {
	if age >= presumedSafe && (a.limit == 0 || age < a.limit || onTrial) {
		a.limit = age
		a.survived = 0
	}
}

// noteOccasion is called before closed. A backend that stops closes all its connections in one
// moment, whatever their ages; only one with a timeout closes at the same age again later.
func (a *ages) noteOccasion(age time.Duration, now loop.Instant) {
	sameAge := age >= a.limit*2/3 && age <= a.limit*3/2
	switch {
	case sameAge && now-a.lastClose >= a.limit/2:
		a.recurs = true
	case !sameAge:
		a.recurs = false
	}
	a.lastClose = now
}

// open notes that a connection was still open at an age.
func (a *ages) open(age time.Duration) {
	if a.limit > 0 && age >= a.trialAge() {
		a.limit = 0 // it has grown, or was a restart
		a.recurs = false
	}
	a.survived = max(a.survived, age)
}

// trialAge is how long a connection on trial must last before the limit counts as gone.
func (a *ages) trialAge() time.Duration { return 2 * a.limit }

// startTrial tells whether a connection that is due to retire should stay, unused, to see what happens.
func (a *ages) startTrial(now loop.Instant) bool {
	if a.limit == 0 || now < a.nextTrial {
		return false
	}
	a.nextTrial = now + a.trialAge()
	return true
}

// belowAnnounced returns the age to stay under when the backend has announced its timeout.
func belowAnnounced(timeout time.Duration) time.Duration {
	return timeout - min(timeout/4, time.Second)
}
