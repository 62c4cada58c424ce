package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/requests"
	"warmline/internal/tools/compare/results"
)

// Bounds on what is kept of the differences.
const (
	maxFindings = 5000
	maxExamples = 3
)

// A cause is what the report groups by: a rule if there is one, and otherwise a line.
type cause struct {
	rule  *results.Rule
	place Place
}

// A symptom is one way in which a cause shows.
type symptom struct {
	cause
	aspect    results.Aspect
	inNumbers bool
}

// A finding is the requests that showed a symptom.
type finding struct {
	symptom
	// requests has their indexes, and examples the first few with their changes.
	requests []int32
	examples []example
	// confirmed is an example that came out alike on servers that were started anew.
	confirmed *example
}

type example struct {
	index  int
	place  Place
	change results.Change
}

type findings struct {
	all       []*finding
	bySymptom map[symptom]*finding
	// overflowed tells that there were more than maxFindings.
	overflowed bool
}

func (fs *findings) add(e example) {
	key := symptom{cause{e.change.Rule, e.place}, e.change.Aspect, e.change.InNumbers}
	if key.rule != nil {
		key.place = Place{}
	}
	f := fs.bySymptom[key]
	if f == nil {
		if len(fs.all) == maxFindings {
			fs.overflowed = true
			return
		}
		f = &finding{symptom: key}
		fs.bySymptom[key] = f
		fs.all = append(fs.all, f)
	}
	if !slices.Contains(f.requests[max(0, len(f.requests)-1):], int32(e.index)) {
		f.requests = append(f.requests, int32(e.index))
		if len(f.examples) < maxExamples {
			f.examples = append(f.examples, e)
		}
	}
}

// doubtful returns the indexes of the requests to make again. What a rule has recognized needs no second run.
func (fs *findings) doubtful() (indexes []int) {
	for _, f := range fs.all {
		if f.rule != nil {
			f.confirmed = &f.examples[0]
			continue
		}
		for _, e := range f.examples {
			indexes = append(indexes, e.index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// confirm takes the changes of the second run. A value that is a number, and another one than before, must differ.
func (fs *findings) confirm(again map[int][]results.Change) {
	for _, f := range fs.all {
		for i, e := range f.examples {
			recurs := slices.ContainsFunc(again[e.index], func(c results.Change) bool {
				return c == e.change || c.Aspect == f.aspect && c.Rule == nil && !c.InNumbers && !f.inNumbers && !isNoise(e.change, c)
			})
			if recurs && f.confirmed == nil {
				f.confirmed = &f.examples[i]
			}
		}
	}
}

var word = regexp.MustCompile(`[\w+/]+|[^\w+/]+`)

// isNoise tells whether two runs' results differ only in words that were not the same in both runs, such as a token.
func isNoise(first, second results.Change) bool {
	old, new := word.FindAllString(first.Old, -1), word.FindAllString(first.New, -1)
	oldAgain, newAgain := word.FindAllString(second.Old, -1), word.FindAllString(second.New, -1)
	if len(new) != len(old) || len(oldAgain) != len(old) || len(newAgain) != len(old) || first.Old == results.Absent || first.New == results.Absent {
		return false
	}
	for i := range old {
		if old[i] != new[i] && (old[i] == oldAgain[i] || new[i] == newAgain[i]) {
			return false
		}
	}
	return true
}

// unsteady names the aspects that differed only in the first run, or in another way each time.
func (fs *findings) unsteady() (names []string) {
	for _, f := range fs.all {
		if f.confirmed == nil {
			names = append(names, fmt.Sprintf("%s (%s:%d)", f.aspect, f.place.File, f.place.Line))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// differences groups what was confirmed by its cause. Between two programs that is not in the configuration, so
// lines with the very same results are joined.
func (fs *findings) differences(sent []*probe.Request, betweenPrograms bool) []Difference {
	var causes []cause
	byCause := map[cause][]*finding{}
	for _, f := range fs.all {
		if f.confirmed == nil {
			continue
		}
		if byCause[f.cause] == nil {
			causes = append(causes, f.cause)
		}
		byCause[f.cause] = append(byCause[f.cause], f)
	}
	all := []Difference{}
	byResults := map[string]int{}
	for _, c := range causes {
		d := describe(byCause[c], sent)
		key := fmt.Sprint(d.Changes, d.Deliberate)
		if i, seen := byResults[key]; seen && betweenPrograms {
			all[i].Requests += d.Requests
			all[i].Elsewhere = append(all[i].Elsewhere, d.Place)
			continue
		}
		byResults[key] = len(all)
		all = append(all, d)
	}
	slices.SortStableFunc(all, func(a, b Difference) int {
		switch {
		case (a.Deliberate == nil) == (b.Deliberate == nil):
			return cmp.Compare(b.Requests, a.Requests)
		case a.Deliberate == nil:
			return -1
		}
		return 1
	})
	return all
}

// maxAlso bounds the further aspects that one difference names.
const maxAlso = 8

func describe(group []*finding, sent []*probe.Request) Difference {
	shown := slices.MaxFunc(group, func(a, b *finding) int { return cmp.Compare(len(a.requests), len(b.requests)) }).confirmed
	request := sent[shown.index]
	d := Difference{Place: shown.place, Curl: curlFor(request)}
	if request.Socket == "" && !requests.IsStranger(request.Client) {
		d.Client = request.Client.String()
	}
	if rule := shown.change.Rule; rule != nil {
		d.Deliberate = &Deliberate{Why: rule.Why, Docs: "docs/differences.md#" + rule.Section}
	}
	var indexes []int32
	for _, f := range group {
		indexes = append(indexes, f.requests...)
		what := f.aspect.String()
		if i := slices.IndexFunc(f.examples, func(e example) bool { return e.index == shown.index }); i >= 0 {
			d.Changes = append(d.Changes, Change{What: what, Old: f.examples[i].change.Old, New: f.examples[i].change.New})
		} else if len(d.Also) < maxAlso && !slices.Contains(d.Also, what) {
			d.Also = append(d.Also, what)
		}
	}
	slices.Sort(indexes)
	d.Requests = len(slices.Compact(indexes))
	return d
}
