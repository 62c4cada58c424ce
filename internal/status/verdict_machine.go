package status

import "fmt"

// The verdicts here are about this machine's limits.

func portsLow(_ *Report, s *Server) *Verdict {
	faults, ports := s.InWindow.PortFaults, s.Ports
	if faults == 0 && (ports == nil || ports.Free*4 > ports.Range) {
		return nil
	}
	v := &Verdict{
		Kind: PortsLow, Severity: Warning, Summary: "is using up this machine's ports.",
		Fix: "Let its connections be reused, as the other verdicts say. " +
			"Failing that, set `net.ipv4.tcp_tw_reuse=1`, widen `net.ipv4.ip_local_port_range`, or give the backend a second address.",
	}
	if ports != nil {
		v.Evidence = fmt.Sprintf("%d of %d local ports towards it are free; %d are in TIME_WAIT.", ports.Free, ports.Range, ports.TimeWait)
	}
	if faults > 0 {
		v.Severity = Critical
		if ports != nil {
			v.Evidence += " "
		}
		v.Evidence += fmt.Sprintf(`%s failed with "Cannot assign requested address".`, count(faults, "dial"))
	}
	return v
}

func descriptorsLow(r *Report) []Verdict {
	var faults int64
	for i := range r.Upstreams {
		faults += r.Upstreams[i].InWindow.LocalFaults - r.Upstreams[i].InWindow.PortFaults
	}
	d := r.Descriptors
	nearly := func(used, limit int) bool { return limit > 0 && used*10 >= limit*9 }
	if faults == 0 && !nearly(d.Open, d.Limit) && !nearly(d.Sockets, d.SocketLimit) {
		return nil
	}
	v := Verdict{
		Kind: DescriptorsLow, Severity: Warning, Summary: "The worker is running out of connections.",
		Evidence: fmt.Sprintf("It holds %d of %d sockets, and %d of %d descriptors.", d.Sockets, d.SocketLimit, d.Open, d.Limit),
		Fix:      "Raise `worker_connections`.",
	}
	if d.Limit-d.Open < d.SocketLimit-d.Sockets {
		v.Fix = "Raise `worker_rlimit_nofile`."
	}
	if faults > 0 {
		v.Severity = Critical
		v.Evidence += fmt.Sprintf(" %s found none free.", count(faults, "dial"))
	}
	return []Verdict{v}
}
