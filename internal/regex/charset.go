package regex

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"unicode"
)

// A charRange includes both its ends.
type charRange struct{ first, last rune }

// A charSet is what one position of a pattern matches: bytes, or code points in UTF mode.
// Its ranges are sorted and do not touch. It is never changed once made.
type charSet []charRange

var anyChar = charSet{{0, unicode.MaxRune}}

func single(c rune) charSet { return charSet{{c, c}} }

// setOf takes pairs of a first and a last character.
func setOf(pairs string) charSet {
	var ranges []charRange
	for pair := range slices.Chunk([]rune(pairs), 2) {
		ranges = append(ranges, charRange{pair[0], pair[1]})
	}
	return union(ranges)
}

// union also puts in order ranges that overlap or are unsorted.
func union(sets ...charSet) charSet {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b charRange) int { return cmp.Compare(a.first, b.first) })
	merged := all[:0]
	for _, r := range all {
		if n := len(merged); n > 0 && r.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, r.last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (s charSet) inverse() charSet {
	var gaps charSet
	next := rune(0)
	for _, r := range s {
		if r.first > next {
			gaps = append(gaps, charRange{next, r.first - 1})
		}
		next = r.last + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, charRange{next, unicode.MaxRune})
	}
	return gaps
}

func (s charSet) invertedIf(negated bool) charSet {
	if negated {
		return s.inverse()
	}
	return s
}

func (s charSet) has(c rune) bool {
	i, _ := slices.BinarySearchFunc(s, c, func(r charRange, c rune) int { return cmp.Compare(r.last, c) })
	return i < len(s) && s[i].first <= c
}

func (s charSet) isASCII() bool { return len(s) == 0 || s[len(s)-1].last <= unicode.MaxASCII }

// casedChars lists the characters that have another case, in order.
var casedChars = sync.OnceValue(func() []rune {
	chars := []rune{'ß'} // It has no upper case, but is the lower case of U+1E9E.
	for _, r := range unicode.CaseRanges {
		for c := r.Lo; c <= r.Hi; c++ {
			chars = append(chars, rune(c))
		}
	}
	slices.Sort(chars)
	return chars
})

// withOtherCases adds the other cases of letters. Characters above highest have no case.
func (s charSet) withOtherCases(highest rune) charSet {
	var others charSet
	cased := casedChars()
	for _, r := range s {
		i, _ := slices.BinarySearch(cased, r.first)
		for ; i < len(cased) && cased[i] <= min(r.last, highest); i++ {
			for c := unicode.SimpleFold(cased[i]); c != cased[i]; c = unicode.SimpleFold(c) {
				if c <= highest {
					others = append(others, charRange{c, c})
				}
			}
		}
	}
	return union(s, others)
}

// bytes returns the characters below 256.
func (s charSet) bytes() (set byteSet) {
	for _, r := range s {
		for c := r.first; c <= min(r.last, 0xff); c++ {
			set.add(byte(c))
		}
	}
	return set
}

// A byteSet has a bit for each byte.
type byteSet [4]uint64

var allBytes = anyChar.bytes()

func (s *byteSet) add(b byte)      { s[b/64] |= 1 << (b % 64) }
func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }

func (s *byteSet) addAll(t *byteSet) {
	for i := range s {
		s[i] |= t[i]
	}
}

// members returns the set's bytes in order, or nil if it has more than limit.
func (s *byteSet) members(limit int) []byte {
	var found []byte
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if len(found) == limit {
				return nil
			}
			found = append(found, byte(i*64+bits.TrailingZeros64(word)))
		}
	}
	return found
}

func lower(b byte) byte {
	if b-'A' < 26 {
		return b + 'a' - 'A'
	}
	return b
}

func upper(b byte) byte {
	if b-'a' < 26 {
		return b - 'a' + 'A'
	}
	return b
}
