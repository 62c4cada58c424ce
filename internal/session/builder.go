package session

import "warmline/internal/engine"

// A Builder is one load of one block's variables. The http and stream blocks have one each.
type Builder struct {
	*engine.Builder

	variables  *Variables
	unresolved []reference
	regexes    map[regexKey]*Regex
	regexSets  map[string]*RegexSet
}

// NewBuilder returns a builder with the variables that every session has.
func NewBuilder(load *engine.Builder) *Builder {
	b := &Builder{
		Builder:   load,
		variables: &Variables{config: load.Config(), byName: map[string]*Variable{}},
		regexes:   map[regexKey]*Regex{},
		regexSets: map[string]*RegexSet{},
	}
	b.declareProcessVariables()
	b.declareConnectionVariables()
	b.During(engine.Resolving, b.resolveVariables)
	return b
}

// Config returns the configuration that the variables belong to.
func (t *Variables) Config() *engine.Config { return t.config }

// Variables returns the block's table, for [Common.Begin].
func (b *Builder) Variables() *Variables { return b.variables }
