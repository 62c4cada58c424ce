package engine

import (
	"slices"
	"strings"

	"warmline/internal/metric"
)

// Metric returns a counter that outlives reloads, and that warmline_status serves.
func (b *Builder) Metric(spec metric.Spec) *metric.Counter {
	return Keep(b, spec.Name, func() *metric.Counter { return metric.NewCounter(spec, len(b.Runtime.Loops)) })
}

// Metrics returns the modules' counters, by name. Any goroutine may call it.
func (rt *Runtime) Metrics() []*metric.Counter {
	counters := AllKept[*metric.Counter](rt)
	slices.SortFunc(counters, func(a, b *metric.Counter) int { return strings.Compare(a.Name, b.Name) })
	return counters
}
