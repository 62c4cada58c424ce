package status

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"warmline/internal/metric"
)

// The verdicts here are about backends that do not serve.

// A symptom is how a server fails, in words that follow its name, and what to do about it.
type symptom struct{ words, fix string }

var (
	failsCheck = symptom{"fails its health check", "See the error log for the check's result, and the backend's own."}
	hangs      = symptom{"has stopped answering", "Look for what it is stuck on, such as a database, or restart it. `warmline drain` takes it out meanwhile."}
	refuses    = symptom{"refuses connections", "Start it, or correct its address in the configuration."}
	unknown    = symptom{"is failing", "See the error log for the cause, and the backend's own."}

	symptomsOfErrno = map[syscall.Errno]symptom{
		0:                    {"fails its handshakes", "See the error log. Its certificate, or its port's protocol, is not the one expected."},
		syscall.ECONNREFUSED: refuses,
		syscall.ENOENT:       {"has no socket", refuses.fix},
		syscall.EACCES:       {"denies access to its socket", "Let the worker's `user` write to the socket, and enter its folder."},
		syscall.ETIMEDOUT:    {"does not accept connections in time", "See whether its machine is up, a firewall drops the packets, or its listen queue is full."},
	}
	symptomsOfOutcome = [metric.OutcomeCount]symptom{
		metric.Served:      unknown,
		metric.ServerError: {"answers with errors", "See the backend's own log."},
		metric.Cut:         {"cuts its responses off", "Look in the backend for crashes, or for a limit on a request's time."},
		metric.GaveUp:      {"keeps clients waiting until they leave", hangs.fix},
		metric.Limited:     {"refuses requests with 429", "Raise the backend's limit, or see that it counts by `X-Forwarded-For` and not by this machine's address."},
		metric.Unreachable: {"fails to take some connections", unknown.fix},
		metric.NoAnswer:    {"gives no valid answer", "The error log tells whether it times out, closes the connection or breaks the protocol."},
	}
)

func symptomOf(s *Server, f *finding) symptom {
	switch {
	case s.State == Unhealthy:
		return failsCheck
	case s.Hanging > 0:
		return hangs
	case s.Unreachable:
		if known, ok := symptomsOfErrno[s.DialErrno]; ok {
			return known
		}
		return symptom{fmt.Sprintf("cannot be reached (%v)", s.DialErrno), "Check the network between the two machines."}
	}
	return symptomsOfOutcome[f.commonest()]
}

func failingServers(r *Report) (faults []fault) {
	for i := range r.Upstreams {
		u := &r.Upstreams[i]
		for j := range u.Servers {
			s := &u.Servers[j]
			f := s.assess(r.Window)
			if s.State == Down || s.State == Drained || s.State == Up && f.severity == OK {
				continue
			}
			symptom := symptomOf(s, &f)
			faults = append(faults, fault{serverFailing(r, s, &f, symptom), u, s, symptom.words})
		}
	}
	return faults
}

func serverFailing(r *Report, s *Server, f *finding, symptom symptom) *Verdict {
	v := &Verdict{Kind: ServerFailing, Severity: Warning, Evidence: f.evidence("attempt"), Fix: symptom.fix, Since: s.Since}
	switch {
	case s.State == Unhealthy:
		v.Since = time.Time{}
		v.Evidence = "It gets no requests until it passes."
	case s.State == Failed:
		v.Evidence += " It has reached `max_fails`, and is left out for `fail_timeout`."
	case s.State == Failing && s.unservedLately() == 0:
		v.Severity = Notice // it has not been tried lately, as a backup may never be again
	}
	v.Summary = symptom.words + r.since(v.Since) + "."
	return v
}

func backendIncidents(r *Report, routes *liveRoutes) (found []incident) {
	judged := map[*Upstream]bool{}
	for _, group := range groupFaults(failingServers(r)) {
		in := incident{Verdict: group.verdict()}
		if !group.isRoutesDoing(routes) {
			for _, f := range group {
				in.addFault(r, f, !judged[f.upstream])
				judged[f.upstream] = true
			}
			in.addRoutes(r, routes, group.upstreams())
			found = append(found, in)
		}
		for _, f := range group {
			judged[f.upstream] = true
		}
	}
	for i := range r.Upstreams {
		if u := &r.Upstreams[i]; !judged[u] && u.isEmpty() {
			in := incident{Verdict: noServers(u)}
			in.addRoutes(r, routes, []string{u.Name})
			found = append(found, in)
		}
	}
	return found
}

