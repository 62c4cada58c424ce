package session

import "strings"

// This file tells the ".." segments that the configuration or a backend wrote
// from those that a client's text has made, which must not lead out of a folder.

// CountDotDots counts a path's ".." segments.
func CountDotDots(path string) (n int) {
	if !strings.Contains(path, "..") {
		return 0
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment == ".." {
			n++
		}
	}
	return n
}

// TrustedDotDots returns how many ".." segments in a template's text are not a client's.
// The template must just have been expanded.
func (s *Session) TrustedDotDots(t *Template) (n int) {
	if t.IsConstant() {
		return CountDotDots(t.Source)
	}
	for i := range t.Parts {
		switch v := t.Parts[i].Variable; {
		case v == nil:
			n += CountDotDots(t.Parts[i].Text)
		case v.trusted:
			text, _ := s.Value(v)
			n += CountDotDots(text)
		case v.origin != nil:
			n += s.TrustedDotDots(v.origin(s))
		case v.slot >= 0 && v.slot < len(s.values):
			n += int(s.values[v.slot].trustedDotDots)
		}
	}
	return n
}

// AssignFrom is [Session.Assign] for text that a template has just made in a session: s itself, or its subrequest.
func (s *Session) AssignFrom(v *Variable, text string, from *Template, in *Session) {
	n := in.trustedAmong(text, from) // first, as the template may hold v
	s.Assign(v, text)
	s.noteTrusted(v, n)
}

// ExpandFor is [Session.Expand] for the getter of a variable such as a map's.
func (s *Session) ExpandFor(v *Variable, t *Template) string {
	text := s.Expand(t)
	s.noteTrusted(v, s.trustedAmong(text, t))
	return text
}

func (s *Session) trustedAmong(text string, from *Template) int {
	n := CountDotDots(text)
	if n == 0 || s.failed {
		return 0
	}
	return min(n, s.TrustedDotDots(from))
}

func (s *Session) noteTrusted(v *Variable, dotDots int) {
	if v.slot >= 0 {
		s.place(v.slot).trustedDotDots = int32(dotDots)
	}
}

// ComputeConstant is [Variable.Compute] for a getter that only chooses among texts of the configuration, as geo does.
func (v *Variable) ComputeConstant(get Getter, volatile bool) {
	v.Compute(func(s *Session) (string, bool) {
		text, found := get(s)
		s.noteTrusted(v, CountDotDots(text))
		return text, found
	}, volatile)
}

// MadeFrom names the template behind a built-in variable, as root is behind $document_root.
func (v *Variable) MadeFrom(origin func(*Session) *Template) { v.origin = origin }

// TrustedPrefix is [Builder.VariablePrefix] for a family whose text comes from backends.
func (b *Builder) TrustedPrefix(prefix string, getter func(suffix string) Getter) {
	b.variables.prefixes = append(b.variables.prefixes, variablePrefix{prefix, getter, true})
}
