package status

import (
	"fmt"
	"math"
)

// RoundRobin is the Method of an upstream that names none.
const RoundRobin = "round_robin"

// unevenLoad compares the servers that could have had their share throughout the window.
func unevenLoad(_ *Report, u *Upstream) []Verdict {
	var peers []*Server
	for i := range u.Servers {
		if s := &u.Servers[i]; s.State == Up && s.Steady && !s.Backup && s.Recent.Failures == 0 {
			peers = append(peers, s)
		}
	}
	if len(peers) < 2 || len(slowIn(u)) > 0 {
		return nil
	}
	v := unevenRequests(u, peers)
	if v == nil {
		return nil
	}
	v.Kind = UnevenLoad
	v.Where = u.BlockAt
	v.Summary = fmt.Sprintf(`Load on "%s" is uneven: %s`, u.Name, v.Summary)
	return []Verdict{*v}
}

func unevenRequests(u *Upstream, peers []*Server) *Verdict {
	var requests, weights int64
	for _, s := range peers {
		requests += s.InWindow.Requests
		weights += int64(s.Weight)
	}
	var odd *Server
	worst := 0.5 // half as many again, or half as few
	for _, s := range peers {
		const deviations = 5 // beyond what random balancing gives
		due := float64(requests) * float64(s.Weight) / float64(weights)
		if off := math.Abs(float64(s.InWindow.Requests) - due); off > worst*due && off > deviations*math.Sqrt(due) && due >= leastEvidence {
			odd = s
			worst = off / due
		}
	}
	if odd == nil {
		return nil
	}
	v := &Verdict{
		Severity: Warning, Servers: []string{odd.Address},
		Summary: fmt.Sprintf("%s gets %s of the requests.", odd.Address, share(odd.InWindow.Requests, requests)),
		Evidence: fmt.Sprintf("It had %d of %d, and its weight calls for %s.",
			odd.InWindow.Requests, requests, share(int64(odd.Weight), weights)),
	}
	switch u.Method {
	case "ip_hash":
		v.Fix = "Few networks send most requests. Behind another proxy, write `set_real_ip_from`; or hash on a cookie, or write `least_conn;`."
	case "hash":
		v.Fix = "Few keys get most requests. Hash on something with more values, or write `least_conn;`."
	default:
		v.Severity = Notice
		v.Fix = "Requests avoid a server that is slower or at its `max_conns`, and `sticky` ones stay put. Compare the response times."
	}
	return v
}
