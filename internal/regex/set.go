package regex

import (
	"math/bits"
	"unicode/utf8"
)

// minFinderPatterns is the size from which a pass over the subject is cheaper than trying each pattern.
const minFinderPatterns = 4

// A Set is a list of patterns, of which the first that matches counts.
//
// Most patterns cannot match unless the subject contains some literal text.
// One pass finds all those texts, and only the patterns they belong to are run.
type Set struct {
	patterns []*Regexp
	// finder is nil if every pattern is always tried.
	finder *finder
	// always has the patterns that require no text.
	always bitSet
	// utf lists the patterns for which a subject that is not UTF-8 is an error.
	utf []int
}

// NewSet keeps patterns.
func NewSet(patterns []*Regexp) *Set {
	s := &Set{patterns: patterns, always: bitSet{}.emptied(len(patterns))}
	uses := map[string]int{}
	for _, re := range patterns {
		for _, list := range re.required {
			for _, text := range list {
				uses[text]++
			}
		}
	}
	var keys []trieKey
	for i, re := range patterns {
		list := rarest(re.required, uses)
		if list == nil || len(patterns) < minFinderPatterns {
			s.always.add(i)
			continue
		}
		keys = appendKeys(keys, list, i)
		if re.program.utf {
			s.utf = append(s.utf, i)
		}
	}
	if keys != nil {
		s.finder = newFinder(keys)
	}
	return s
}

// Match returns the index of the first pattern that occurs in subject, or -1, and its
// groups as [Regexp.Match] does. The patterns share one budget. With an error, the index
// is that of the pattern which had no answer; after ErrTooSlow, try MatchOffLoop.
func (s *Set) Match(subject string, spans []int) (int, []int, error) {
	m := acquireMachine()
	defer m.release()
	return s.first(m, subject, spans[:0], func(re *Regexp, spans []int) ([]int, bool, error) {
		return re.match(m, subject, spans)
	})
}

// MatchOffLoop is Match with the large budget for each pattern.
func (s *Set) MatchOffLoop(subject string, spans []int) (int, []int, error) {
	return s.first(new(machine), subject, spans[:0], func(re *Regexp, spans []int) ([]int, bool, error) {
		return re.MatchOffLoop(subject, spans)
	})
}

func (s *Set) first(m *machine, subject string, spans []int, match func(*Regexp, []int) ([]int, bool, error)) (int, []int, error) {
	for i, word := range s.candidates(m, subject) {
		for ; word != 0; word &= word - 1 {
			index := i*64 + bits.TrailingZeros64(word)
			groups, matched, err := match(s.patterns[index], spans)
			if matched || err != nil {
				return index, groups, err
			}
		}
	}
	return -1, spans, nil
}

// candidates returns the patterns that can match, in m's memory.
func (s *Set) candidates(m *machine, subject string) bitSet {
	f := s.finder
	if f == nil {
		return s.always
	}
	m.candidates = append(m.candidates[:0], s.always...)
	if s.utf != nil && !utf8.ValidString(subject) {
		for _, index := range s.utf {
			m.candidates.add(index)
		}
	}
	state, unread := f.advance(root, subject)
	if state != root {
		m.reported = m.reported.emptied(len(f.ids))
	}
	for state != root {
		for ending := f.ending[state]; ending != root; ending = f.ending[f.fallback[ending]] {
			isNew := m.reported.add(int(f.states[ending].firstID))
			if !isNew {
				break
			}
			for _, index := range f.idsAt(ending) {
				m.candidates.add(int(index))
			}
		}
		state, unread = f.advance(state, unread)
	}
	return m.candidates
}
