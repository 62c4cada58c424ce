package httpd

import (
	"slices"
	"strings"

	"warmline/internal/metric"
)

// Metric returns a counter that outlives reloads, and that warmline_status serves.
func (b *Builder) Metric(spec metric.Spec) *metric.Counter {
	return Keep(b, "metric "+spec.Name, func() *metric.Counter { return metric.NewCounter(spec, len(b.Runtime.Loops)) })
}

// Metrics returns the modules' counters, by name. Any goroutine may call it.
func (rt *Runtime) Metrics() []*metric.Counter {
	counters := AllKept[*metric.Counter](rt)
	slices.SortFunc(counters, func(a, b *metric.Counter) int { return strings.Compare(a.Name, b.Name) })
	return counters
}

// AllKept returns the kept objects of a type. Any goroutine may call it.
func AllKept[T Kept](rt *Runtime) (found []T) {
	rt.keptMu.Lock()
	defer rt.keptMu.Unlock()
	for _, object := range rt.kept {
		if value, ok := object.value.(T); ok {
			found = append(found, value)
		}
	}
	return found
}
