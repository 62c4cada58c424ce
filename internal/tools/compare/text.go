package compare

import (
	"fmt"
	"strings"

	"warmline/internal/status"
)

// maxUnreached is how many unreached locations the text lists.
const maxUnreached = 20

var lineEnds = strings.NewReplacer("\r", `\r`, "\n", `\n`)

// Text renders the report for a terminal.
func (r *Report) Text() string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(status.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	line("old: %s", r.Old)
	line("new: %s", r.New)
	deliberate := 0
	for _, d := range r.Differences {
		label := "DIFFERENT"
		if d.Deliberate != nil {
			label = "deliberate"
			deliberate++
		}
		line("")
		line("%s, %s: %s", label, count(d.Requests, "request"), d.Place)
		if d.Deliberate != nil {
			line("  %s See %s", d.Deliberate.Why, d.Deliberate.Docs)
		}
		line("  %s", d.Curl)
		if d.Client != "" {
			line("  from the address %s", d.Client)
		}
		for _, c := range d.Changes {
			line("  %s", c.What)
			line("    old: %s", lineEnds.Replace(c.Old))
			line("    new: %s", lineEnds.Replace(c.New))
		}
		if d.Elsewhere != nil {
			line("  likewise: %s", somePlaces(d.Elsewhere))
		}
		if d.Also != nil {
			line("  for other requests: %s", strings.Join(d.Also, "; "))
		}
	}
	if len(r.Unreached) > 0 {
		line("")
		line("No request reached %s:", count(len(r.Unreached), "location"))
	}
	for i, place := range r.Unreached {
		if i == maxUnreached {
			line("  and more, which --json lists")
			break
		}
		line("  %s", place)
	}
	line("")
	for _, note := range r.Notes {
		line("Note: %s", note)
	}
	if r.Log != nil {
		line("The log has %s of %s; %d could not be used.", count(r.Log.Lines, "line"), count(r.Log.Kinds, "kind"), r.Log.Skipped)
	}
	verdict := "nothing differs"
	if others := len(r.Differences) - deliberate; others > 0 {
		verdict = count(others, "difference")
	}
	if deliberate > 0 {
		verdict += ", apart from " + count(deliberate, "deliberate difference")
	}
	line("%s to each side: %s.", count(r.Requests, "request"), verdict)
	return out.String()
}

func (p Place) String() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Directive) }

// some joins the first few of a list.
func some(list []string) string {
	const shown = 5
	if len(list) > shown {
		return fmt.Sprintf("%s, and %d more", strings.Join(list[:shown], ", "), len(list)-shown)
	}
	return strings.Join(list, ", ")
}

func somePlaces(places []Place) string {
	var texts []string
	for _, place := range places {
		texts = append(texts, place.String())
	}
	return some(texts)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
