package status

import (
	"fmt"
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
	if len(r.Upstreams) > 0 {
		r.writeTable(&b)
	}
	return b.String()
}

func (r *Report) writeTable(b *strings.Builder) {
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "UPSTREAM\tSTATE\tREQ/S\tREUSE\tDIALS/S\tACTIVE\tIDLE\tQUEUED\tFAILED\tP50\tP99\tTIME_WAIT")
	row := func(name, state string, t *Traffic, timeWait string) {
		recent := &t.Recent
		fmt.Fprintf(table, "%s\t%s\t%.1f\t%s\t%.1f\t%d\t%d\t%d\t%d\t%s\t%s\t%s\n", name, state, recent.RequestsPerSecond,
			orDash(recent.Reuse, percent), recent.DialsPerSecond, t.Active, t.Idle, t.Queued, recent.Unserved,
			orDash(recent.P50, Seconds.String), orDash(recent.P99, Seconds.String), timeWait)
	}
	for i := range r.Upstreams {
		u := &r.Upstreams[i]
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
	fmt.Fprintf(b, "\nRates, reuse, failures and times are of the last %v.\n", r.Window)
}

func orDash[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}
