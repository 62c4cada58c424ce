package pool

import (
	"testing"
	"time"
)

// BenchmarkCountRequest does what a request on a reused connection adds to its server's counters.
func BenchmarkCountRequest(b *testing.B) {
	counters := make([]Counters, 1024)
	for i := 0; b.Loop(); i++ {
		c := &counters[i%len(counters)]
		c.Requests++
		c.Reused++
		c.ResponseTime.Observe(time.Duration(i&0xFFFF) * time.Microsecond)
	}
}
