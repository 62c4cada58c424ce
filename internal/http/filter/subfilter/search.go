package subfilter

import (
	"math"
	"slices"
)

// A search finds the leftmost of several strings in a stream, without regard
// to case. Of those that begin at one place, the one added first wins.
type search struct {
	// strings are in lower case. An empty one is not looked for.
	strings []string
	// window is the length of the shortest string, or 0 until that has been worked out.
	window int
	marks  [256]mark
}

// A mark says where a byte occurs within the window at the start of each string.
type mark struct {
	begins, ends bool
	// place is the latest before the window's end, counted from 1, or else 0.
	place uint8
}

// What next returns in place of a string's index.
const (
	// undecided means that whatever is left may begin a match that needs more text.
	undecided = -1
	// paused means that the search has taken its share of time, and goes on from there.
	paused = -2
)

const workPerCall = 256 << 10

func (s *search) add(text string) {
	s.strings = append(s.strings, text)
	s.window = 0
}

func (s *search) drop(which int) {
	s.strings[which] = ""
	s.window = 0
}

// index works out the window and the marks.
func (s *search) index() {
	s.window = math.MaxUint8
	for _, text := range s.strings {
		if text != "" {
			s.window = min(s.window, len(text))
		}
	}
	s.marks = [256]mark{}
	for _, text := range s.strings {
		if text == "" {
			continue
		}
		s.marks[text[0]].begins = true
		s.marks[text[s.window-1]].ends = true
		for i := range s.window - 1 {
			s.marks[text[i]].place = max(s.marks[text[i]].place, uint8(i+1))
		}
	}
	copy(s.marks['A':'Z'+1], s.marks['a':'z'+1])
}

// candidate returns the first place, from at, where a string may begin, or len(p). It skips as Horspool's algorithm does.
func (s *search) candidate(p []byte, at int) int {
	for window := s.window; at+window <= len(p); {
		last := s.marks[p[at+window-1]]
		if last.ends && s.marks[p[at]].begins {
			return at
		}
		at += window - int(last.place)
	}
	for at < len(p) && !s.marks[p[at]].begins {
		at++
	}
	return at
}

func (s *search) isEmpty() bool {
	return !slices.ContainsFunc(s.strings, func(text string) bool { return text != "" })
}

// next returns where the first match in p begins, which string it is, and how many bytes it compared.
func (s *search) next(p []byte, last bool) (at, which, work int) {
	if s.window == 0 {
		s.index()
	}
	for at = s.candidate(p, 0); at < len(p); at = s.candidate(p, at+1) {
		if work > workPerCall {
			return at, paused, work
		}
		for which, text := range s.strings {
			n := commonPrefix(p[at:], text)
			work += n + 1
			switch {
			case text == "":
			case n == len(text):
				return at, which, work
			case at+n == len(p) && !last:
				return at, undecided, work
			}
		}
	}
	return len(p), undecided, work
}

func commonPrefix(p []byte, lower string) int {
	n := min(len(p), len(lower))
	for i, c := range p[:n] {
		if c >= 'A' && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != lower[i] {
			return i
		}
	}
	return n
}
