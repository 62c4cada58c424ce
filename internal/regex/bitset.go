package regex

import "slices"

type bitSet []uint64

// emptied returns an empty set for the numbers below size, in s's memory if that is enough.
func (s bitSet) emptied(size int) bitSet {
	words := (size + 63) / 64
	s = slices.Grow(s[:0], words)[:words]
	clear(s)
	return s
}

// add tells whether i is new.
func (s bitSet) add(i int) bool {
	word, bit := &s[uint(i)/64], uint64(1)<<(uint(i)%64)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}
