package httpd

import (
	"maps"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/regex"
)

// A Getter computes a variable. found is false where a log would show "-".
type Getter func(*Request) (text string, found bool)

// A Variable is resolved when the configuration loads, so requests never look one up by name.
type Variable struct {
	Name string

	get Getter
	set func(*Request, string)
	// slot is where a request keeps the value, or -1.
	slot       int
	cached     bool
	changeable bool
	defined    bool
}

type value struct {
	text         string
	known, found bool
}

type variablePrefix struct {
	prefix string
	getter func(suffix string) Getter
}

type variableTable struct {
	byName   map[string]*Variable
	prefixes []variablePrefix
	slots    int
}

type reference struct {
	variable *Variable
	at       conf.Pos
}

func (t *variableTable) entry(name string) *Variable {
	name = strings.ToLower(name)
	v := t.byName[name]
	if v == nil {
		v = &Variable{Name: name, slot: -1}
		t.byName[name] = v
	}
	return v
}

func (t *variableTable) giveSlot(v *Variable) {
	if v.slot < 0 {
		v.slot = t.slots
		t.slots++
	}
}

func (t *variableTable) byPrefix(name string) (best Getter) {
	longest := 0
	for _, p := range t.prefixes {
		if suffix, ok := strings.CutPrefix(name, p.prefix); ok && len(p.prefix) > longest {
			best, longest = p.getter(suffix), len(p.prefix)
		}
	}
	return best
}

// Variable defines a built-in variable, which is computed each time it is read.
func (b *Builder) Variable(name string, get Getter) *Variable {
	v := b.config.variables.entry(name)
	v.get, v.defined = get, true
	return v
}

// CachedVariable defines a built-in variable that keeps its first value for the whole request.
func (b *Builder) CachedVariable(name string, get Getter) *Variable {
	v := b.Variable(name, get)
	v.cached = true
	b.config.variables.giveSlot(v)
	return v
}

// DefaultVariable is CachedVariable for one that set or map may define instead.
func (b *Builder) DefaultVariable(name string, get Getter) *Variable {
	v := b.CachedVariable(name, get)
	v.changeable = true
	return v
}

// VariablePrefix defines a family such as $http_*. getter is called once for each member in use.
func (b *Builder) VariablePrefix(prefix string, getter func(suffix string) Getter) {
	b.config.variables.prefixes = append(b.config.variables.prefixes, variablePrefix{prefix, getter})
}

// Settable returns a variable that the configuration assigns, by set or a named group.
func (b *Builder) Settable(at conf.Pos, name string) (*Variable, error) {
	v := b.config.variables.entry(name)
	if v.defined && !v.changeable {
		return nil, at.Errorf(`the duplicate "%s" variable`, name).Hint("$%s is built in; choose another name", name)
	}
	if v.defined, v.changeable = true, true; v.set == nil {
		b.config.variables.giveSlot(v)
	}
	return v, nil
}

// Assigned is Settable for an argument such as "$name".
func (b *Builder) Assigned(c *conf.Call, arg string) (*Variable, error) {
	name, ok := strings.CutPrefix(arg, "$")
	if !ok || name == "" {
		return nil, c.Errorf(`invalid variable name "%s"`, arg).Hint(`a variable's name begins with "$"`)
	}
	return b.Settable(c.Pos, name)
}

// Compute gives an assigned variable its value, as map does. Unless it is
// volatile, the first value stands for the whole request.
func (v *Variable) Compute(get Getter, volatile bool) { v.get, v.cached = get, !volatile }

// Use returns the variable with a name, which may be defined later in the configuration.
func (b *Builder) Use(at conf.Pos, name string) *Variable {
	v := b.config.variables.entry(name)
	if !v.defined {
		b.unresolved = append(b.unresolved, reference{v, at})
	}
	return v
}

func (b *Builder) resolveVariables() {
	table := &b.config.variables
	for _, v := range table.byName {
		if v.get == nil {
			v.get = table.byPrefix(v.Name)
		}
	}
	maps.DeleteFunc(table.byName, func(_ string, v *Variable) bool { return !v.defined && v.get == nil })
	for _, ref := range b.unresolved {
		if v := ref.variable; !v.defined && v.get == nil && len(b.Schema.Errors) < conf.MaxErrors {
			e := ref.at.Errorf(`unknown "%s" variable`, v.Name).Hint("define it with set or map")
			if near := conf.Closest(v.Name, maps.Keys(table.byName)); near != "" {
				e = e.Hint(`did you mean "$%s"?`, near)
			}
			b.Schema.Errors.Add(ref.at, e)
		}
	}
}

