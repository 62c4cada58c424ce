package session

import (
	"cmp"
	"runtime"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/regex"
)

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
// A pattern that takes too long fails the session: "no match" could skip a deny.
func (s *Session) Match(re *Regex, subject string) bool {
	if !s.Matches(re, subject) {
		return false
	}
	s.takeGroups(re, subject)
	return true
}

// takeGroups makes the groups in s.spareSpans the captures.
func (s *Session) takeGroups(re *Regex, subject string) {
	s.captures, s.spareSpans = s.spareSpans, s.captures
	s.captured = subject
	for _, named := range re.named {
		s.Assign(named.variable, s.capture(named.group))
	}
}

// Matches is Match that sets no variables.
func (s *Session) Matches(re *Regex, subject string) bool {
	spans, matched, err := re.Match(subject, s.spareSpans)
	if err != nil {
		spans, matched = s.matchOffLoop(re, subject)
	}
	s.spareSpans = spans
	return matched
}

func (s *Session) matchOffLoop(re *Regex, subject string) (spans []int, matched bool) {
	if s.failed {
		return nil, false
	}
	spans, matched, err := MatchOffLoop(s.Task, re.Regexp, subject)
	if err != nil {
		s.Logf(logging.Error, `pcre2_match() failed: %v on "%s" using "%s"`, err, subject, re)
		s.Fail()
	}
	return spans, matched
}

// Matchers keeps subjects that make a pattern backtrack from taking every core.
var Matchers = loop.Threads{Limit: max(runtime.GOMAXPROCS(0)/2, 2), NewestFirst: true}

// MatchOffLoop is for a match that has proved too slow for a loop. It parks t.
func MatchOffLoop(t *loop.Task, re *regex.Regexp, subject string) (spans []int, matched bool, err error) {
	dropped := Matchers.Run(t, func() { spans, matched, err = re.MatchOffLoop(subject, nil) })
	return spans, matched, cmp.Or(dropped, err)
}

// capture returns a group of the last match.
func (s *Session) capture(group int) string {
	if 2*group >= len(s.captures) || s.captures[2*group] < 0 {
		return ""
	}
	return s.captured[s.captures[2*group]:s.captures[2*group+1]]
}

// ClearCaptures empties $1 to $9.
func (s *Session) ClearCaptures() { s.captures = s.captures[:0] }

type regexKey struct {
	pattern  string
	caseless bool
}

// Regex compiles a pattern. Its named groups become variables.
func (b *Builder) Regex(at conf.Pos, pattern string, caseless bool) (*Regex, error) {
	key := regexKey{pattern, caseless}
	if known := b.regexes[key]; known != nil {
		return known, nil
	}
	compiled, err := regex.Compile(pattern, caseless)
	if err != nil {
		return nil, at.Errorf(`pcre2_compile() failed: %v in "%s"`, err, pattern).
			Hint(`a pattern with "{", "}" or ";" needs quotes; docs/patterns.md lists the PCRE2 syntax that is missing`)
	}
	re := &Regex{Regexp: compiled}
	for group, name := range compiled.Names() {
		if name == "" {
			continue
		}
		v, err := b.Settable(at, name)
		if err != nil {
			return nil, err
		}
		re.named = append(re.named, namedGroup{group, v})
	}
	b.regexes[key] = re
	return re, nil
}
