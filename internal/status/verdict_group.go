package status

import (
	"fmt"
	"slices"
)

// A fault is what a rule finds of one server in one upstream. Its Summary lacks the subject.
type fault struct {
	*Verdict
	upstream *Upstream
	server   *Server
	// cause tells apart the faults that one rule can find.
	cause string
}

// A faultGroup is the faults that have one cause, and so get one verdict.
type faultGroup []fault

func (rule serverRule) faults(r *Report) (found []fault) {
	for i := range r.Upstreams {
		u := &r.Upstreams[i]
		for j := range u.Servers {
			if v := rule(r, &u.Servers[j]); v != nil {
				found = append(found, fault{Verdict: v, upstream: u, server: &u.Servers[j]})
			}
		}
	}
	return found
}

// groupFaults joins those at one address, in whatever upstream, and those in one upstream that are alike.
func groupFaults(faults []fault) []faultGroup {
	type link struct{ address, upstream, cause string }
	links := func(f fault) []link {
		return []link{{address: f.server.Address}, {upstream: f.upstream.Name, cause: f.cause}}
	}
	linked := map[link][]int{}
	for i, f := range faults {
		for _, l := range links(f) {
			linked[l] = append(linked[l], i)
		}
	}
	var groups []faultGroup
	taken := make([]bool, len(faults))
	for first := range faults {
		var group faultGroup
		for queue := []int{first}; len(queue) > 0; queue = queue[1:] {
			if i := queue[0]; !taken[i] {
				taken[i] = true
				group = append(group, faults[i])
				for _, l := range links(faults[i]) {
					queue = append(queue, linked[l]...)
					delete(linked, l)
				}
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}

// verdict is in the words of the worst fault.
func (g faultGroup) verdict() Verdict {
	worst := slices.MinFunc(g, func(a, b fault) int { return a.Severity.rank() - b.Severity.rank() })
	v := *worst.Verdict
	v.Upstream = worst.upstream.Name
	v.Servers = distinct(g, func(f fault) string { return f.server.Address })
	subject := fmt.Sprintf(`Server %s of "%s"`, worst.server.Address, v.Upstream)
	if worst.server.Address == v.Upstream {
		subject = "Server " + v.Upstream
	}
	v.Summary = subject + " " + v.Summary
	if others := without(v.Servers, worst.server.Address); len(others) > 0 {
		v.Evidence += fmt.Sprintf(" The same goes for %s.", list(others, "%s"))
	}
	if all := g.upstreams(); len(all) > 1 {
		v.Upstreams = all
		v.Evidence += fmt.Sprintf(" It also touches %s.", list(without(all, v.Upstream), `"%s"`))
	}
	return v
}

func (g faultGroup) upstreams() []string {
	return distinct(g, func(f fault) string { return f.upstream.Name })
}

// distinct returns the names of some things, each once and in their order.
func distinct[T any](things []T, name func(T) string) (names []string) {
	seen := map[string]bool{}
	for _, thing := range things {
		if n := name(thing); !seen[n] {
			seen[n] = true
			names = append(names, n)
		}
	}
	return names
}

func without(names []string, one string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == one })
}
