package check

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"warmline/internal/status"
)

// A group is findings that say the same of different lines.
type group struct {
	Finding
	number int
	lines  []Finding
	has    map[string]bool
}

type groups struct {
	list   []*group
	byText map[[3]string]*group
}

func (gs *groups) add(f Finding) *group {
	key := [3]string{f.Summary, f.Fix, strings.Join(f.When, "\n")}
	g := gs.byText[key]
	if g == nil {
		if gs.byText == nil {
			gs.byText = map[[3]string]*group{}
		}
		g = &group{Finding: f, number: len(gs.list) + 1, has: map[string]bool{}}
		gs.list = append(gs.list, g)
		gs.byText[key] = g
	}
	g.Defeats = g.Defeats || f.Defeats
	if f.Where != "" && !g.has[f.Where] {
		g.has[f.Where] = true
		g.lines = append(g.lines, f)
	}
	return g
}

// Text returns the report for a terminal.
func (r *Report) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s, as %s runs it\n", status.Printable(r.File), r.Target)
	var causes, warnings, obstacles groups
	r.writeLocations(&b, &causes)
	for _, f := range r.Warnings {
		warnings.add(f)
	}
	for _, f := range r.Obstacles {
		obstacles.add(f)
	}
	causes.write(&b, "Why connections are not reused", true)
	warnings.write(&b, "Warnings", false)
	obstacles.write(&b, "Obstacles to switching to warmline", false)
	fmt.Fprintf(&b, "\n%s\n", r.conclusion())
	return b.String()
}

func (r *Report) writeLocations(b *strings.Builder, causes *groups) {
	answers := map[Reuse]string{Always: "reused", Sometimes: "SOMETIMES", Never: "NOT REUSED"}
	table, server := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0), ""
	for _, l := range r.Locations {
		if l.Server != server {
			server = l.Server
			fmt.Fprintf(table, "\nserver %s\n", status.Printable(server))
		}
		var numbers []string
		for _, cause := range l.Causes {
			if number := fmt.Sprintf("[%d]", causes.add(cause).number); !slices.Contains(numbers, number) {
				numbers = append(numbers, number)
			}
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", strings.TrimSpace(answers[l.Reuse]+" "+strings.Join(numbers, "")),
			status.Printable(l.Location), status.Printable(l.Pass))
	}
	_ = table.Flush() // into memory
}

func (gs *groups) write(b *strings.Builder, title string, numbered bool) {
	if len(gs.list) > 0 {
		fmt.Fprintf(b, "\n%s\n", title)
	}
	line := func(label, text string) { fmt.Fprintf(b, "  %-4s%s\n", label, status.Printable(text)) }
	for _, g := range gs.list {
		label := "*"
		if numbered {
			label = fmt.Sprintf("[%d] ", g.number)
		}
		b.WriteByte('\n')
		line(label, g.Summary)
		for _, when := range g.When {
			line("", "When: "+when)
		}
		for _, f := range g.lines {
			line("", f.Where+" | "+strings.Join(strings.Fields(f.Line), " "))
		}
		if g.Defeats {
			line("", "This defeats a pool that the configuration asks for.")
		}
		if g.Fix != "" {
			line("", "Fix: "+g.Fix)
		}
	}
}

func (r *Report) conclusion() string {
	if len(r.Locations) == 0 {
		return "No location passes requests on."
	}
	counts := map[Reuse]int{}
	for _, l := range r.Locations {
		counts[l.Reuse]++
	}
	return fmt.Sprintf("Locations that reuse connections: %d always, %d sometimes, %d never.", counts[Always], counts[Sometimes], counts[Never])
}