// VariableNames lists the built-in variables, and the families with a "*".
func (b *Builder) VariableNames() []string {
	names := slices.Collect(maps.Keys(b.config.variables.byName))
	for _, p := range b.config.variables.prefixes {
		names = append(names, p.prefix+"*")
	}
	slices.Sort(names)
	return names
}

// MaxVariableDepth limits how deeply variables, such as maps, depend on each other.
const MaxVariableDepth = 100

// Get returns the variable's value for a request.
func (v *Variable) Get(r *Request) (string, bool) {
	if v.slot < 0 {
		return v.get(r)
	}
	if v.slot < len(r.values) && r.values[v.slot].known {
		return r.values[v.slot].text, r.values[v.slot].found
	}
	if v.get == nil {
		if r.Core().WarnUninitialized {
			r.Logf(logging.Warn, `using uninitialized "%s" variable`, v.Name)
		}
		r.remember(v.slot, "", true)
		return "", true
	}
	if r.evaluating >= MaxVariableDepth || r.faulty && r.evaluating > 0 {
		if !r.faulty {
			r.Logf(logging.Error, `cycle while evaluating variable "%s"`, v.Name)
		}
		r.Fail()
		return "", false
	}
	r.evaluating++
	text, found := v.get(r)
	if r.evaluating--; v.cached && !r.faulty {
		r.remember(v.slot, text, found)
	}
	return text, found
}

// Set assigns a variable from [Builder.Settable].
func (v *Variable) Set(r *Request, text string) {
	if v.set != nil {
		v.set(r, text)
	} else {
		r.remember(v.slot, text, true)
	}
}

func (r *Request) remember(slot int, text string, found bool) {
	if slot >= len(r.values) {
		r.values = append(r.values, make([]value, max(slot+1, r.config.variables.slots)-len(r.values))...)
	}
	r.values[slot], r.valuesUsed = value{text, true, found}, true
}

// Lookup reads a variable whose name, in lower case, is only known at run time, as in SSI.
func (r *Request) Lookup(name string) (string, bool) {
	if v := r.config.variables.byName[name]; v != nil {
		return v.Get(r)
	}
	if get := r.config.variables.byPrefix(name); get != nil {
		return get(r)
	}
	return "", false
}

// A Regex is a pattern whose groups become variables when it matches.
type Regex struct {
	*regex.Regexp
	named []namedGroup
}

type namedGroup struct {
	group    int
	variable *Variable
}

// Match tells whether re matches, and if so sets $1 to $9 and its named groups.
// A pattern that takes too long fails the request: "no match" could skip a deny.
func (r *Request) Match(re *Regex, subject string) bool {
	if !r.Matches(re, subject) {
		return false
	}
	r.captures, r.spareSpans, r.captured = r.spareSpans, r.captures, subject
	for _, named := range re.named {
		named.variable.Set(r, r.Capture(named.group))
	}
	return true
}

// Matches is Match that sets no variables.
func (r *Request) Matches(re *Regex, subject string) bool {
	spans, matched, err := re.Match(subject, r.spareSpans)
	if err != nil {
		spans, matched = r.matchOffLoop(re, subject)
	}
	r.spareSpans = spans
	return matched
}

func (r *Request) matchOffLoop(re *Regex, subject string) (spans []int, matched bool) {
	var err error
	if r.faulty {
		return nil, false
	}
	r.Task.Offload(func() { spans, matched, err = re.MatchPatiently(subject, nil) })
	if err != nil {
		r.Logf(logging.Error, `pcre2_match() failed: %v on "%s" using "%s"`, err, subject, re)
		r.Fail()
	}
	return spans, matched
}

// Capture returns a group of the last match.
func (r *Request) Capture(group int) string {
	if 2*group >= len(r.captures) || r.captures[2*group] < 0 {
		return ""
	}
	return r.captured[r.captures[2*group]:r.captures[2*group+1]]
}
