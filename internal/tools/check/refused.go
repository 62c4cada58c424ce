package check

import "slices"

// Refused tells that the target would not load the configuration.
func (r *Report) Refused() bool {
	if r.Target == Warmline {
		return len(r.Obstacles) > 0
	}
	rejected := func(f Finding) bool { return f.Kind == Rejected }
	return slices.ContainsFunc(r.Locations, func(l Location) bool { return slices.ContainsFunc(l.Causes, rejected) })
}
