// Package mapping is the map directive.
package mapping

import (
	"cmp"
	"errors"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/hostname"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/wire/header"
)

type table struct {
	variable *session.Variable
	source   *session.Template
	names    hostname.Table[*session.Template]
	// values has the value for each of regexes, and set is those compiled together.
	regexes []*session.Regex
	values  []*session.Template
	set     *session.RegexSet

	fallback            *session.Template
	hostnames, volatile bool
}

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	conf.Declare(b.Schema, b.Kind.Module("map"), []conf.Directive[struct{}]{{
		Name: "map", In: b.Kind.Top,
		Set: conf.Each("string $variable", 2, 2, func(_ *struct{}, c *conf.Call) error { return compile(b, c) }).Block(),
		Doc: "Computes a variable from another: by text, host name or regular expression.",
	}})
}

func compile(b *block.Builder, c *conf.Call) error {
	variable, err := b.Assigned(c, c.Args[1])
	if err != nil {
		return err
	}
	t := &table{variable: variable}
	for _, n := range c.Block {
		b.Schema.Errors.Add(n.Pos, t.add(b, n))
	}
	t.fallback = cmp.Or(t.fallback, &session.Template{})
	t.set = b.RegexSet(t.regexes)
	variable.Compute(t.lookup, t.volatile)
	t.source, err = b.Template(c, c.Args[0])
	return err
}

func (t *table) add(b *block.Builder, n *conf.Node) error {
	switch bare := len(n.Args) == 0 && !n.IsBlock; {
	case bare && n.Name == "hostnames":
		t.hostnames = true
		return nil
	case bare && n.Name == "volatile":
		t.volatile = true
		return nil
	case len(n.Args) != 1 || n.IsBlock:
		return n.Errorf("invalid number of the map parameters").Hint(`write: key value; and quote either if it has spaces, ";" or "{"`)
	}
	value, err := b.TemplateAt(n.Pos, n.Args[0])
	if err != nil {
		return err
	}
	if n.Name == "default" {
		if t.fallback != nil {
			return n.Errorf("duplicate default map parameter").Hint("keep one of them")
		}
		t.fallback = value
		return nil
	}
	if source, ok := strings.CutPrefix(n.Name, "~"); ok {
		source, caseless := strings.CutPrefix(source, "*")
		regex, err := b.Regex(n.Pos, source, caseless)
		if err == nil {
			t.regexes = append(t.regexes, regex)
			t.values = append(t.values, value)
		}
		return err
	}
	return t.addName(n, value)
}

func (t *table) addName(n *conf.Node, value *session.Template) error {
	add := t.names.AddExact
	if t.hostnames {
		add = t.names.Add
	}
	switch err := add(header.Lower(strings.TrimPrefix(n.Name, `\`)), value); {
	case errors.Is(err, hostname.ErrConflict):
		return n.Errorf(`conflicting parameter "%s"`, n.Name).Hint("keys are compared without regard to case; keep one")
	case err != nil:
		return n.Errorf(`invalid hostname or wildcard "%s"`, n.Name).Hint(`"*" may stand only at the start or end, next to a dot`)
	}
	return nil
}

func (t *table) lookup(s *session.Session) (string, bool) {
	key := s.Expand(t.source)
	if t.hostnames {
		key = strings.TrimSuffix(key, ".")
	}
	if value, ok := t.names.Find(s.Arena.Lower(key)); ok {
		return s.ExpandFor(t.variable, value), true
	}
	if key != "" {
		index := s.MatchKey(t.set, key)
		if index >= 0 {
			return s.ExpandFor(t.variable, t.values[index]), true
		}
	}
	return s.ExpandFor(t.variable, t.fallback), true
}
