// Package word looks at text eight bytes at a time. That suits texts as short
// as a header's, for which the setup of a call such as strings.IndexByte costs more than its search.
package word

import (
	"encoding/binary"
	"math/bits"
)

// A Word is Size bytes of text, with the first as its lowest.
type Word uint64

// Size is the number of bytes in a Word.
const Size = 8

const (
	ones     = 0x0101010101010101
	highBits = 0x80 * ones
	// CaseBits are the bits that make letters lower case.
	CaseBits = 0x20 * ones
)

// Of returns the first Size bytes of a text.
func Of(text string) Word { return At(text, 0) }

// At returns the Size bytes at a place in a text.
func At(text string, at int) Word {
	return Word(binary.LittleEndian.Uint64([]byte(text[at : at+Size])))
}

// HalfOf returns the first Size/2 bytes of a text.
func HalfOf(text string) Word { return Word(binary.LittleEndian.Uint32([]byte(text[:Size/2]))) }

// UnlikeFolded is zero if w equals lower, apart from case. lower must have only small letters and bytes under 0x40.
func (w Word) UnlikeFolded(lower Word) Word { return (w | lower>>1&CaseBits) ^ lower }

// Marks point at bytes of a Word, and combine with "|". Only the first is certain; zero means none.
type Marks uint64

// First returns the place of the first marked byte, or Size.
func (m Marks) First() int { return bits.TrailingZeros64(uint64(m)) / 8 }

// Below marks the bytes under limit, which must be ASCII.
func (w Word) Below(limit byte) Marks { return Marks((w - Word(limit)*ones) &^ w & highBits) }

// UnprintableOr marks a and b, and all that is not printable ASCII.
func (w Word) UnprintableOr(a, b byte) Marks {
	return Marks((w | (w - ' '*ones) | (w + ones) | ((w ^ Word(a)*ones) - ones) | ((w ^ Word(b)*ones) - ones)) & highBits)
}

// NotLetterOrDash marks all but ASCII letters and "-".
func (w Word) NotLetterOrDash() Marks {
	// Without their high bits, no byte's sum carries into the next.
	ascii := w &^ highBits
	lower := ascii | CaseBits
	letters := (lower + (0x80-'a')*ones) &^ (lower + (0x7f-'z')*ones)
	notDashes := (ascii ^ '-'*ones) + 0x7f*ones
	return Marks((notDashes&^letters | w) & highBits)
}
