package stream

import (
	"warmline/internal/conf"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// declareSet comes before the other modules, so that limits can use what it assigns.
func (b *Builder) declareSet() {
	conf.Declare(b.Schema, b.Kind.Module("set"), []conf.Directive[struct{}]{{
		Name: "set", In: conf.StreamServer,
		Set: conf.Each("$variable value", 2, 2, b.addAssignment),
		Doc: "Assigns a variable when a session begins.",
	}})
}

func (b *Builder) addAssignment(_ *struct{}, c *conf.Call) error {
	variable, err := b.Assigned(c, c.Args[0])
	if err != nil {
		return err
	}
	value, err := b.Template(c, c.Args[1])
	b.byScope[c.Scope].AddCheck(block.PreAccess, func(s *session.Session) block.Verdict {
		s.AssignFrom(variable, s.Expand(value), value, s)
		return block.Undecided
	})
	return err
}
