package session

import (
	"cmp"
	"errors"
	"fmt"

	"warmline/internal/logging"
	"warmline/internal/regex"
)

// A RegexSet is a list of patterns of which the first that matches counts. Its
// cost hardly grows with their number. A nil RegexSet matches nothing.
type RegexSet struct {
	regexes []*Regex
	set     *regex.Set
}

// RegexSet keeps regexes. It returns nil if there are none.
func (b *Builder) RegexSet(regexes []*Regex) *RegexSet {
	if len(regexes) == 0 {
		return nil
	}
	// Thousands of servers may include the same locations. A Regex is made once for each pattern, so its address names it.
	var key []byte
	compiled := make([]*regex.Regexp, len(regexes))
	for i, re := range regexes {
		key = fmt.Appendf(key, "%p", re)
		compiled[i] = re.Regexp
	}
	set := b.regexSets[string(key)]
	if set == nil {
		set = &RegexSet{regexes, regex.NewSet(compiled)}
		b.regexSets[string(key)] = set
	}
	return set
}

// MatchFirst returns the index of the first pattern that matches, or -1, and is otherwise like [Session.Match].
func (s *Session) MatchFirst(rs *RegexSet, subject string) int {
	index, err := s.search(rs, subject)
	if err != nil {
		s.Fail()
	}
	s.takeFirst(rs, index, subject)
	return index
}

// MatchKey is MatchFirst for a map, where, as in nginx, the search
// ends without a match if a (*UTF8) pattern meets a key that is not UTF-8.
func (s *Session) MatchKey(rs *RegexSet, key string) int {
	index, err := s.search(rs, key)
	if err != nil && !errors.Is(err, regex.ErrNotUTF8) {
		s.Fail()
	}
	s.takeFirst(rs, index, key)
	return index
}

// FindFirst is MatchFirst that sets no variables.
func (s *Session) FindFirst(rs *RegexSet, subject string) int {
	index, err := s.search(rs, subject)
	if err != nil {
		s.Fail()
	}
	return index
}

// FindFirstNow is [Session.FindFirst] where there is no session, and nothing may wait. rs must not be nil.
func (rs *RegexSet) FindFirstNow(subject string) (int, error) {
	index, _, err := rs.set.Match(subject, nil)
	return index, err
}

// search leaves the groups in s.spareSpans. With an error, which it logs, the index is -1.
func (s *Session) search(rs *RegexSet, subject string) (int, error) {
	if rs == nil {
		return -1, nil
	}
	index, spans, err := rs.set.Match(subject, s.spareSpans)
	if errors.Is(err, regex.ErrTooSlow) && !s.failed {
		index, spans, err = s.searchOffLoop(rs, subject)
	}
	s.spareSpans = spans
	if err != nil {
		s.Logf(logging.Error, `pcre2_match() failed: %v on "%s" using "%s"`, err, subject, rs.regexes[index])
		return -1, err
	}
	return index, nil
}

func (s *Session) searchOffLoop(rs *RegexSet, subject string) (index int, spans []int, err error) {
	dropped := Matchers.Run(s.Task, func() { index, spans, err = rs.set.MatchOffLoop(subject, nil) })
	return index, spans, cmp.Or(dropped, err)
}

func (s *Session) takeFirst(rs *RegexSet, index int, subject string) {
	if index >= 0 {
		s.takeGroups(rs.regexes[index], subject)
	}
}
