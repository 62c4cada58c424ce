package subfilter

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// FuzzSearch checks that a text in pieces has the matches that a regular expression finds in the whole.
func FuzzSearch(f *testing.F) {
	f.Add([]byte{0, 1, 0, 1, 2, 3, 1, 0, 1, 0}, []byte{0, 1, 0}, []byte{0, 1}, uint8(0))
	f.Add([]byte{0, 0, 0, 1, 3, 0}, []byte{0, 0, 1}, []byte{0, 0, 0, 0}, uint8(2))
	f.Add([]byte{0, 1}, []byte{0, 1, 2}, []byte{1}, uint8(9))
	random := rand.NewChaCha8([32]byte{})
	for i := range 200 {
		seed := make([]byte, 208)
		_, _ = random.Read(seed)
		f.Add(seed[8:], seed[:i%4], seed[4:4+i%5], uint8(i))
	}
	letters := func(p []byte) string {
		text := make([]byte, min(len(p), 200))
		for i := range text {
			text[i] = "abcA"[p[i]%4]
		}
		return string(text)
	}
	f.Fuzz(func(t *testing.T, rawText, rawFirst, rawSecond []byte, step uint8) {
		text, first, second := letters(rawText), strings.ToLower(letters(rawFirst))+"a", strings.ToLower(letters(rawSecond))+"b"
		var s search
		s.add(first)
		s.add(second)
		var got, held string
		for rest, last := text, false; !last; {
			n := min(len(rest), int(step)+1)
			held, rest, last = held+rest[:n], rest[n:], n == len(rest)
			for which := paused; which != undecided; {
				var at int
				at, which, _ = s.next([]byte(held), last)
				got = got + held[:at]
				held = held[at:]
				if which >= 0 {
					got = got + "<" + held[:len(s.strings[which])] + ">"
					held = held[len(s.strings[which]):]
				}
			}
		}
		if want := regexp.MustCompile("(?i)"+first+"|"+second).ReplaceAllString(text, "<$0>"); got != want {
			t.Fatalf("%s and %s give %s, want %s", first, second, got, want)
		}
	})
}
