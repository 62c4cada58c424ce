package acme

import (
	"crypto/x509"
	"math/rand/v2"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// A backoff is a wait that doubles with each try.
type backoff struct{ first, longest time.Duration }

var (
	// afterOutage applies if the authority or the store did not work.
	afterOutage = backoff{time.Second, time.Hour}
	// afterRefusal applies if the authority said no, which counts against its rate limits.
	afterRefusal = backoff{time.Minute, 6 * time.Hour}
)

const (
	// hurriedWait is the longest wait that a start or a reload leaves. Let's Encrypt allows one failure in 12 minutes.
	hurriedWait = 15 * time.Minute
	// longestRetryAfter keeps a wrong answer from ending all renewals.
	longestRetryAfter = 24 * time.Hour
	usualAdviceAge    = 6 * time.Hour
)

// wait returns the time from a failed try to the next. left is how long the certificate in use lasts.
func (b backoff) wait(tries int, left time.Duration) time.Duration {
	const doublings = 20 // enough to reach the longest, and too few to overflow
	wait := min(b.first<<min(max(tries-1, 0), doublings), b.longest)
	if left > 0 {
		wait = min(wait, max(left/4, b.first))
	}
	return wait + rand.N(wait/8)
}

// orderAt returns when the next order is due under some settings. hurried tells of a start or reload since the last try.
func (r *record) orderAt(settings string, hurried bool) time.Time {
	s := &r.Setback
	switch {
	case s.Tries == 0 || s.Settings != settings:
		return r.Renewal.At
	case hurried:
		return later(earlier(s.Next, s.Last.Add(hurriedWait)), s.NotBefore)
	}
	return later(s.Next, s.NotBefore)
}

// planRenewal returns when to renew a certificate. advice is nil if the authority gives none now.
func planRenewal(before renewal, leaf *x509.Certificate, obtained, now time.Time, advice *acme.RenewalInfo) renewal {
	const shortLife = 10 * 24 * time.Hour
	life := leaf.NotAfter.Sub(leaf.NotBefore)
	plan := before
	plan.AskAt = now.Add(usualAdviceAge)
	switch {
	case advice != nil && advice.HasWindow():
		window := advice.SuggestedWindow
		if !window.Start.Equal(plan.From) || !window.End.Equal(plan.Until) {
			plan.At = advice.SelectedTime
			plan.From = window.Start
			plan.Until = window.End
		}
		if advice.RetryAfter != nil {
			plan.AskAt = later(earlier(*advice.RetryAfter, now.Add(longestRetryAfter)), now.Add(min(time.Minute, max(life/4, time.Second))))
		}
	case !plan.At.IsZero():
	case life < shortLife:
		plan.At = leaf.NotAfter.Add(-life / 2)
	default:
		plan.At = leaf.NotAfter.Add(-life / 3)
	}
	// Whatever the advice, leave time for retries, and do not order one certificate after another.
	plan.At = earlier(plan.At, leaf.NotAfter.Add(-life/4))
	plan.At = later(plan.At, obtained.Add(min(time.Hour, max(life/4, time.Second))))
	return plan
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
