package pool

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// replay runs random arrivals through Demand, and returns the share reused and the mean number of connections.
func replay(seed uint64, rate float64, latency time.Duration, requests int) (reused, held float64) {
	random := rand.New(rand.NewPCG(seed, 0))
	var demand Demand
	var busyUntil []time.Duration
	now, open, peak, dials, since := time.Hour, 0, 0, 0, int64(0)
	for range requests {
		now += time.Duration(random.ExpFloat64() / rate * float64(time.Second))
		busyUntil = slices.DeleteFunc(busyUntil, func(end time.Duration) bool { return end <= now })
		if now-demand.updated >= DemandInterval {
			demand.Update(now, peak, since)
			peak = len(busyUntil)
			since = 0
			open = min(open, max(demand.Need(), len(busyUntil)))
		}
		held += float64(open)
		busyUntil = append(busyUntil, now+latency)
		if len(busyUntil) > open {
			open += 1
			dials += 1
		}
		peak = max(peak, len(busyUntil))
		since += 1
	}
	return 1 - float64(dials)/float64(requests), held / float64(requests)
}

func TestDemandReusesMuchAndHoldsLittle(t *testing.T) {
	for seed := range uint64(20) {
		if reused, held := replay(seed, 125, 33*time.Millisecond, 7500); reused < 0.98 || held > 3*125*0.033 {
			t.Errorf("seed %d: reused %.3f, held %.1f", seed, reused, held)
		}
	}
}

func TestDemandForgetsAPeakWhateverTheRate(t *testing.T) {
	for _, rate := range []int64{0, 10, 1000, 100_000} {
		var demand Demand
		demand.Update(time.Hour, 500, 500)
		for second := range 25 {
			demand.Update(time.Hour+time.Duration(second+1)*time.Second, 10, rate)
			if demand.Need() < 10 {
				t.Fatalf("at %d/s it keeps %d for 10 clients", rate, demand.Need())
			}
		}
		if demand.Need() > 15 {
			t.Errorf("at %d/s it still keeps %d", rate, demand.Need())
		}
	}
}

func TestTheSafeAgeStaysUnderTheBackendsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := time.Duration(rapid.IntRange(200, 60_000).Draw(t, "limit")) * time.Millisecond
		var a ages
		for _, percent := range rapid.SliceOf(rapid.IntRange(0, 140)).Draw(t, "ages") {
			// A close may be seen, and a connection may seem open, up to 40% late.
			if age := limit * time.Duration(percent) / 100; percent >= 100 && percent%2 == 0 {
				a.closed(age, percent%4 == 0)
			} else {
				a.open(age)
			}
			if a.safe() >= limit || a.retire() != 0 && a.safe() > a.retire() {
				t.Fatalf("safe %v, retire %v, limit %v", a.safe(), a.retire(), limit)
			}
		}
	})
}

func TestAnEarlyCloseTeachesNothing(t *testing.T) {
	var a ages
	a.open(10 * time.Second)
	a.closed(presumedSafe-1, false)
	if a.retire() != 0 || a.safe() != 6*time.Second {
		t.Fatalf("%+v", a)
	}
}

// A simulation feeds a capacityFinder, as dials would.
type simulation struct {
	capacityFinder
	now time.Duration
}

func (b *simulation) dial(n int) []*firstWait {
	waits := make([]*firstWait, n)
	for i := range waits {
		waits[i] = &firstWait{dialed: b.reserve()}
		b.dialing--
		b.await(waits[i], b.now)
	}
	return waits
}

func (b *simulation) wait(d time.Duration) {
	b.now += d
	b.review(b.now, leastStallTime)
}

func stalledSimulation() (b *simulation, served, stalled []*firstWait) {
	b = &simulation{now: time.Hour}
	served = b.dial(4)
	for _, t := range served {
		b.answered(t, b.now, leastStallTime)
	}
	stalled = b.dial(8)
	b.wait(leastStallTime)
	return b, served, stalled
}

func TestStallsThatClosesEndProveACapacity(t *testing.T) {
	b, served, stalled := stalledSimulation()
	for i := range proofs {
		if !b.owesClose(b.now) || b.limit != 0 {
			t.Fatalf("before proof %d: %+v", i, b.capacityFinder)
		}
		b.closed(served[i], b.now)
		b.answered(stalled[i], b.now, leastStallTime)
		b.wait(trialGap)
	}
	if b.owesClose(b.now) || b.limit != 0 {
		t.Fatalf("during the pause: %+v", b.capacityFinder)
	}
	b.wait(leastStallTime)
	if b.limit != 4 || b.hasRoom() {
		t.Fatalf("capacity %d, want 4", b.limit)
	}
	b.answered(stalled[proofs], b.now, leastStallTime)
	if b.limit != 0 {
		t.Fatal("a fifth served connection should refute the capacity")
	}
}

