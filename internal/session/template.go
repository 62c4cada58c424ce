package session

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/wire/escape"
)

// A Template is text with variables, compiled.
type Template struct {
	// Source is the text as written.
	Source string
	// Parts is nil if the text has no variables.
	Parts []Part
}

// A Part is a piece of a template: a variable, a numbered group, or else text.
type Part struct {
	Text     string
	Variable *Variable
	Group    int
}

// Get returns the part's value.
func (p *Part) Get(s *Session) (string, bool) {
	switch {
	case p.Variable != nil:
		return s.Value(p.Variable)
	case p.Group > 0:
		return s.capture(p.Group), true
	}
	return p.Text, true
}

// Template compiles a directive's argument. Its signature suits [conf.Value].
func (b *Builder) Template(c *conf.Call, text string) (*Template, error) {
	return b.TemplateAt(c.Pos, text)
}

// MustTemplate compiles text that the program itself supplies.
func (b *Builder) MustTemplate(text string) *Template {
	t, err := b.TemplateAt(conf.Pos{}, text)
	if err != nil {
		panic(err)
	}
	return t
}

// TemplateAt compiles text that stands at a position.
func (b *Builder) TemplateAt(at conf.Pos, text string) (*Template, error) {
	t := &Template{Source: text}
	if !strings.Contains(text, "$") {
		return t, nil
	}
	for text != "" {
		literal, rest, found := strings.Cut(text, "$")
		if literal != "" {
			t.Parts = append(t.Parts, Part{Text: literal})
		}
		if !found {
			break
		}
		if rest != "" && rest[0] >= '1' && rest[0] <= '9' {
			t.Parts = append(t.Parts, Part{Group: int(rest[0] - '0')})
			text = rest[1:]
			continue
		}
		rest, braced := strings.CutPrefix(rest, "{")
		text = strings.TrimLeftFunc(rest, func(c rune) bool {
			return c == '_' || c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
		})
		name := rest[:len(rest)-len(text)]
		if braced {
			text, found = strings.CutPrefix(text, "}")
			if !found {
				return nil, at.Errorf(`the closing bracket in "%s" variable is missing`, name).Hint("write ${%s}", name)
			}
		}
		if name == "" {
			return nil, at.Errorf("invalid variable name").Hint(`"$" always begins a variable in "%s"`, t.Source)
		}
		t.Parts = append(t.Parts, Part{Variable: b.Use(at, name)})
	}
	return t, nil
}

// Templates compiles several arguments.
func (b *Builder) Templates(c *conf.Call, texts []string) ([]*Template, error) {
	templates := make([]*Template, len(texts))
	for i, text := range texts {
		var err error
		templates[i], err = b.Template(c, text)
		if err != nil {
			return nil, err
		}
	}
	return templates, nil
}

// IsConstant tells that the template is its Source for every session.
func (t *Template) IsConstant() bool { return t.Parts == nil }

// Expand returns a template's text.
func (s *Session) Expand(t *Template) string {
	switch len(t.Parts) {
	case 0:
		return t.Source
	case 1:
		text, _ := t.Parts[0].Get(s)
		return text
	}
	texts := make([]string, 0, 16)
	for i := range t.Parts {
		text, _ := t.Parts[i].Get(s)
		texts = append(texts, text)
	}
	return s.Join(texts)
}

// maxValueLength is nginx's. A few dozen "set $a $a$a" would otherwise use up the memory.
const maxValueLength = 1<<28 - 1

// Join makes one value of the parts of a template. One that is too long fails the session.
func (s *Session) Join(texts []string) string {
	length := 0
	for _, text := range texts {
		length += len(text)
	}
	if length > maxValueLength {
		s.Logf(logging.Error, "a value made of variables is longer than %d bytes", maxValueLength)
		s.Fail()
		return ""
	}
	return s.Arena.Join(texts...)
}

// Truthy tells a value that conditions take for true: not empty, and not "0".
func Truthy(text string) bool { return text != "" && text != "0" }

// AnyTrue tells whether any of the conditions is true, as in proxy_no_cache.
func (s *Session) AnyTrue(conditions []*Template) bool {
	for _, condition := range conditions {
		if Truthy(s.Expand(condition)) {
			return true
		}
	}
	return false
}

// Escape returns text with the set's bytes percent-encoded.
func (s *Session) Escape(set *escape.Set, text string) string {
	if !set.Needed(text) {
		return text
	}
	return s.Arena.End(set.Append(s.Arena.Begin(3*len(text)), text))
}

// A SizeValue is a size that may come from variables, as in limit_rate.
type SizeValue struct {
	fixed    int64
	template *Template
}

// IsZero tells that the size is always 0.
func (v *SizeValue) IsZero() bool { return v.fixed == 0 && v.template == nil }

// SizeValue compiles a size. Its signature suits [conf.Value].
func (b *Builder) SizeValue(c *conf.Call, text string) (v SizeValue, err error) {
	if strings.Contains(text, "$") {
		v.template, err = b.Template(c, text)
	} else {
		v.fixed, err = c.Size(text)
	}
	return v, err
}

// Size returns a size, or 0 if the variables do not make one.
func (s *Session) Size(v SizeValue) int64 {
	if v.template == nil {
		return v.fixed
	}
	return s.expandSize(v.template)
}

func (s *Session) expandSize(t *Template) int64 {
	size, _ := conf.ParseSize(s.Expand(t))
	return size
}
