package subfilter

import "slices"

// A search finds the leftmost of several strings in a stream, without regard
// to case. Of those that begin at one place, the one added first wins.
type search struct {
	// strings are in lower case. An empty one is not looked for.
	strings []string
	begins  [256]bool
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
	s.mark(text)
}

func (s *search) mark(text string) {
	if text == "" {
		return
	}
	s.begins[text[0]] = true
	if text[0] >= 'a' && text[0] <= 'z' {
		s.begins[text[0]-'a'+'A'] = true
	}
}

func (s *search) drop(which int) {
	s.strings[which] = ""
	s.begins = [256]bool{}
	for _, text := range s.strings {
		s.mark(text)
	}
}

func (s *search) isEmpty() bool {
	return !slices.ContainsFunc(s.strings, func(text string) bool { return text != "" })
}

// next returns where the first match in p begins, which string it is, and how many bytes it compared.
func (s *search) next(p []byte, last bool) (at, which, work int) {
	for at, c := range p {
		if !s.begins[c] {
			continue
		}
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