func TestOnlyStallsThatComeCloseTogetherProveACapacity(t *testing.T) {
	for gap, want := range map[time.Duration]int{time.Second: 1, 45 * time.Second: 0, time.Hour: 0} {
		b := &simulation{now: time.Hour}
		served := b.dial(1)[0]
		b.answered(served, b.now, leastStallTime)
		for range 2 * proofs {
			b.wait(gap)
			next := b.dial(1)[0]
			b.wait(leastStallTime)
			b.closed(served, b.now)
			b.answered(next, b.now, leastStallTime)
			served = next
		}
		if b.limit != want {
			t.Errorf("stalls %v apart gave a capacity of %d, want %d", gap, b.limit, want)
		}
	}
}

func TestAnswersThatEndOneStallProveNoCapacity(t *testing.T) {
	b := &simulation{now: time.Hour}
	served := b.dial(1)[0]
	b.answered(served, b.now, leastStallTime)
	waiting := b.dial(8)
	b.wait(2 * leastStallTime)
	for _, next := range waiting { // each closes before the loop turns to the next
		b.closed(served, b.now)
		b.answered(next, b.now, leastStallTime)
		served = next
	}
	if b.limit != 0 {
		t.Fatalf("capacity %d", b.limit)
	}
}

func TestAProbeThatDoesNotStallEndsACapacity(t *testing.T) {
	for _, stalls := range []bool{false, true} {
		b := &simulation{now: time.Hour}
		served := b.dial(1)[0]
		b.answered(served, b.now, leastStallTime)
		b.suspectedLimit = 1
		b.confirm(b.now)
		if !b.admit(b.now) {
			t.Fatal("no probe is let through")
		}
		probe := &firstWait{dialed: b.reserveAdmitted()}
		b.dialing--
		b.await(probe, b.now)
		if stalls {
			b.wait(leastStallTime)
		}
		b.closed(served, b.now)
		b.answered(probe, b.now, leastStallTime)
		if stands := b.limit != 0; stands != stalls {
			t.Errorf("capacity %d after a probe (stalled: %v)", b.limit, stalls)
		}
	}
}

func TestSlowRequestsCostFewClosesAndProveNothing(t *testing.T) {
	b, _, _ := stalledSimulation()
	closes := 0
	for range 500 {
		b.wait(trialGap)
		if b.owesClose(b.now) {
			closes++
			b.closed(&firstWait{}, b.now)
			b.answered(b.dial(1)[0], b.now, leastStallTime) // the next quick request
		}
	}
	if b.limit != 0 || closes > proofs {
		t.Fatalf("capacity %d after %d closes", b.limit, closes)
	}
}

func TestABackendThatAcceptsSlowlyIsNotSuspected(t *testing.T) {
	b := &simulation{now: time.Hour}
	for i, waiting := range b.dial(100) {
		b.answered(waiting, b.now, leastStallTime)
		b.wait(leastStallTime * 4 / 5)
		if b.owesClose(b.now) {
			t.Fatalf("a close is owed after %d answers: %+v", i+1, b.capacityFinder)
		}
	}
}

func TestAHiccupOfABackendThatAcceptsSlowlyProvesNothing(t *testing.T) {
	for _, turn := range []int{1, 3, 10} {
		b := &simulation{now: time.Hour}
		for _, served := range b.dial(50) {
			b.answered(served, b.now, leastStallTime)
		}
		waiting := b.dial(100)
		b.wait(2 * leastStallTime)
		for tick := 1; len(waiting) > 0; tick++ {
			if b.owesClose(b.now) {
				b.closed(&firstWait{}, b.now)
			}
			b.wait(trialGap)
			if tick%turn == 0 {
				b.answered(waiting[0], b.now, leastStallTime)
				waiting = waiting[1:]
			}
			if b.limit != 0 {
				t.Fatalf("accepting every %v gave a capacity: %+v", time.Duration(turn)*trialGap, b.capacityFinder)
			}
		}
	}
}
