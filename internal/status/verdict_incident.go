package status

import (
	"cmp"
	"fmt"
	"slices"

	"warmline/internal/metric"
)

// An incident is one cause of unserved requests, with its verdict.
type incident struct {
	Verdict
	// routes are those whose failures it explains.
	routes []*liveRoute
	// elsewhere counts the unserved that no route has counted: those that still wait, and sessions of the stream block.
	elsewhere int64
}

// incidents gives one verdict for each cause: a backend if one is at fault, or else a route or a limit.
func incidents(r *Report) []Verdict {
	found := backendIncidents(r, r.routes)
	found = append(found, routeIncidents(r, r.routes)...)
	overall := r.Clients.assess(r.Window)
	slices.SortStableFunc(found, func(a, b incident) int { return cmp.Compare(b.unserved(&overall), a.unserved(&overall)) })
	var explained int64
	verdicts := make([]Verdict, len(found))
	for i := range found {
		explained += found[i].unserved(&overall)
		verdicts[i] = found[i].Verdict
	}
	switch {
	case overall.severity == OK:
	case explained > 0 && 2*explained >= overall.unserved():
		verdicts[0].raise(overall.severity)
	default:
		verdicts = append(verdicts, requestsFailing(&overall))
	}
	return verdicts
}

// unserved counts the requests that it has cost, in the span of a finding.
func (in *incident) unserved(f *finding) int64 {
	n := in.elsewhere
	for _, route := range in.routes {
		n += route.during(f).Unserved()
	}
	return n
}

// A liveRoute is one that has had requests lately.
type liveRoute struct {
	*Health
	name, where string
	site        *liveSite
	// finding is about all its outcomes.
	finding finding
	// explained tells that an incident has it.
	explained bool
}

type liveSite struct {
	Service
	name string
}

// liveRoutes indexes them by the upstream that they pass to, and by the one that they blame.
type liveRoutes struct {
	all              []*liveRoute
	passing, blaming map[string][]*liveRoute
}

// Scratch is the memory that drawing verdicts needs, to be used again for the next report. The zero value is ready.
type Scratch struct {
	sites  []liveSite
	routes []liveRoute
	index  liveRoutes
}

// empty makes room at once, so that nothing moves while it is pointed to.
func (s *Scratch) empty(r *Report) {
	var sites, routes int
	for i := range r.Sites {
		before := routes
		for _, route := range r.Sites[i].Routes {
			if route.Health != nil {
				routes++
			}
		}
		sites += min(routes-before, 1)
	}
	s.sites = slices.Grow(s.sites[:0], sites)
	s.routes = slices.Grow(s.routes[:0], routes)
	s.index = liveRoutes{all: slices.Grow(s.index.all[:0], routes), passing: map[string][]*liveRoute{}, blaming: map[string][]*liveRoute{}}
}

func (s *Scratch) liveRoutes(r *Report) *liveRoutes {
	s.empty(r)
	for i := range r.Sites {
		var site *liveSite
		for _, route := range r.Sites[i].Routes {
			if route.Health == nil {
				continue
			}
			if site == nil {
				s.sites = append(s.sites, liveSite{name: r.Sites[i].Name})
				site = &s.sites[len(s.sites)-1]
			}
			site.add(&route.Health.Service)
			site.Streak = max(site.Streak, route.Health.Streak)
			s.routes = append(s.routes, liveRoute{Health: route.Health, name: route.Name, where: route.Where, site: site, finding: route.Health.assess(r.Window)})
			s.index.add(&s.routes[len(s.routes)-1])
		}
	}
	return &s.index
}

func (all *liveRoutes) add(route *liveRoute) {
	all.all = append(all.all, route)
	if route.Upstream != "" {
		all.passing[route.Upstream] = append(all.passing[route.Upstream], route)
	}
	if c := route.Failures[route.finding.commonest()].Culprit; c.Source == metric.Backend {
		all.blaming[c.Name] = append(all.blaming[c.Name], route)
	}
}

// of returns the routes that an index has for some upstreams.
func of(index map[string][]*liveRoute, upstreams []string) (routes []*liveRoute) {
	for _, name := range upstreams {
		routes = append(routes, index[name]...)
	}
	return routes
}

func (route *liveRoute) String() string {
	if route.name == ServerLevel {
		return route.site.name
	}
	return fmt.Sprintf("`%s` on %s", route.name, route.site.name)
}

// severity is a warning for a route, however badly it fails, and critical only if much of its site does.
func (route *liveRoute) severity(window Seconds) Severity {
	if route.site.only(metric.ServerError, metric.Cut).assess(window).severity == Critical {
		return Critical
	}
	return Warning
}

// name puts routes into a verdict, and returns words for them. The first is the one that matters most.
func (v *Verdict) name(routes []*liveRoute) string {
	v.Site = routes[0].site.name
	v.Route = routes[0].name
	sites := distinct(routes, func(route *liveRoute) string { return route.site.name })
	switch {
	case len(sites) > 1:
		v.Sites = sites
		return fmt.Sprintf("%v and %s", routes[0], count(len(sites)-1, "more site"))
	case len(routes) > 1:
		return fmt.Sprintf("%v and %s", routes[0], count(len(routes)-1, "more route"))
	}
	return routes[0].String()
}

func worstFirst(routes []*liveRoute) []*liveRoute {
	slices.SortStableFunc(routes, func(a, b *liveRoute) int { return cmp.Compare(b.unservedLately(), a.unservedLately()) })
	return routes
}

func busiestFirst(routes []*liveRoute) []*liveRoute {
	slices.SortStableFunc(routes, func(a, b *liveRoute) int { return cmp.Compare(b.Windowed.Total(), a.Windowed.Total()) })
	return routes
}
