package metric

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The summary of several loops is held against one plain list of everything that happened.
func TestASummaryAgreesWithTheFullRecord(t *testing.T) {
	type event struct {
		outcome Outcome
		at      time.Duration
	}
	rapid.Check(t, func(t *rapid.T) {
		var loops [3]Tally
		var events []event
		now := time.Duration(1)
		pause := rapid.Map(rapid.Int64Range(1, 3000), func(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond })
		for range rapid.IntRange(0, 40).Draw(t, "events") {
			e := event{rapid.SampledFrom([]Outcome{Served, ServerError, Cut}).Draw(t, "outcome"), now}
			loops[rapid.IntRange(0, len(loops)-1).Draw(t, "loop")].Count(e.outcome, now)
			events = append(events, e)
			now += pause.Draw(t, "pause")
		}
		var s Summary
		for i := range loops {
			s.Add(&loops[i], now)
		}
		var total, least, most Outcomes
		streak := 0
		for _, e := range events {
			total[e.outcome]++
			if now-e.at <= 4*time.Second {
				least[e.outcome]++
			}
			if now-e.at <= 6500*time.Millisecond {
				most[e.outcome]++
			}
			streak++
			if e.outcome == Served {
				streak = 0
			}
		}
		if s.Total != total || s.Streak() != min(streak, LongestStreak) {
			t.Fatalf("got %v and a streak of %d, want %v and %d", s.Total, s.Streak(), total, streak)
		}
		for o, n := range s.Recent {
			if n < least[o] || n > most[o] {
				t.Fatalf("%d are recent, want %d to %d", n, least[o], most[o])
			}
		}
	})
}

func TestSilenceEndsWithAnAnswerOnAnyLoop(t *testing.T) {
	var a, b Tally
	silence := func(now time.Duration) time.Duration {
		var s Summary
		s.Add(&a, now)
		s.Add(&b, now)
		return s.Silence(now)
	}
	a.BeginWait(10)
	a.BeginWait(20)
	a.EndWait()
	if got := silence(50); got != 40 {
		t.Errorf("got %d, want 40", got)
	}
	b.Answered(45)
	if got := silence(50); got != 5 {
		t.Errorf("after an answer got %d, want 5", got)
	}
	a.EndWait()
	if got := silence(50); got != 0 {
		t.Errorf("with nobody waiting got %d", got)
	}
}

func TestCountingDoesNotAllocate(t *testing.T) {
	var tally Tally
	now := time.Duration(0)
	if n := testing.AllocsPerRun(100, func() {
		now += time.Second
		tally.Count(Outcome(now/time.Second)%OutcomeCount, now)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
