package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
)

// A Getter computes a variable. found is false where a log would show "-".
type Getter func(*Session) (text string, found bool)

// A Variable is resolved when the configuration loads, so sessions never look one up by name.
type Variable struct {
	Name string

	get Getter
	set func(*Session, string)
	// slot is where a session keeps the value, or -1.
	slot       int
	cached     bool
	changeable bool
	defined    bool
	// trusted tells that no client chooses the text.
	trusted bool
	origin  func(*Session) *Template
}

type value struct {
	text         string
	known, found bool
	// trustedDotDots counts the ".." segments in text that are not a client's.
	trustedDotDots int32
}

type variablePrefix struct {
	prefix  string
	getter  func(suffix string) Getter
	trusted bool
}

// Variables is the table of one block's variables.
type Variables struct {
	config   *engine.Config
	byName   map[string]*Variable
	prefixes []variablePrefix
	slots    int
}

type reference struct {
	variable *Variable
	at       conf.Pos
}

func (t *Variables) entry(name string) *Variable {
	name = strings.ToLower(name)
	v := t.byName[name]
	if v == nil {
		v = &Variable{Name: name, slot: -1}
		t.byName[name] = v
	}
	return v
}

func (t *Variables) giveSlot(v *Variable) {
	if v.slot < 0 {
		v.slot = t.slots
		t.slots++
	}
}

func (t *Variables) byPrefix(name string) (best Getter, trusted bool) {
	longest := 0
	for _, p := range t.prefixes {
		if suffix, ok := strings.CutPrefix(name, p.prefix); ok && len(p.prefix) > longest {
			best = p.getter(suffix)
			trusted = p.trusted
			longest = len(p.prefix)
		}
	}
	return best, trusted
}

// Variable defines a built-in variable, which is computed each time it is read.
func (b *Builder) Variable(name string, get Getter) *Variable {
	v := b.variables.entry(name)
	v.get = get
	v.defined = true
	return v
}

// CachedVariable defines a built-in variable that keeps its first value for the whole session.
func (b *Builder) CachedVariable(name string, get Getter) *Variable {
	v := b.Variable(name, get)
	v.cached = true
	b.variables.giveSlot(v)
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
	b.variables.prefixes = append(b.variables.prefixes, variablePrefix{prefix, getter, false})
}

// Settable returns a variable that the configuration assigns, by set or a named group.
func (b *Builder) Settable(at conf.Pos, name string) (*Variable, error) {
	v := b.variables.entry(name)
	if v.defined && !v.changeable {
		return nil, at.Errorf(`the duplicate "%s" variable`, name).Hint("$%s is built in; choose another name", name)
	}
	v.defined = true
	v.changeable = true
	if v.set == nil {
		b.variables.giveSlot(v)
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
// volatile, the first value stands for the whole session.
func (v *Variable) Compute(get Getter, volatile bool) {
	v.get = get
	v.cached = !volatile
}

// OnAssign lets the configuration assign a built-in variable, which calls set.
func (v *Variable) OnAssign(set func(*Session, string)) {
	v.set = set
	v.changeable = true
}

// Use returns the variable with a name, which may be defined later in the configuration.
func (b *Builder) Use(at conf.Pos, name string) *Variable {
	v := b.variables.entry(name)
	if !v.defined {
		b.unresolved = append(b.unresolved, reference{v, at})
	}
	return v
}

func (b *Builder) resolveVariables() error {
	table := b.variables
	for _, v := range table.byName {
		if v.get == nil {
			var trusted bool
			v.get, trusted = table.byPrefix(v.Name)
			v.trusted = trusted && !v.changeable
		}
	}
	maps.DeleteFunc(table.byName, func(_ string, v *Variable) bool { return !v.defined && v.get == nil })
	for _, ref := range b.unresolved {
		if v := ref.variable; !v.defined && v.get == nil && len(b.Schema.Errors) < conf.MaxErrors {
			e := ref.at.Errorf(`unknown "%s" variable`, v.Name).Hint("define it with set or map")
			if near := conf.Closest(v.Name, maps.Keys(table.byName)); near != "" {
				e = e.Hint(`did you mean "$%s"?`, near)
			}
			b.Schema.Errors.Add(ref.at, cmp.Or(b.Schema.RefusalOf(ref.at, v.Name), e))
		}
	}
	b.unresolved = nil
	b.regexes = nil
	return nil
}

// VariableNames lists the built-in variables, and the families with a "*".
func (b *Builder) VariableNames() []string {
	names := slices.Collect(maps.Keys(b.variables.byName))
	for _, p := range b.variables.prefixes {
		names = append(names, p.prefix+"*")
	}
	slices.Sort(names)
	return names
}

const (
	// maxDepth limits how deeply variables, such as maps, depend on each other.
	maxDepth = 100
	// maxEvaluations limits the variables that are computed for the sake of one.
	// Volatile maps that each read the next twice would take for ever without being deep.
	maxEvaluations = 100_000
)

// Value returns a variable's value.
func (s *Session) Value(v *Variable) (string, bool) {
	if v.slot >= 0 && v.slot < len(s.values) && s.values[v.slot].known {
		return s.values[v.slot].text, s.values[v.slot].found
	}
	if v.get == nil {
		if s.Owner.WarnsOfUninitialized() {
			s.Logf(logging.Warn, `using uninitialized "%s" variable`, v.Name)
		}
		s.remember(v.slot, "", true)
		return "", true
	}
	if s.evaluating == 0 {
		s.evaluations = 0
	} else if !s.mayNest(v) {
		return "", false
	}
	s.evaluating++
	text, found := v.get(s)
	s.evaluating--
	if v.cached && !s.failed {
		s.remember(v.slot, text, found)
	}
	return text, found
}

// mayNest tells whether v may be computed for the sake of another variable. If not, the session has failed.
func (s *Session) mayNest(v *Variable) bool {
	s.evaluations++
	if !s.failed && (s.evaluating >= maxDepth || s.evaluations > maxEvaluations) {
		s.Logf(logging.Error, `cycle while evaluating variable "%s"`, v.Name)
		s.Fail()
	}
	return !s.failed
}

// Assign sets a variable from [Builder.Settable].
func (s *Session) Assign(v *Variable, text string) {
	if v.set != nil {
		v.set(s, text)
	} else {
		*s.place(v.slot) = value{text: text, known: true, found: true}
	}
}

func (s *Session) remember(slot int, text string, found bool) {
	kept := s.place(slot)
	kept.text = text
	kept.known = true
	kept.found = found
}

// place returns where a value is kept.
func (s *Session) place(slot int) *value {
	if slot >= len(s.values) {
		s.values = append(s.values, make([]value, max(slot+1, s.variables.slots)-len(s.values))...)
	}
	s.valuesUsed = true
	return &s.values[slot]
}

// Lookup reads a variable whose name, in lower case, is only known at run time, as in SSI.
func (s *Session) Lookup(name string) (string, bool) {
	if v := s.variables.byName[name]; v != nil {
		return s.Value(v)
	}
	if get, _ := s.variables.byPrefix(name); get != nil {
		return get(s)
	}
	return "", false
}
