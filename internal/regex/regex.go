// Package regex matches PCRE patterns, byte by byte as nginx does, on Go's engines.
//
// A pattern is translated to a small common syntax. The standard library runs
// it in linear time where it can; lookaround, backreferences and atomic groups
// need the backtracking regexp2, under a time limit. A Regexp may be used from
// any goroutine.
package regex

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// Time limits of the backtracking engine.
const (
	// QuickLimit is how long [Regexp.Match] may hold up an event loop.
	QuickLimit = 5 * time.Millisecond
	// PatientLimit is when [Regexp.MatchPatiently] gives up.
	PatientLimit = 500 * time.Millisecond
)

// ErrTooSlow means that there is no answer. It must not be taken for "no match".
var ErrTooSlow = errors.New("match limit exceeded")

var setClock = sync.OnceFunc(func() { regexp2.SetTimeoutCheckPeriod(QuickLimit) })

// A Regexp is a compiled pattern.
type Regexp struct {
	source string
	translation
	linear         *regexp.Regexp
	quick, patient func() (*regexp2.Regexp, error)
}

// Compile reads a PCRE pattern. Syntax that has no translation is an error.
func Compile(pattern string, caseless bool) (*Regexp, error) {
	t, err := translate(pattern, caseless)
	if err != nil {
		return nil, err
	}
	re := &Regexp{source: pattern, translation: t}
	re.quick, re.patient = re.backtracker(QuickLimit), re.backtracker(PatientLimit)
	if !t.backtracks {
		// It refuses large repeat counts, which the other engine takes.
		if linear, err := regexp.Compile(strings.ReplaceAll(t.pattern, dollar, `\z`)); err == nil {
			re.linear = linear
			return re, nil
		}
	}
	_, err = re.quick()
	return re, err
}

func (re *Regexp) backtracker(limit time.Duration) func() (*regexp2.Regexp, error) {
	return sync.OnceValues(func() (*regexp2.Regexp, error) {
		setClock()
		engine, err := regexp2.Compile(re.pattern, regexp2.RE2)
		if err == nil {
			engine.MatchTimeout = limit
		}
		return engine, err
	})
}

func (re *Regexp) String() string { return re.source }

// Names returns the name of each group, or "", beginning with the whole match.
func (re *Regexp) Names() []string { return re.names }

// Match tells whether the pattern occurs in s. If it does and has groups, the
// result is spans[:0] with a start and an end for each of [Regexp.Names], -1
// where a group took no part. After ErrTooSlow, try MatchPatiently off the loop.
func (re *Regexp) Match(s string, spans []int) ([]int, bool, error) {
	return re.match(s, spans[:0], re.quick)
}

// MatchPatiently is Match with the longer time limit.
func (re *Regexp) MatchPatiently(s string, spans []int) ([]int, bool, error) {
	return re.match(s, spans[:0], re.patient)
}

func (re *Regexp) match(s string, spans []int, backtracker func() (*regexp2.Regexp, error)) ([]int, bool, error) {
	if !re.mayMatch(s) {
		return spans, false, nil
	}
	// PCRE's $ also matches before a final newline, which takes lookahead.
	if re.linear == nil || strings.HasSuffix(s, "\n") && strings.Contains(re.pattern, dollar) {
		engine, err := backtracker()
		if err != nil {
			return spans, false, err
		}
		return matchBacktracking(engine, s, spans)
	}
	wide := widen(s)
	if len(re.names) == 1 {
		return spans, re.linear.MatchString(wide), nil
	}
	found := re.linear.FindStringSubmatchIndex(wide)
	for _, at := range found {
		if at > 0 && len(wide) != len(s) {
			at = utf8.RuneCountInString(wide[:at])
		}
		spans = append(spans, at)
	}
	return spans, found != nil, nil
}

func (re *Regexp) mayMatch(s string) bool {
	if re.anchored {
		return strings.HasPrefix(s, re.required)
	}
	return strings.Contains(s, re.required)
}

// highBytes is where bytes above 127 are put among the runes: in the private
// use area, which has no letters and no case, as those bytes have none in PCRE.
const highBytes = 0xE000

func runeOf(b byte) rune {
	if b < utf8.RuneSelf {
		return rune(b)
	}
	return highBytes + rune(b)
}

// widen gives each byte a rune of its own.
func widen(s string) string {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return string(appendRunes(nil, s))
		}
	}
	return s
}

func appendRunes(runes []rune, s string) []rune {
	for i := range len(s) {
		runes = append(runes, runeOf(s[i]))
	}
	return runes
}

var runeBuffers = sync.Pool{New: func() any { return new([]rune) }}

func matchBacktracking(engine *regexp2.Regexp, s string, spans []int) ([]int, bool, error) {
	runes := runeBuffers.Get().(*[]rune)
	defer runeBuffers.Put(runes)
	*runes = appendRunes((*runes)[:0], s)
	matched := false
	err := engine.FindRunesMatches(*runes, 0, func(m regexp2.MatchView) bool {
		matched = true
		for group := 0; group < m.GroupCount() && m.GroupCount() > 1; group++ {
			start, length, ok := m.GroupRange(group)
			if !ok {
				start, length = -1, 0
			}
			spans = append(spans, start, start+length)
		}
		return false
	})
	if err != nil {
		return spans, false, ErrTooSlow
	}
	return spans, matched, nil
}
