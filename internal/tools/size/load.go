package size

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// A Load describes traffic by its figures. Requests, or bursts of them, arrive independently of each other.
type Load struct {
	Rate float64
	// Latency is the mean, and Slowest the 99th percentile, of a log-normal distribution.
	Latency, Slowest time.Duration
	// Burst is how many requests arrive at the same moment.
	Burst int
}

// The limits on a Load and its Setup.
const (
	MaxInFlight = 100_000
	MaxServers  = 1000
	MaxWorkers  = 1024
	// MaxSpread is the most that Slowest may be, in multiples of Latency.
	MaxSpread = 14
)

func (load Load) check(setup Setup) error {
	switch {
	case !(load.Rate >= 0.001):
		return errors.New("--rps must be at least 0.001")
	case load.Latency <= 0 || load.Latency > 24*time.Hour:
		return errors.New("--latency must be above zero and within a day, such as 50ms")
	case load.Slowest < load.Latency || load.Slowest > MaxSpread*load.Latency:
		return fmt.Errorf("--p99 must be from 1 to %d times --latency; for a wider spread replay a log", MaxSpread)
	case load.Burst < 1 || load.Burst > MaxInFlight:
		return fmt.Errorf("--burst must be from 1 to %d", MaxInFlight)
	case load.Rate*load.Latency.Seconds() > MaxInFlight:
		return fmt.Errorf("--rps times --latency is more than %d requests in flight; give one machine's share", MaxInFlight)
	}
	return setup.check()
}

// Estimate draws requests at random, always the same ones, and replays them.
func Estimate(load Load, setup Setup) (*Report, error) {
	if err := load.check(setup); err != nil {
		return nil, err
	}
	b := setup.anonymousBlock("")
	const z99 = 2.3263
	sigma := z99 - math.Sqrt(z99*z99-2*math.Log(float64(load.Slowest)/float64(load.Latency)))
	atOnce := load.Rate*load.Latency.Seconds() + float64(load.Burst+setup.Workers*setup.Servers)
	total := int(min(max(300*atOnce, 400_000), 3_000_000))
	random := rand.New(rand.NewPCG(1, 1))
	var r replay
	now, warm := time.Hour, false
	for i := 0; i < total; i += load.Burst {
		now += time.Duration(random.ExpFloat64() * float64(load.Burst) / load.Rate * float64(time.Second))
		r.advance(now)
		if !warm && i >= total/3 {
			warm = true
			b.tally = tally{kept: make([]int64, 1)}
		}
		for range load.Burst {
			l := b.pool(random.Uint32N(uint32(setup.Workers)))
			r.add(b.inTurn(l), l, now, time.Duration(float64(load.Latency)*math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)))
		}
	}
	r.advance(now + 1)
	return &Report{Upstreams: []Advice{b.advise(setup, traffic{load.Rate, load.Rate, load.Latency})}}, nil
}
