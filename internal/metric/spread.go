package metric

import (
	"math/bits"
	"time"
)

const (
	// A spread counts in units of about 8 µs, and has 8 buckets for each doubling.
	unitShift = 13
	stepBits  = 3
	// spreadBuckets reaches to 73 minutes.
	spreadBuckets = 27 << stepBits
)

// A Spread counts durations finely enough for percentiles, which a [Histogram] does not.
// Its counts may wrap, so only a difference between two is of lasting use.
type Spread [spreadBuckets]uint32

// Observe counts one duration.
func (s *Spread) Observe(d time.Duration) {
	units := uint64(max(d, 0)) >> unitShift
	shift := max(bits.Len64(units)-stepBits-1, 0)
	s[min(shift<<stepBits+int(units>>shift), spreadBuckets-1)]++
}

// Add adds another spread, times a factor such as 1 or -1.
func (s *Spread) Add(other *Spread, factor int64) {
	for i, n := range other {
		s[i] += uint32(factor) * n
	}
}

// Count returns the number of observations.
func (s *Spread) Count() (sum int64) {
	for _, n := range s {
		sum += int64(n)
	}
	return sum
}

// Quantile is within 6.25% of the true one, or 4 µs. There must be an observation.
func (s *Spread) Quantile(q float64) time.Duration {
	rank := q * float64(s.Count())
	bucket := 0
	for seen := int64(s[0]); float64(seen) < rank; seen += int64(s[bucket]) {
		bucket++
	}
	shift := max(bucket>>stepBits-1, 0)
	lower := time.Duration(bucket-shift<<stepBits) << (shift + unitShift)
	width := time.Duration(1) << (shift + unitShift)
	return lower + width/2
}

// A Pace is the durations of the last four to six seconds. It belongs to one loop.
type Pace [slots]struct {
	number int64
	times  Histogram
}

// Observe counts one duration.
func (p *Pace) Observe(d, now time.Duration) {
	number := int64(now >> slotShift)
	slot := &p[number%slots]
	if slot.number != number {
		slot.number = number
		slot.times = Histogram{}
	}
	slot.times.Observe(d)
}

// AddTo adds the durations to a histogram.
func (p *Pace) AddTo(sum *Histogram, now time.Duration) {
	for i := range p {
		if int64(now>>slotShift)-p[i].number < slots {
			sum.Add(&p[i].times, 1)
		}
	}
}
