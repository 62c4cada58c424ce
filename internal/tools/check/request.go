package check

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// A request stands for all requests that make the same choices at a location's
// maps and ifs. Choices are made only when a value needs them, and
// [request.next] goes through every combination, as an odometer does.
type request struct {
	*route
	choices []choice
	made    int

	// facts has what the choices so far tell of the request's own variables.
	facts   map[string]value
	tests   map[string]bool
	decided map[*selector]*branch
	known   map[evaluation]value
	depth   int
}

type choice struct{ taken, among int }

type evaluation struct {
	variable string
	step     int
}

// A value is text in which what only the request knows is left as ${name}.
type value struct {
	text string
	// at is the line that supplied it, if that is a map's entry or a set; key is then the entry's.
	at  conf.Pos
	key *string
	// when lists the choices that led to it.
	when []string
}

func (v value) open() bool { return strings.Contains(v.text, "$") }

// written returns the text as people write it.
func (v value) written() string { return strings.NewReplacer("${", "$", "}", "").Replace(v.text) }

func (r *request) begin() {
	r.made = 0
	r.facts = map[string]value{}
	r.tests = map[string]bool{}
	r.decided = map[*selector]*branch{}
	r.known = map[evaluation]value{}
	if n := r.scope.node; n.Name == "if" {
		r.tests[strings.Join(condition(n), " ")] = true
	}
}

// next moves on to another kind of request, and tells whether there was one.
func (r *request) next() bool {
	for last := r.made - 1; last >= 0; last-- {
		r.choices[last].taken++
		if r.choices[last].taken < r.choices[last].among {
			r.choices = r.choices[:last+1]
			return true
		}
	}
	return false
}

func (r *request) choose(among int) int {
	if r.made == len(r.choices) {
		r.choices = append(r.choices, choice{0, among})
	}
	r.made++
	return r.choices[r.made-1].taken
}

var variablePattern = regexp.MustCompile(`\$(\{\w+\}|\d|\w+)`)

const (
	// atPass is the step at which a request is passed on, after every set.
	atPass = math.MaxInt
	// These bound variables that are defined by each other.
	longestValue, deepestValue = 2048, 64
)

// expand evaluates text as it would be at a step of the script.
func (r *request) expand(text string, step int) (v value) {
	v.text = variablePattern.ReplaceAllStringFunc(text, func(written string) string {
		part := r.variable(variableName(written), step)
		v.when = union(v.when, part.when)
		if part.at.File != nil && (v.at.File == nil || part.text != "") {
			v.at = part.at
			v.key = part.key
		}
		return part.text
	})
	v.text = v.text[:min(len(v.text), longestValue)]
	return v
}

func union(a, b []string) []string {
	a = slices.Clip(a)
	for _, s := range b {
		if s != "" && !slices.Contains(a, s) {
			a = append(a, s)
		}
	}
	return a
}

func (r *request) variable(name string, step int) value {
	if v, ok := r.facts[name]; ok {
		return v
	}
	key := evaluation{name, step}
	v, ok := r.known[key]
	if ok {
		return v
	}
	v.text = "${" + name + "}"
	r.known[key] = v
	if r.depth < deepestValue { // a cycle finds it open
		r.depth++
		v = r.compute(name, step, v)
		r.depth--
	}
	r.known[key] = v
	return v
}

// builtIn matches the variables that have a value before any set.
var builtIn = regexp.MustCompile(`^(args|(http|arg|cookie)_.*)$`)

func (r *request) compute(name string, step int, open value) value {
	location, server := r.scope, r.scope
	for location.node.Name == "if" || location.node.Name == "limit_except" {
		location = location.parent
	}
	for server.node.Name != "server" {
		server = server.parent
	}
	var skipped []string
	for _, block := range []*conf.Node{location.node, server.node} {
		for _, a := range slices.Backward(r.script.own[scriptKey{block, name}]) {
			if a.step >= step {
				continue
			}
			holds, when := r.holds(a.guard, a.guardStep)
			skipped = union(skipped, when)
			if holds {
				return r.assigned(a.Args[1], a.Pos, a.step, skipped)
			}
		}
	}
	isOwn := len(r.script.own[scriptKey{location.node, name}])+len(r.script.own[scriptKey{server.node, name}]) > 0
	switch others := r.script.elsewhere[name]; {
	case r.selectors[name] != nil:
		open = r.selected(r.selectors[name], step)
	case builtIn.MatchString(name):
	case isOwn:
		open.text = ""
	case len(others) > 0:
		a := others[r.choose(len(others))]
		return r.assigned(a.Args[1], a.Pos, a.step, []string{"the request comes from `location " + strings.Join(a.block.Args, " ") + "`"})
	}
	open.when = union(skipped, open.when)
	return open
}

func (r *request) assigned(text string, at conf.Pos, step int, when []string) value {
	v := r.expand(text, step)
	v.when = union(when, v.when)
	if v.at.File == nil {
		v.at = at
	}
	return v
}

func (r *request) selected(s *selector, step int) value {
	source := r.expand(s.source, step)
	b, when := r.decided[s], source.when
	if b == nil && !source.open() && s.node.Name == "map" {
		b = s.lookup(source.text)
	} else {
		if b == nil {
			b = s.branches[r.choose(len(s.branches))]
		}
		r.decided[s] = b
		when = union(when, []string{s.describe(b)})
	}
	var key *string
	if b == s.fallback {
		key = new("default")
	} else if len(b.keys) == 1 {
		key = &b.keys[0]
		// Other maps of the same variable must agree.
		if s.node.Name == "map" && source.open() && variablePattern.FindString(source.text) == source.text &&
			!strings.HasPrefix(*key, "~") && !s.hostnames {
			r.facts[variableName(source.text)] = value{text: *key, when: when}
		}
	}
	v := r.assigned(b.text, b.at, step, when)
	if v.at == b.at && !strings.Contains(b.text, "$") {
		v.key = key
	}
	return v
}

// holds tells whether the request enters an if block, and on what that depends. nil is no condition.
func (r *request) holds(guard *conf.Node, step int) (bool, []string) {
	if guard == nil {
		return true, nil
	}
	words := condition(guard)
	text := strings.Join(words, " ")
	if len(words) == 1 || len(words) == 3 {
		left, right := r.expand(words[0], step), value{}
		if len(words) == 3 && strings.HasSuffix(words[1], "=") {
			right = r.expand(words[2], step)
		}
		if _, decided := r.tests[text]; !decided && !left.open() && !right.open() {
			return evaluate(words, left.text, right.text), union(left.when, right.when)
		}
	}
	outcome, decided := r.tests[text]
	if !decided {
		outcome = r.choose(2) == 0
		r.tests[text] = outcome
	}
	return outcome, []string{fmt.Sprintf("`if (%s)` is %t", text, outcome)}
}

func evaluate(words []string, left, right string) bool {
	if len(words) == 1 {
		return left != "" && left != "0"
	}
	operator, negated := strings.CutPrefix(words[1], "!")
	if operator == "=" {
		return (left == right) != negated
	}
	return matches(words[2], operator == "~*", left) != negated
}
