package status

import (
	"fmt"
	"time"

	"warmline/internal/metric"
)

// slowServers finds those that are much slower than the others of their upstream.
func slowServers(r *Report) (verdicts []Verdict) {
	var faults []fault
	for i := range r.Upstreams {
		faults = append(faults, slowIn(&r.Upstreams[i])...)
	}
	for _, group := range groupFaults(faults) {
		v := group.verdict()
		v.nameDependants(r.routes, group.upstreams())
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// slowIn judges by the last seconds where they had enough requests, and else by the window.
func slowIn(u *Upstream) (faults []fault) {
	const enough = 20
	var latest, windowed metric.Histogram
	var peers []*Server
	weights := 0
	for i := range u.Servers {
		if s := &u.Servers[i]; s.State == Up && !s.Backup {
			peers = append(peers, s)
			weights += s.Weight
			latest.Add(&s.Pace, 1)
			windowed.Add(&s.InWindow.ResponseTime, 1)
		}
	}
	for _, s := range peers {
		own, others := &s.Pace, latest
		others.Add(own, -1)
		if !isSlower(own, &others) {
			if own.Count() >= enough {
				continue
			}
			own = &s.InWindow.ResponseTime
			others = windowed
			others.Add(own, -1)
			if !isSlower(own, &others) {
				continue
			}
		}
		due := float64(s.Weight) / float64(weights)
		faults = append(faults, fault{Verdict: serverSlow(u, own, &others, due), upstream: u, server: s})
	}
	return faults
}

// isSlower tells a median three times that of the others, on more evidence than a mix of quick and slow requests gives by chance.
func isSlower(own, others *metric.Histogram) bool {
	const factor, leastGap, leastRequests, deviations = 3, 50 * time.Millisecond, 5, 4
	n, m := float64(own.Count()), float64(others.Count())
	usual := others.Quantile(0.5)
	bar := max(factor*usual, usual+leastGap)
	if n < leastRequests || m < leastRequests || own.Quantile(0.5) < bar {
		return false
	}
	slow, othersSlow := float64(own.From(bar)), float64(others.From(bar))
	gap := slow/n - othersSlow/m
	overall := (slow + othersSlow) / (n + m)
	return gap > 0 && gap*gap >= deviations*deviations*overall*(1-overall)*(1/n+1/m)
}

// serverSlow words the verdict. due is the share of the requests that the server's weight calls for.
func serverSlow(u *Upstream, own, others *metric.Histogram, due float64) *Verdict {
	all := own.Count() + others.Count()
	v := &Verdict{
		Kind: ServerSlow, Severity: Warning, Where: u.BlockAt,
		Summary:  fmt.Sprintf("is slow: it answers in about %v, and the others in %v.", InSeconds(own.Mean()), InSeconds(others.Mean())),
		Evidence: fmt.Sprintf("It had %s of %s.", share(own.Count(), all), count(all, "request")),
		Fix:      "Look at its load. `warmline drain` takes it out meanwhile.",
	}
	switch {
	case u.Method == RoundRobin:
		v.Kind = UnevenLoad
		v.Fix += " If it is simply the weaker machine, write `least_conn;` in the upstream block, or lower its `weight`."
	case float64(own.Count()) < due*float64(all)/2:
		v.Severity = Notice // the balancer spares it
	}
	return v
}
