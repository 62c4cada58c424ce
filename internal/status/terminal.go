package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Text returns the report for a terminal.
func (r *Report) Text(colour bool) string {
	var b strings.Builder
	c := &r.Clients
	fmt.Fprintf(&b, "warmline %s, up %v, %s, %s\n\n", r.Version, InSeconds(r.Time.Sub(r.Started)),
		count(r.Reloads, "reload"), count(c.Reading+c.Writing+c.Waiting+c.Streaming, "client connection"))
	for _, v := range r.Verdicts {
		label := fmt.Sprintf("%-8s", strings.ToUpper(string(v.Severity)))
		if colour {
			label = "\x1b[1;" + map[Severity]string{Critical: "31", Warning: "33", OK: "32", Notice: "36"}[v.Severity] + "m" + label + "\x1b[0m"
		}
		fmt.Fprintf(&b, "%s  %s\n", label, v.Summary)
		for _, line := range [][2]string{{"", v.Evidence}, {"Fix: ", v.Fix}, {"At:  ", v.Where}} {
			if line[1] != "" {
				fmt.Fprintf(&b, "%10s%s%s\n", "", line[0], line[1])
			}
		}
		b.WriteByte('\n')
	}
	r.writeACME(&b)
	beforeTables := b.Len()
	r.writeSites(&b)
	if len(r.Upstreams) > 0 {
		r.writeUpstreams(&b)
	}
	if b.Len() > beforeTables {
		fmt.Fprintf(&b, "Failures, times, rates and reuse are of the last %v.\n", r.Window)
	}
	return b.String()
}

// The most rows of each kind for a terminal.
const (
	sitesShown  = 20
	routesShown = 5
)

// worstUsageFirst puts those with most failures first, and then the slowest.
func worstUsageFirst(a, b *Usage) int {
	return cmp.Or(cmp.Compare(b.Recent.Unserved, a.Recent.Unserved), cmp.Compare(*b.Recent.P99, *a.Recent.P99))
}

func isIdle(u *Usage) bool { return u == nil || u.Recent.P99 == nil }

func (r *Report) writeSites(b *strings.Builder) {
	sites := slices.DeleteFunc(slices.Clone(r.Sites), func(s Site) bool { return isIdle(s.Usage) })
	if len(sites) == 0 {
		return
	}
	slices.SortStableFunc(sites, func(a, b Site) int { return worstUsageFirst(a.Usage, b.Usage) })
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SITE\tFAILED\tSHARE\tP50\tP99\tREQ/S")
	row := func(name string, u *RecentUsage) {
		fmt.Fprintf(table, "%s\t%d\t%s\t%v\t%v\t%.1f\n", name, u.Unserved, share(u.Unserved, u.Requests), *u.P50, *u.P99, u.RequestsPerSecond)
	}
	for _, site := range sites[:min(len(sites), sitesShown)] {
		row(site.Name, &site.Recent)
		routes := slices.DeleteFunc(slices.Clone(site.Routes), func(route Route) bool { return isIdle(route.Usage) })
		slices.SortStableFunc(routes, func(a, b Route) int { return worstUsageFirst(a.Usage, b.Usage) })
		for _, route := range routes[:min(len(routes), routesShown)] {
			row("  "+route.Name, &route.Recent)
		}
	}
	_ = table.Flush() // into memory
	if more := len(sites) - sitesShown; more > 0 {
		fmt.Fprintf(b, "And %s; --json has all.\n", count(more, "more site"))
	}
	b.WriteByte('\n')
}

func worstTrafficFirst(a, b *Upstream) int {
	p99 := func(u *Upstream) Seconds { return *cmp.Or(u.Recent.P99, new(Seconds)) }
	return cmp.Or(cmp.Compare(b.Recent.Unserved+b.Hanging, a.Recent.Unserved+a.Hanging), cmp.Compare(p99(b), p99(a)))
}

func (r *Report) writeUpstreams(b *strings.Builder) {
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "UPSTREAM\tSTATE\tFAILED\tP50\tP99\tREQ/S\tREUSE\tDIALS/S\tACTIVE\tIDLE\tQUEUED\tTIME_WAIT")
	row := func(name, state string, t *Traffic, timeWait string) {
		recent := &t.Recent
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%.1f\t%s\t%.1f\t%d\t%d\t%d\t%s\n", name, state,
			recent.Unserved, orDash(recent.P50, Seconds.String), orDash(recent.P99, Seconds.String),
			recent.RequestsPerSecond, orDash(recent.Reuse, percent), recent.DialsPerSecond, t.Active, t.Idle, t.Queued, timeWait)
	}
	upstreams := make([]*Upstream, len(r.Upstreams))
	for i := range upstreams {
		upstreams[i] = &r.Upstreams[i]
	}
	slices.SortStableFunc(upstreams, worstTrafficFirst)
	for _, u := range upstreams {
		row(u.Name, "keepalive "+u.Keepalive, &u.Traffic, "-")
		for j := range u.Servers {
			s := &u.Servers[j]
			state := string(s.State)
			if s.Backup {
				state += ", backup"
			}
			row("  "+s.Address, state, &s.Traffic, orDash(s.Ports, func(p Ports) string { return fmt.Sprint(p.TimeWait) }))
		}
	}
	_ = table.Flush() // into memory
	b.WriteByte('\n')
}

func orDash[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}
