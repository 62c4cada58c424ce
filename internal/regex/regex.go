// Package regex matches PCRE2 patterns as nginx does: byte by byte, unless a pattern begins with (*UTF8).
//
// A pattern is parsed, compiled to a small program, and run by a backtracking
// machine that tries choices in PCRE's order, so that captures come out the
// same. What is not implemented is an error of [Compile]. A [Set] finds the
// first of many patterns that matches, without trying each.
//
// Every match has a budget of steps. Match has a small one, for an event loop,
// and does not allocate. If that runs out, the caller repeats the match off the
// loop. A Regexp and a Set may be used from any goroutine.
package regex

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// Budgets. A step takes 5 to 10 ns.
const (
	loopSteps    = 100_000
	offLoopSteps = 50_000_000
)

// These errors mean that there is no answer. They must not be taken for "no match".
var (
	ErrTooSlow = errors.New("match limit exceeded")
	ErrNotUTF8 = errors.New("the subject is not valid UTF-8")
)

// A Regexp is a compiled pattern.
type Regexp struct {
	source  string
	names   []string
	program *program
	// required has lists such that a subject which matches contains one text of each.
	required []texts
	// finder is set if one of those lists is long, and looks for its texts.
	finder *finder
}

// Compile reads a PCRE2 pattern.
func Compile(pattern string, caseless bool) (*Regexp, error) {
	parsed, err := parse(pattern, caseless)
	if err != nil {
		return nil, err
	}
	program, err := compile(parsed)
	if err != nil {
		return nil, err
	}
	re := &Regexp{source: pattern, names: parsed.names, program: program, required: parsed.requirements()}
	if program.anchored {
		return re, nil
	}
	longLists := slices.DeleteFunc(slices.Clone(re.required), func(list texts) bool { return len(list) <= maxTexts })
	if list := rarest(longLists, nil); list != nil {
		re.finder = newFinder(appendKeys(nil, list, 0))
	}
	return re, nil
}

func appendKeys(keys []trieKey, list texts, id int) []trieKey {
	for _, text := range list {
		keys = append(keys, trieKey{text, int32(id)})
	}
	return keys
}

func (re *Regexp) String() string { return re.source }

// Names returns the name of each group, or "", beginning with the whole match.
func (re *Regexp) Names() []string { return re.names }

// Match tells whether the pattern occurs in s. If it does and has groups, the
// result is spans[:0] with a start and an end for each of [Regexp.Names], -1
// where a group took no part. After ErrTooSlow, try MatchOffLoop off the loop.
func (re *Regexp) Match(s string, spans []int) ([]int, bool, error) {
	m := acquireMachine()
	defer m.release()
	return re.match(m, s, spans[:0])
}

// MatchOffLoop is Match with the large budget. It allocates, and may take half a second.
func (re *Regexp) MatchOffLoop(s string, spans []int) ([]int, bool, error) {
	// The small budget is enough for most subjects, and needs no table.
	spans, matched, err := re.Match(s, spans)
	if !errors.Is(err, ErrTooSlow) {
		return spans, matched, err
	}
	if re.lacksRequiredText(s) {
		return spans, false, nil
	}
	m := &machine{steps: offLoopSteps}
	if size := re.program.memoRows * (len(s) + 1); size <= maxMemoBits {
		m.visited = m.visited.emptied(size)
	}
	return re.match(m, s, spans)
}

// lacksRequiredText spares a long search that cannot succeed, as PCRE does by a pattern's last literal.
func (re *Regexp) lacksRequiredText(s string) bool {
	folded := []byte(s)
	for i, b := range folded {
		folded[i] = lower(b)
	}
	s = string(folded)
	for _, list := range re.required {
		if len(list) <= maxTexts && !slices.ContainsFunc(list, func(text string) bool { return strings.Contains(s, text) }) {
			return true
		}
	}
	return false
}

func (re *Regexp) match(m *machine, s string, spans []int) ([]int, bool, error) {
	if re.program.utf {
		m.steps -= len(s) / (4 * bytesPerStep)
		if !utf8.ValidString(s) {
			return spans, false, ErrNotUTF8
		}
	}
	if re.finder != nil {
		m.steps -= len(s) / 2
		if m.steps >= 0 && !re.finder.findsAny(s) {
			return spans, false, nil
		}
	}
	matched := m.search(re.program, s)
	if m.steps < 0 {
		return spans, false, ErrTooSlow
	}
	if matched && len(re.names) > 1 {
		for _, at := range m.registers[:2*len(re.names)] {
			spans = append(spans, int(at))
		}
	}
	return spans, matched, nil
}
