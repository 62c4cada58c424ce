package conf

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// A Schema is the set of known directives, and the state of applying them to
// one configuration.
type Schema struct {
	Errors   Errors
	Warnings Errors
	// Notices tell of what needs no change.
	Notices Errors
	// Root is the main context.
	Root *Scope

	entries []*Entry
	byName  map[string][]*Entry
	lacking lackingModules
}

// NewSchema returns a schema without directives.
func NewSchema() *Schema {
	s := &Schema{byName: map[string][]*Entry{}}
	s.Root = &Scope{Context: Main, schema: s}
	return s
}

// Entries lists the directives in the order they were declared.
func (s *Schema) Entries() []*Entry { return s.entries }

func (s *Schema) add(e *Entry) {
	s.entries = append(s.entries, e)
	s.byName[e.Name] = append(s.byName[e.Name], e)
}

// Ignore accepts a directive that has no meaning here. why goes to the reference page.
func (s *Schema) Ignore(module, name string, in Context, form Form, why string) {
	s.add(&Entry{Form: form, Module: module, Name: name, In: in, Doc: why, Support: WithoutEffect, group: name,
		apply: func(*Call) error { return nil }})
}

// Refuse makes a directive an error that says why, where it would be unknown. name may be a mask, such as "lua_*".
func (s *Schema) Refuse(module, name, why string) {
	s.add(&Entry{Module: module, Name: name, Doc: why, Support: Unsupported})
}

// A Scope is one block. Its settings are those of its parent, changed by its own directives.
type Scope struct {
	Parent  *Scope
	Context Context
	// Node opened the block. It is nil for the main context.
	Node *Node

	schema *Schema
	inner  []*Scope
	then   func() error
}

// Then registers work for when the block's own directives have been applied.
func (s *Scope) Then(f func() error) { s.then = f }

// Pos is where the block opens.
func (s *Scope) Pos() Pos {
	if s.Node == nil {
		return Pos{}
	}
	return s.Node.Pos
}

// Enter makes the directive's block a scope. Its content is applied after the
// rest of the enclosing block, which it inherits whatever the order.
func (c *Call) Enter(context Context) *Scope {
	inner := &Scope{Parent: c.Scope, Context: context, Node: c.Node, schema: c.Scope.schema}
	c.Scope.inner = append(c.Scope.inner, inner)
	return inner
}

// Apply runs a configuration's directives, collecting every problem in s.Errors.
func (s *Schema) Apply(nodes []*Node) { s.applyBlock(s.Root, nodes) }

// ApplyApart runs the program's own directives in a block of their own, which inherits only from the main context.
func (s *Schema) ApplyApart(context Context, file *File) {
	p := new(parser)
	nodes := p.parseFile(file, 0)
	s.Errors = append(s.Errors, p.errs...)
	s.applyBlock(&Scope{Parent: s.Root, Context: context, schema: s}, nodes)
}

func (s *Schema) applyBlock(scope *Scope, nodes []*Node) {
	seen := make([]string, 0, 16)
	for _, n := range nodes {
		if len(s.Errors) >= MaxErrors {
			return
		}
		e, err := s.find(n, scope.Context)
		if err != nil {
			s.Errors.Add(n.Pos, err)
			continue
		}
		call := &Call{Node: n, Scope: scope, First: !slices.Contains(seen, e.group)}
		if call.First {
			seen = append(seen, e.group)
		} else if !e.Repeats {
			s.Errors.Add(n.Pos, call.Duplicate())
			continue
		}
		s.Errors.Add(n.Pos, e.explain(e.apply(call)))
	}
	if scope.then != nil {
		s.Errors.Add(scope.Pos(), scope.then())
	}
	for _, inner := range scope.inner {
		s.applyBlock(inner, inner.Node.Block)
	}
	scope.inner = nil
	scope.then = nil
}

// explain gives an error that has no hint the directive's syntax as one.
func (e *Entry) explain(err error) error {
	if err == nil {
		return nil
	}
	var described Errors
	described.Add(Pos{}, err)
	if described[0].Advice == "" {
		described[0].Advice = "write: " + e.Usage()
	}
	return described[0]
}

// find returns the declaration that n must match in a context.
func (s *Schema) find(n *Node, context Context) (*Entry, error) {
	candidates := s.byName[n.Name]
	if len(candidates) == 0 {
		return nil, s.unknown(n)
	}
	var allowed Context
	for _, e := range candidates {
		if e.In&context != 0 {
			return e, e.check(n)
		}
		allowed |= e.In
	}
	if e := candidates[0]; allowed == 0 {
		return nil, e.refuse(n)
	}
	return nil, n.Errorf(`"%s" directive is not allowed here`, n.Name).
		Hint("it stands in %s, but belongs in: %s", context, allowed)
}

func (e *Entry) refuse(n *Node) error {
	return n.Errorf(`"%s" directive of %s is not supported`, n.Name, e.Module).Hint("%s", e.Doc)
}

func (s *Schema) unknown(n *Node) error {
	for _, e := range s.entries {
		if masked, _ := path.Match(e.Name, n.Name); masked {
			return e.refuse(n)
		}
	}
	if module := s.lacking.moduleNamedIn(n.Name); module != "" {
		return n.Errorf(`"%s" directive of %s is not supported`, n.Name, module).Hint(withoutModule)
	}
	e := n.Errorf(`unknown directive "%s"`, n.Name)
	if strings.ContainsFunc(n.Name, func(r rune) bool { return r > '~' || r < ' ' }) {
		return e.Hint("the name holds an invisible or unusual character: %+q; type it again", n.Name)
	}
	if near := Closest(n.Name, maps.Keys(s.byName)); near != "" {
		return e.Hint(`did you mean "%s"?`, near)
	}
	if missing := s.lacking.loaded; missing != nil {
		return e.Hint("it may belong to a module that is loaded but not supported: %s", strings.Join(missing, ", "))
	}
	return e.Hint("docs/directives.md lists the directives that warmline knows")
}

func (e *Entry) check(n *Node) error {
	switch {
	case n.IsBlock && !e.IsBlock:
		return n.Errorf(`directive "%s" is not terminated by ";"`, n.Name).Hint("write: %s", e.Usage())
	case !n.IsBlock && e.IsBlock:
		return n.Errorf(`directive "%s" has no opening "{"`, n.Name).Hint("write: %s", e.Usage())
	case len(n.Args) < e.Min || len(n.Args) > e.Max:
		return n.arityError(e.Syntax)
	}
	return nil
}

// Forget drops the declarations, which a loaded configuration does not need.
func (s *Schema) Forget() {
	s.entries = nil
	s.byName = nil
}
