package status

import (
	"fmt"
	"syscall"

	"warmline/internal/metric"
)

// The verdicts here are about routes that fail though no backend is down.

// A routeCause is the same for the routes that get one verdict.
type routeCause struct {
	metric.Culprit
	outcome metric.Outcome
	// status tells apart the failures that have no culprit.
	status int
}

func routeIncidents(r *Report, routes *liveRoutes) (found []incident) {
	var causes []routeCause
	byCause := map[routeCause][]*liveRoute{}
	for _, route := range routes.all {
		outcome := route.trouble(r.Window)
		if route.explained || outcome == metric.Served {
			continue
		}
		last := route.Failures[outcome]
		cause := routeCause{Culprit: last.Culprit, outcome: outcome}
		if last.Source == metric.Own {
			cause.status = last.Status
		}
		if byCause[cause] == nil {
			causes = append(causes, cause)
		}
		byCause[cause] = append(byCause[cause], route)
	}
	for _, cause := range causes {
		in := incident{routes: worstFirst(byCause[cause])}
		worst := in.routes[0]
		in.Verdict = Verdict{Where: worst.where, Since: worst.Since, Evidence: worst.finding.evidence("request")}
		if cause.Source == metric.Backend {
			in.Upstream = cause.Name
		}
		if cause.outcome == metric.Limited {
			in.describeLimit(r, cause)
		} else {
			in.describeFailure(r, cause)
		}
		found = append(found, in)
	}
	return found
}

// trouble returns the outcome that calls for a verdict, or Served. Clients that give up do not, as on a route for long polls all do.
func (route *liveRoute) trouble(window Seconds) metric.Outcome {
	if route.unservedLately() < fewest {
		return metric.Served
	}
	if f := route.only(metric.ServerError, metric.Cut).assess(window); f.severity != OK && f.unserved() >= fewest {
		return f.commonest()
	}
	if route.isMostlyLimited(window) {
		return metric.Limited
	}
	return metric.Served
}

func (s *Service) isMostlyLimited(window Seconds) bool {
	f := s.only(metric.Limited).assess(window)
	return f.severity != OK && f.unserved() >= fewest && 2*f.unserved() >= f.total()
}

func (in *incident) describeFailure(r *Report, cause routeCause) {
	worst := in.routes[0]
	in.Kind = RouteFailing
	in.Severity = Warning
	for _, route := range in.routes {
		in.raise(route.severity(r.Window))
	}
	what := fmt.Sprint("get ", worst.Failures[cause.outcome].Status)
	if cause.outcome == metric.Cut {
		what = "have their responses cut off"
	} else if metric.OutcomeOfStatus(worst.Failures[cause.outcome].Status) == metric.Served {
		what = "fail" // as gRPC's do under status 200
	}
	in.Summary = fmt.Sprintf("Requests to %s %s%s.", in.name(in.routes), what, r.since(in.Since))
	if cause.Source == metric.Backend {
		in.Evidence += fmt.Sprintf(` They were passed to "%s".`, cause.Name)
		in.Fix = "Look for this route in the backend's log, and in the error log."
	} else {
		in.Evidence += " No backend had a part in that."
		in.Fix = "See the error log, and any `return` in the location."
	}
}

// describeLimit warns only if most of a site is refused: on one route, that is what a limit is for.
func (in *incident) describeLimit(r *Report, cause routeCause) {
	in.Kind = LimitRefusing
	in.Severity = Notice
	for _, route := range in.routes {
		if route.site.isMostlyLimited(r.Window) {
			in.Severity = Warning
		}
	}
	const oneKey = "If the refused are many clients under one key, as behind another proxy, write `set_real_ip_from`. "
	var limit string
	switch cause.Source {
	case metric.RequestLimit:
		limit = fmt.Sprintf("`limit_req zone=%s`", cause.Name)
		in.Fix = oneKey + "If they are wanted, raise `rate=` or `burst=`."
	case metric.ConnectionLimit:
		limit = fmt.Sprintf("`limit_conn %s`", cause.Name)
		in.Fix = oneKey + "If they are wanted, raise the number."
	case metric.Backend:
		limit = fmt.Sprintf(`A 429 from "%s"`, cause.Name)
		in.Fix = symptomsOfOutcome[metric.Limited].fix
	default:
		limit = "A 429"
		in.Fix = "See the `return` in the location."
	}
	in.Summary = fmt.Sprintf("%s refuses most requests to %s%s.", limit, in.name(in.routes), r.since(in.Since))
}

// cacheFailing gives one verdict for each folder that cannot be written to.
func cacheFailing(r *Report) (verdicts []Verdict) {
	var troubled []*liveRoute
	byFolder := map[string][]*liveRoute{}
	for _, route := range r.routes.all {
		if route.Disk != nil {
			troubled = append(troubled, route)
			byFolder[route.Disk.Folder] = append(byFolder[route.Disk.Folder], route)
		}
	}
	for _, folder := range distinct(troubled, func(route *liveRoute) string { return route.Disk.Folder }) {
		routes := busiestFirst(byFolder[folder])
		disk := routes[0].Disk
		v := Verdict{Kind: CacheFailing, Severity: Warning, Where: routes[0].where, Since: disk.Since}
		problem := fmt.Sprintf("cannot be written to (%v)", disk.Errno)
		v.Fix = "See that the folder exists, that the worker's `user` may write there, and that its disk is sound."
		if disk.Errno == syscall.ENOSPC || disk.Errno == syscall.EDQUOT {
			problem = "has a full disk"
			v.Fix = "Free some space there. `max_size=` or `min_free=` in the cache's path directive keeps it from filling the disk itself."
		}
		var unstored int64
		for _, route := range routes {
			unstored += route.Disk.Unstored
		}
		v.Summary = fmt.Sprintf("The cache in %s %s%s, and stores nothing for %s.", folder, problem, r.since(v.Since), v.name(routes))
		v.Evidence = fmt.Sprintf("%s could not be stored in the last %v. Clients are served, at the backend's cost.", count(unstored, "response"), r.Window)
		verdicts = append(verdicts, v)
	}
	return verdicts
}
