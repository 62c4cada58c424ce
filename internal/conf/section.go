package conf

import (
	"cmp"
	"fmt"
	"strings"
)

// A Section holds one module's settings for every block. Blocks that write
// none of the module's directives share their parent's value, so a pointer
// from At can key whatever is compiled from it.
type Section[S any] struct {
	defaults *S
	written  map[*Scope]*S
}

// Declare adds a module's directives to a schema, and applies their defaults.
func Declare[S any](schema *Schema, module string, table []Directive[S]) *Section[S] {
	section := &Section[S]{defaults: new(S), written: map[*Scope]*S{}}
	for _, d := range table {
		schema.add(&Entry{
			Form: d.Set.Form, Module: module, Name: d.Name, In: d.In, Default: d.Default, Doc: d.Doc,
			group: cmp.Or(d.Group, d.Name),
			apply: func(c *Call) error { return d.Set.Apply(section.edit(c.Scope), c) },
		})
		if d.Default == "" {
			continue
		}
		call := &Call{Node: &Node{Name: d.Name, Args: strings.Fields(d.Default)}, Scope: schema.Root, First: true}
		if err := d.Set.Apply(section.defaults, call); err != nil {
			panic(fmt.Sprintf("default of %s: %v", d.Name, err))
		}
	}
	return section
}

// At returns the settings in force in a block. Callers must not change them.
func (s *Section[S]) At(scope *Scope) *S {
	if len(s.written) == 0 {
		return s.defaults
	}
	for ; scope != nil; scope = scope.Parent {
		if settings := s.written[scope]; settings != nil {
			return settings
		}
	}
	return s.defaults
}

// Written tells whether the configuration uses any of the section's directives.
func (s *Section[S]) Written() bool { return len(s.written) > 0 }

func (s *Section[S]) edit(scope *Scope) *S {
	settings := s.written[scope]
	if settings == nil {
		settings = new(*s.At(scope))
		s.written[scope] = settings
	}
	return settings
}

// Memo returns compile with its results remembered by argument, for work that
// many blocks with the same settings would repeat.
func Memo[K comparable, V any](compile func(K) V) func(K) V {
	known := map[K]V{}
	return func(key K) V {
		value, ok := known[key]
		if !ok {
			value = compile(key)
			known[key] = value
		}
		return value
	}
}
