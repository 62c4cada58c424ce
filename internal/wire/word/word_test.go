package word

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheFirstMarkIsAtTheFirstByteOfItsKind(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, kind := range map[string]struct {
		mark func(Word) Marks
		is   func(byte) bool
	}{
		"Below":           {func(w Word) Marks { return w.Below(' ') }, func(b byte) bool { return b < ' ' }},
		"UnprintableOr":   {func(w Word) Marks { return w.UnprintableOr('"', '\\') }, func(b byte) bool { return b < ' ' || b > '~' || b == '"' || b == '\\' }},
		"NotLetterOrDash": {Word.NotLetterOrDash, func(b byte) bool { return b != '-' && b|0x20-'a' >= 26 }},
	} {
		for n := range Size * 256 * 20 {
			text, place := make([]byte, Size), n/256%Size
			for i := range text {
				text[i] = byte(random.Uint32())
				for i < place && kind.is(text[i]) {
					text[i] = byte(random.Uint32())
				}
			}
			text[place] = byte(n)
			want := slices.IndexFunc(text, kind.is)
			if want < 0 {
				want = Size
			}
			if got := kind.mark(Of(string(text))).First(); got != want {
				t.Fatalf("%s of %q: %d, want %d", name, text, got, want)
			}
		}
	}
}
