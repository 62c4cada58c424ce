// Package results tells how two results of one request differ, and which differences are meant.
package results

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"warmline/internal/tools/compare/probe"
)

// A Part is a part of a result.
type Part int

// The parts of a response, and from Backend on, of what a backend received.
const (
	Status Part = iota
	Protocol
	Certificate
	Field
	Body
	Backend
	BackendProtocol
	BackendTLS
	BackendLine
	BackendField
	BackendBody
)

// An Aspect is a part, with the name of the field if it is one.
type Aspect struct {
	Part Part
	Name string
}

func (a Aspect) String() string {
	return [...]string{
		"the status", "the protocol", "the certificate", "the response's ", "the body", "the backends that were asked",
		"the protocol to the backend", "TLS to the backend", "the request line at the backend", "the backend's ", "the body at the backend",
	}[a.Part] + a.Name
}

// A Change is an aspect in which two results differ.
type Change struct {
	Aspect
	// Old and New are the values, or of long ones the part where they begin to differ.
	Old, New string
	// InNumbers tells that they differ only in numbers, as two times or two IDs do.
	InNumbers bool
	// Rule is set if the change is deliberate.
	Rule *Rule
}

// Absent is the value of what is not there.
const Absent = "(none)"

// A Judge compares results.
type Judge struct {
	// OldVersion and NewVersion are the releases of nginx that the sides are, or follow.
	OldVersion, NewVersion string
	// Programs tells that the old side is nginx and the new one warmline. Otherwise nothing is deliberate.
	Programs bool
	// OldPools and NewPools are the sets of addresses among which each side may choose.
	OldPools, NewPools [][]string

	// loops has the hosts and targets that the old side has passed to itself. A cache may repeat that failure.
	loops []string
}

// A pair is the results of one request, while they are compared.
type pair struct {
	*Judge
	request  *probe.Request
	old, new *probe.Result
	// oldVisit and newVisit are those that are being compared, if any.
	oldVisit, newVisit *probe.Visit
	// alike holds pairs of an old text and the new one that means the same.
	alike   [][2]string
	changes []Change
}

// Compare returns the changes. Another status or backend brings much else with it, which is left out.
func (j *Judge) Compare(r *probe.Request, old, new *probe.Result) []Change {
	p := &pair{Judge: j, request: r, old: old, new: new, alike: [][2]string{{j.OldVersion, j.NewVersion}}}
	if old.Looped {
		j.loops = append(j.loops, r.Host+r.Target)
	}
	if old.Protocol != "" && new.Protocol != "" {
		p.note(Aspect{Part: Protocol}, old.Protocol, new.Protocol)
		p.note(Aspect{Part: Certificate}, old.Certificate, new.Certificate)
	}
	p.note(Aspect{Part: Status}, old.Status, new.Status)
	sameBackends := p.matchVisits()
	if !sameBackends {
		p.changes = append(p.changes, p.change(Aspect{Part: Backend}, backendsOf(old), backendsOf(new)))
	}
	if !sameBackends || old.Status != new.Status {
		return p.changes
	}
	for i := range old.Visits {
		p.compareVisits(&old.Visits[i], &new.Visits[i])
	}
	p.oldVisit = nil
	p.newVisit = nil
	p.compareFields(Field, old.Fields, new.Fields)
	p.note(Aspect{Part: Body}, old.Body, new.Body)
	return p.changes
}

func backendsOf(r *probe.Result) string {
	var names []string
	for _, visit := range r.Visits {
		names = append(names, visit.Name)
	}
	return strings.Join(names, ", ")
}

