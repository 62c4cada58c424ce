package size

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// WriteText prints the report for a terminal.
func (r *Report) WriteText(w io.Writer) {
	if s := r.Log; s != nil {
		fmt.Fprintf(w, "Lines: %s replayed, %s not proxied, %s skipped", grouped(float64(s.Replayed)), grouped(float64(s.NotProxied)), grouped(float64(s.Skipped)))
		if s.Skipped > 0 {
			fmt.Fprintf(w, " as unreadable (first at %s)", s.FirstSkipped)
		}
		fmt.Fprintln(w, ".")
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "Note:", note)
	}
	for i := range r.Upstreams {
		if r.Log != nil {
			fmt.Fprintln(w)
		}
		r.Upstreams[i].writeText(w)
	}
}

func (a *Advice) writeText(w io.Writer) {
	if a.Name != "" {
		// The name may come from a client, through a variable in proxy_pass.
		fmt.Fprintf(w, "upstream %s: ", strings.Trim(strconv.QuoteToGraphic(a.Name), `"`))
	}
	fmt.Fprintf(w, "keepalive %d;\n\n", a.Keepalive)
	latency := time.Duration(a.Latency * float64(time.Second)).Round(100 * time.Microsecond)
	inFlight := a.Rate * a.Latency
	fmt.Fprintf(w, "  %s requests/s x %v = %s in flight; %s for each of %s.\n",
		grouped(a.Rate), latency, grouped(inFlight), grouped(inFlight/float64(a.Workers)), counted(a.Workers, "worker"))
	fmt.Fprintf(w, "  A worker has one pool for the block's %s. It must hold the swing from busy to quiet:\n", counted(a.Servers, "server"))
	fmt.Fprintf(w, "  %s, for all but %g%% of requests.\n", counted(a.Needed, "idle connection"), tolerance*100)
	fmt.Fprintf(w, "  A server then has up to %s open.\n", counted(a.Connections, "connection"))
	if a.PeakRate > 1.05*a.Rate {
		fmt.Fprintf(w, "  The table is for the busiest minute, at %s requests/s.\n", grouped(a.PeakRate))
	}
	fmt.Fprintln(w)
	a.writeTable(w)
	for _, warning := range a.Warnings {
		fmt.Fprintf(w, "\n  Warning: %s\n", warning)
	}
}

func (a *Advice) writeTable(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "keepalive\treuse\tnew/s\tTIME_WAIT\t")
	line := func(size string, r Row, remarks ...string) {
		if r.OutOfPorts {
			remarks = append(remarks, "ports run out")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", size, percent(r.Reuse), grouped(r.Dials), grouped(math.Round(r.TimeWait)),
			strings.TrimRight("  "+strings.Join(remarks, ", "), " "))
	}
	for _, r := range a.Rows {
		var remarks []string
		if r.Keepalive == a.Written && a.Written > 0 {
			remarks = append(remarks, "as written")
		}
		if r.Keepalive == a.Keepalive {
			remarks = append(remarks, "recommended")
		}
		line(strconv.Itoa(r.Keepalive), r, remarks...)
	}
	line("auto", a.Auto, "warmline only")
	_ = table.Flush()
}

// percent rounds down, so that 100% means all.
func percent(share float64) string { return fmt.Sprintf("%.1f%%", math.Floor(share*1000+1e-6)/10) }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(float64(n)) + " " + noun
}

// grouped formats a number with separators, and a small one with a fraction.
func grouped(x float64) string {
	if x < 100 {
		return strconv.FormatFloat(math.Round(x*100)/100, 'g', 3, 64)
	}
	digits := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
