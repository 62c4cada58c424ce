package status

import (
	"fmt"
	"slices"

	"warmline/internal/metric"
)

// The verdicts here are about whether requests are served.

func requestsFailing(r *Report) []Verdict {
	f := r.Clients.assess(r.Window)
	if f.severity == OK {
		return nil
	}
	v := Verdict{
		Kind: RequestsFailing, Severity: f.severity,
		Summary:  fmt.Sprintf("%s of requests are not served.", share(f.unserved(), f.total())),
		Evidence: f.evidence("request"),
		Fix:      "If no verdict below names a backend, the error log has the cause.",
	}
	switch most := slices.Max(f.outcomes[metric.Served+1:]); {
	case most == 0:
	case most == f.outcomes[metric.Dropped]:
		v.Fix = "More clients come than there is room for. The error log names the limit."
	case most == f.outcomes[metric.Limited]:
		v.Fix = "`limit_req`, `limit_conn` or a backend's 429 refuses them. The logs show whether they are one client's."
	}
	return []Verdict{v}
}

// allWell needs evidence that clients are served.
func allWell(r *Report) Verdict {
	outcomes := &r.Clients.Windowed
	if outcomes[metric.Served] == 0 {
		return Verdict{Kind: NoTraffic, Severity: Notice, Summary: "There is no traffic to judge by.",
			Evidence: fmt.Sprintf("No request has been served in the last %v, and nothing is known to be wrong.", r.Window)}
	}
	v := Verdict{Kind: AllWell, Severity: OK, Summary: "All is well.",
		Evidence: fmt.Sprintf("Clients were served in %d of %s in the last %v.", outcomes[metric.Served], count(outcomes.Total(), "request"), r.Window)}
	var requests, reused int64
	for i := range r.Upstreams {
		if r.Upstreams[i].Policy.Sessions {
			continue
		}
		requests += r.Upstreams[i].InWindow.Requests
		reused += r.Upstreams[i].InWindow.Reused
	}
	if requests > 0 {
		v.Evidence += fmt.Sprintf(" %s of %s to backends reused a connection.", share(reused, requests), count(requests, "request"))
	}
	return v
}

func serverFailing(r *Report, s *Server) *Verdict {
	f := s.assess(r.Window)
	v := &Verdict{Kind: ServerFailing, Severity: Warning, Evidence: f.evidence("attempt"), Fix: "See the error log for the cause, and the backend's own."}
	switch {
	case s.State == Down, s.State == Drained:
		return nil
	case s.State == Unhealthy:
		v.Summary = "fails its health check."
		v.Evidence = "It gets no requests until it passes."
	case s.State == Failed:
		v.Summary = "has reached `max_fails`, and is left out for `fail_timeout`."
	case s.Hanging > 0:
		v.Summary = "has stopped answering."
	case s.Unreachable:
		v.Summary = "cannot be reached."
	case s.State == Failing, f.severity != OK:
		v.Summary = "is failing."
	default:
		return nil
	}
	if s.State == Failing && s.unservedLately() == 0 {
		v.Severity = Notice // it has not been tried lately, as a backup may never be again
	}
	return v
}

func noServers(r *Report, u *Upstream) []Verdict {
	states := map[State]int{}
	for i := range u.Servers {
		states[u.Servers[i].State]++
	}
	asConfigured := states[Down] > 0 && states[Down] == len(u.Servers)
	if states[Up] > 0 || asConfigured {
		return nil
	}
	failing := states[Failed] + states[Failing]
	v := Verdict{
		Kind: NoServers, Severity: Critical, Where: u.BlockAt,
		Summary: fmt.Sprintf(`No server of "%s" can take requests.`, u.Name),
		Evidence: fmt.Sprintf("Of %s: %d failing, %d unhealthy, %d drained, %d marked down.",
			count(len(u.Servers), "server"), failing, states[Unhealthy], states[Drained], states[Down]),
		Fix: "Bring a backend back, or put a drained one back with `warmline drain --undo`.",
	}
	switch {
	case len(u.Servers) == 0:
		v.Evidence = "Its names have resolved to no address."
		v.Fix = "See the error log for the resolver's answer."
	case failing > 0 && !costsClients(r, u):
		// It is a mirror's, or a cache or an error_page stands in, or nobody has asked for a while.
		v.Severity = Warning
		v.Evidence += " Its failures have not reached clients lately."
	}
	return []Verdict{v}
}

// costsClients tells whether enough clients went unserved to account for an upstream's failed attempts.
func costsClients(r *Report, u *Upstream) bool {
	attempts := u.unservedLately()
	attemptsPerRequest := int64(len(u.Servers))
	return attempts > 0 && 2*attemptsPerRequest*r.Clients.unservedLately() >= attempts
}

// unservedLately looks past the window's start too, which a reload moves up.
func (s *Service) unservedLately() int64 {
	return max(s.Windowed.Unserved(), s.Latest.Unserved()) + s.Hanging
}
