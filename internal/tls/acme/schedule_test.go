package acme

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"pgregory.net/rapid"
)

const day = 24 * time.Hour

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func lasting(life time.Duration) *x509.Certificate {
	return &x509.Certificate{NotBefore: epoch, NotAfter: epoch.Add(life)}
}

func window(from, selected, until, askAgain time.Duration) *acme.RenewalInfo {
	advice := &acme.RenewalInfo{SelectedTime: epoch.Add(selected), RetryAfter: new(epoch.Add(askAgain))}
	advice.SuggestedWindow.Start = epoch.Add(from)
	advice.SuggestedWindow.End = epoch.Add(until)
	return advice
}

func TestWithoutAdviceRenewalGoesByTheLifetime(t *testing.T) {
	for life, want := range map[time.Duration]time.Duration{90 * day: 60 * day, 45 * day: 30 * day, 6 * day: 3 * day} {
		if got := planRenewal(renewal{}, lasting(life), epoch, epoch, nil).At.Sub(epoch); got != want {
			t.Errorf("a life of %v: renewed after %v, want %v", life, got, want)
		}
	}
}

func TestTheChosenTimeStaysUntilTheWindowMoves(t *testing.T) {
	plan := renewal{}
	for _, step := range []struct {
		advice *acme.RenewalInfo
		want   time.Duration
	}{
		{window(50*day, 51*day, 53*day, 0), 51 * day},
		{window(50*day, 52*day, 53*day, 0), 51 * day},
		{nil, 51 * day},
		{window(day, 2*day, 3*day, 0), 2 * day},
	} {
		plan = planRenewal(plan, lasting(90*day), epoch, epoch, step.advice)
		if got := plan.At.Sub(epoch); got != step.want {
			t.Fatalf("renewed after %v, want %v", got, step.want)
		}
	}
}

func TestNoAdviceCausesAFloodOrAnExpiry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(label string) time.Duration {
			return time.Duration(rapid.Int64Range(int64(-400*day), int64(400*day)).Draw(t, label))
		}
		life := day + draw("life").Abs()
		plan := planRenewal(renewal{}, lasting(life), epoch, epoch, window(draw("from"), draw("selected"), draw("until"), draw("ask")))
		if at := plan.At.Sub(epoch); at < time.Hour || at > life-life/4 {
			t.Fatalf("renewed after %v of %v", at, life)
		}
		if ask := plan.AskAt.Sub(epoch); ask < time.Minute || ask > day {
			t.Fatalf("asked again after %v", ask)
		}
	})
}

func TestAnEndlessLoopOfRestartsStaysWithinRateLimits(t *testing.T) {
	var r record
	now := epoch
	for now.Before(epoch.Add(day)) {
		r.Setback = setback{Tries: r.Setback.Tries + 1, Last: now, Next: now.Add(afterRefusal.wait(r.Setback.Tries+1, 0))}
		if allowed := 5 + int(now.Sub(epoch)/(12*time.Minute)); r.Setback.Tries > allowed {
			t.Fatalf("%d tries after %v", r.Setback.Tries, now.Sub(epoch))
		}
		now = r.orderAt("", true)
	}
}

func TestWaitsDoubleAndShrinkTowardsTheExpiry(t *testing.T) {
	for _, c := range []struct {
		tries      int
		left, want time.Duration
	}{{1, 30 * day, time.Second}, {5, 30 * day, 16 * time.Second}, {1 << 30, 30 * day, time.Hour}, {20, time.Hour, 15 * time.Minute}, {20, -day, time.Hour}} {
		if got := afterOutage.wait(c.tries, c.left); got < c.want || got > c.want+c.want/8 {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
