package status

import (
	"fmt"

	"warmline/internal/metric"
)

// The verdicts here are about whether requests are served.

// requestsFailing is for failures that no other verdict explains.
func requestsFailing(f *finding) Verdict {
	v := Verdict{
		Kind: RequestsFailing, Severity: f.severity,
		Summary:  fmt.Sprintf("%s of requests are not served.", share(f.unserved(), f.total())),
		Evidence: f.evidence("request"),
		Fix:      "The error log has the cause.",
	}
	switch f.commonest() {
	case metric.Dropped:
		v.Fix = "More clients come than there is room for. The error log names the limit."
	case metric.Limited:
		v.Fix = "`limit_req`, `limit_conn` or a backend's 429 refuses them. The logs show whether they are one client's."
	}
	return v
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

// unservedLately looks past the window's start too, which a reload moves up.
func (s *Service) unservedLately() int64 {
	return max(s.Windowed.Unserved(), s.Latest.Unserved()) + s.Hanging
}
