package header

import "warmline/internal/wire/word"

const shortestName, longestName = len("TE"), len("If-Unmodified-Since")

// A spelling is a name as words, which may overlap, so that two compare without a loop.
type spelling struct{ first, middle, last word.Word }

// spell takes a name within the known lengths.
func spell(name string) spelling {
	n := len(name)
	switch {
	case n >= word.Size:
		return spelling{word.Of(name), word.At(name, (n-word.Size)>>1), word.At(name, n-word.Size)}
	case n >= word.Size/2:
		return spelling{first: word.HalfOf(name), last: word.HalfOf(name[n-word.Size/2:])}
	}
	return spelling{word.Word(name[0]), word.Word(name[1]), word.Word(name[n-1])}
}

// home is where the search for a name in any case begins.
func (s spelling) home() uint8 {
	const mixer = 0x9e3779b97f4a7c15
	return uint8(((s.first | word.CaseBits) + 3*(s.last|word.CaseBits)) * mixer >> 57)
}

// A knownName is a place in a hash table. Its spelling is in lower case.
type knownName struct {
	spelling
	length uint8
	id     ID
}

var knownNames = func() (table [256]knownName) {
	for id, name := range names {
		if name == "" {
			continue
		}
		s := spell(Lower(name))
		place := s.home()
		for table[place].id != Other {
			place++
		}
		table[place] = knownName{s, uint8(len(name)), ID(id)}
	}
	return table
}()

// Identify returns the ID of a name in any case, or Other.
func Identify(name string) ID {
	if len(name) < shortestName || len(name) > longestName {
		return Other
	}
	s := spell(name)
	for place := s.home(); ; place++ {
		known := &knownNames[place]
		unlike := s.first.UnlikeFolded(known.first) | s.middle.UnlikeFolded(known.middle) | s.last.UnlikeFolded(known.last)
		if known.id == Other || unlike == 0 && int(known.length) == len(name) {
			return known.id
		}
	}
}