// isRoutesDoing tells errors that all servers of an upstream give for some routes, while they serve others.
func (g faultGroup) isRoutesDoing(routes *liveRoutes) bool {
	checked := map[*Upstream]bool{}
	for _, f := range g {
		if f.cause != symptomsOfOutcome[metric.ServerError].words || f.server.State == Failed {
			return false
		}
		if !checked[f.upstream] && slices.ContainsFunc(f.upstream.Servers, isSpared) {
			return false
		}
		checked[f.upstream] = true
	}
	upstreams := g.upstreams()
	return slices.ContainsFunc(of(routes.blaming, upstreams), func(route *liveRoute) bool { return route.finding.severity != OK }) &&
		slices.ContainsFunc(of(routes.passing, upstreams), func(route *liveRoute) bool {
			return route.Latest[metric.Served] > 0 && route.Latest.Unserved() == 0
		})
}

func isSpared(s Server) bool { return s.Latest[metric.Served] >= fewest && s.Latest.Unserved() == 0 }

// addFault adds what a server's fault means for clients. first tells that its upstream has not been looked at yet.
func (in *incident) addFault(r *Report, f fault, first bool) {
	u := f.upstream
	in.elsewhere += f.server.Hanging
	if !first || !u.isEmpty() {
		return
	}
	if u.Policy.Sessions {
		in.elsewhere += u.Latest.Unserved() / int64(len(u.Servers))
	}
	costly := costsClients(r, u)
	if in.Kind != NoServers {
		in.Kind = NoServers
		in.Where = u.BlockAt
		in.Summary += " " + noServers(u).Summary
		if !costly { // it is a mirror's, or a cache or an error_page stands in, or nobody has asked for a while
			in.Evidence += " Its failures have not reached clients lately."
		}
	}
	in.raise(Warning)
	if costly || f.server.State == Unhealthy {
		in.raise(Critical)
	}
}

// addRoutes names the routes that fail for want of some upstreams, or else those that depend on them.
func (in *incident) addRoutes(r *Report, routes *liveRoutes, upstreams []string) {
	for _, route := range worstFirst(of(routes.blaming, upstreams)) {
		if !route.explained {
			route.explained = true
			in.routes = append(in.routes, route)
			in.raise(route.severity(r.Window))
		}
	}
	if len(in.routes) > 0 {
		in.Summary += fmt.Sprintf(" Requests to %s fail.", in.name(in.routes))
		in.Evidence += " " + in.routes[0].finding.evidence("client request")
	} else {
		in.nameDependants(routes, upstreams)
	}
}

func (v *Verdict) nameDependants(routes *liveRoutes, upstreams []string) {
	if dependants := busiestFirst(of(routes.passing, upstreams)); len(dependants) > 0 {
		v.Summary += fmt.Sprintf(" It is behind %s.", v.name(dependants))
	}
}

// isEmpty tells that no server is up, though the configuration has not marked them all down.
func (u *Upstream) isEmpty() bool {
	down := 0
	for i := range u.Servers {
		switch u.Servers[i].State {
		case Up:
			return false
		case Down:
			down++
		}
	}
	return down == 0 || down < len(u.Servers)
}

// noServers is the verdict for an upstream that is empty though no server fails.
func noServers(u *Upstream) Verdict {
	v := Verdict{
		Kind: NoServers, Severity: Critical, Upstream: u.Name, Where: u.BlockAt,
		Summary:  fmt.Sprintf(`No server of "%s" can take requests.`, u.Name),
		Evidence: "Those that are not marked down are drained.",
		Fix:      "Put one back with `warmline drain --undo`.",
	}
	if len(u.Servers) == 0 {
		v.Evidence = "Its names have resolved to no address."
		v.Fix = "See the error log for the resolver's answer."
	}
	return v
}

// costsClients tells whether enough clients went unserved to account for an upstream's failed attempts.
func costsClients(r *Report, u *Upstream) bool {
	attempts := u.unservedLately()
	attemptsPerRequest := int64(len(u.Servers))
	return attempts > 0 && 2*attemptsPerRequest*r.Clients.unservedLately() >= attempts
}