// matchVisits puts the new visits in the order of the old ones, and tells whether each has its match. Copies of a
// request arrive in any order.
func (p *pair) matchVisits() bool {
	old, new := p.old.Visits, p.new.Visits
	if len(old) != len(new) {
		return false
	}
	for i := range old {
		sameBackend := func(v probe.Visit) bool { return p.interchangeable(old[i].Addr, v.Addr) }
		at := slices.IndexFunc(new[i:], func(v probe.Visit) bool { return sameBackend(v) && v.Line == old[i].Line })
		if at < 0 {
			at = slices.IndexFunc(new[i:], sameBackend)
		}
		if at < 0 {
			return false
		}
		new[i], new[i+at] = new[i+at], new[i]
		p.alike = append(p.alike, [2]string{old[i].Addr, new[i].Addr})
	}
	return true
}

// interchangeable tells whether each side might as well have chosen the other's address.
func (j *Judge) interchangeable(a, b string) bool {
	hasBoth := func(pool []string) bool { return slices.Contains(pool, a) && slices.Contains(pool, b) }
	return a == b || slices.ContainsFunc(j.OldPools, hasBoth) && slices.ContainsFunc(j.NewPools, hasBoth)
}

func (p *pair) compareVisits(old, new *probe.Visit) {
	p.oldVisit = old
	p.newVisit = new
	p.note(Aspect{Part: BackendProtocol}, old.Protocol, new.Protocol)
	p.note(Aspect{Part: BackendTLS}, old.TLS, new.TLS)
	p.note(Aspect{Part: BackendLine}, old.Line, new.Line)
	p.compareFields(BackendField, old.Fields, new.Fields)
	p.note(Aspect{Part: BackendBody}, old.Body, new.Body)
}

func (p *pair) compareFields(part Part, old, new []probe.Field) {
	var names []string
	for _, f := range slices.Concat(old, new) {
		names = append(names, f.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a, b := valuesOf(old, name), valuesOf(new, name)
		if a != b && (a == "" || b == "" || !mustDiffer(name, a, b)) {
			p.note(Aspect{part, name}, a, b)
		}
	}
}

// separator stands between the values of a field that is repeated.
const separator = " | "

func valuesOf(fields []probe.Field, name string) string {
	var values []string
	for _, f := range fields {
		if f.Name == name {
			values = append(values, cmp.Or(f.Value, `""`))
		}
	}
	return strings.Join(values, separator)
}

// mustDiffer knows the commonest values that no two requests share. The others show by changing in a second run.
func mustDiffer(name, old, new string) bool {
	if name == "Expires" {
		a, errA := http.ParseTime(old)
		b, errB := http.ParseTime(new)
		return errA == nil && errB == nil && a.Sub(b).Abs() < 10*time.Second
	}
	return name == "Date" || name == "REMOTE_PORT" && old != `""` && new != `""`
}

func (p *pair) note(aspect Aspect, old, new string) {
	if old == new {
		return
	}
	translated := old
	for _, texts := range p.alike {
		translated = strings.ReplaceAll(translated, texts[0], texts[1])
	}
	if translated != new {
		p.changes = append(p.changes, p.change(aspect, old, new))
	}
}

// number matches decimal and hexadecimal numbers. A random ID nearly always has a digit.
var number = regexp.MustCompile(`[0-9a-fA-F]*[0-9][0-9a-fA-F]*`)

func (p *pair) change(aspect Aspect, old, new string) Change {
	c := Change{Aspect: aspect, Old: old, New: new}
	c.InNumbers = aspect.Part != Status && number.ReplaceAllString(old, "0") == number.ReplaceAllString(new, "0")
	if p.Programs {
		c.Rule = p.ruleFor(c)
	}
	common := 0
	for common < min(len(old), len(new)) && old[common] == new[common] {
		common++
	}
	c.Old = excerpt(old, common)
	c.New = excerpt(new, common)
	return c
}

// excerpt returns a text, or of a long one the part around a position.
func excerpt(text string, at int) string {
	const length, before = 160, 60
	if at > length-before {
		text = "..." + text[at-before:]
	}
	if len(text) > length {
		text = text[:length] + "..."
	}
	return cmp.Or(strings.Clone(text), Absent)
}
