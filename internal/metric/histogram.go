// Package metric is counters that cost a loop a few instructions, and
// Prometheus's text format. Adding up the loops is left to the reader.
package metric

import (
	"math/bits"
	"time"
)

const (
	firstBound = 250 * time.Microsecond
	// Buckets is how many a histogram has. Their bounds double, and the last has none.
	Buckets = 19
)

// Bound returns the longest time that a bucket counts.
func Bound(bucket int) time.Duration { return firstBound << bucket }

// A Histogram counts durations, in few enough buckets to export. It belongs to one loop.
type Histogram struct {
	// Micros is the sum. In nanoseconds a busy server would overflow it within weeks.
	Micros int64
	Counts [Buckets]int64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	h.Micros += d.Microseconds()
	h.Counts[bucketOf(d)]++
}

func bucketOf(d time.Duration) int { return min(bits.Len64(uint64(max(d-1, 0)/firstBound)), Buckets-1) }

// From counts the observations in the bucket that a duration falls into, and in those above.
func (h *Histogram) From(d time.Duration) int64 { return Sum(h.Counts[bucketOf(d):]) }

// Mean is 0 without observations.
func (h *Histogram) Mean() time.Duration {
	return time.Duration(h.Micros/max(h.Count(), 1)) * time.Microsecond
}

// Add adds another histogram, times a factor such as 1 or -1.
func (h *Histogram) Add(other *Histogram, factor int64) {
	h.Micros += factor * other.Micros
	AddEach(h.Counts[:], other.Counts[:], factor)
}

// Count returns the number of observations.
func (h *Histogram) Count() int64 { return Sum(h.Counts[:]) }

// Quantile estimates as Prometheus does, taking a bucket to be evenly filled. It is 0 without observations.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := q * float64(h.Count())
	lower := time.Duration(0)
	for i, n := range h.Counts[:Buckets-1] {
		if rank <= float64(n) {
			return lower + time.Duration(float64(Bound(i)-lower)*rank/float64(max(n, 1)))
		}
		rank = rank - float64(n)
		lower = Bound(i)
	}
	return lower
}

// AddEach adds each of others, times a factor, to its counterpart in counts.
func AddEach(counts, others []int64, factor int64) {
	for i, n := range others {
		counts[i] += factor * n
	}
}

// Sum adds counts up.
func Sum(counts []int64) (sum int64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}
