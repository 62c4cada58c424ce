package regex

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode"
)

// A byteSet is what one position of a pattern matches. Every literal, class
// and escape becomes one, so the engines' own ideas of them never matter.
type byteSet [4]uint64

// setOf takes pairs of a first and a last byte.
func setOf(ranges string) (s byteSet) {
	for i := 0; i < len(ranges); i += 2 {
		s.addRange(ranges[i], ranges[i+1])
	}
	return s
}

func single(b byte) (s byteSet) {
	s.addRange(b, b)
	return s
}

func (s *byteSet) addRange(first, last byte) {
	for b := int(first); b <= int(last); b++ {
		s[b/64] |= 1 << (b % 64)
	}
}

func (s byteSet) has(b int) bool { return b < 256 && s[b/64]&(1<<(b%64)) != 0 }

func (s byteSet) union(t byteSet) byteSet {
	return byteSet{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]}
}

func (s byteSet) inverse() byteSet { return byteSet{^s[0], ^s[1], ^s[2], ^s[3]} }

func (s byteSet) bothCases() byteSet {
	const upper = (1<<26 - 1) << ('A' - 64)
	letters := (s[1] | s[1]>>32) & upper
	s[1] |= letters | letters<<32
	return s
}

// only returns the set's byte if it has exactly one.
func (s byteSet) only() (b byte, ok bool) {
	count := 0
	for i, word := range s {
		if count += bits.OnesCount64(word); word != 0 {
			b = byte(i*64 + bits.TrailingZeros64(word))
		}
	}
	return b, count == 1
}

func (s byteSet) String() string {
	if b, ok := s.only(); ok {
		return spell(b)
	}
	if s == (byteSet{}) {
		return string(rune(highBytes)) // no byte is mapped to it
	}
	var class strings.Builder
	for b := 0; b < 256; b++ {
		if first := b; s.has(b) {
			for s.has(b + 1) {
				b++
			}
			class.WriteString(spell(byte(first)) + "-" + spell(byte(b)))
		}
	}
	return "[" + class.String() + "]"
}

func spell(b byte) string {
	if b > unicode.MaxASCII || namedSets["alnum"].has(int(b)) {
		return string(runeOf(b))
	}
	return fmt.Sprintf(`\x%02x`, b)
}

var namedSets = map[string]byteSet{
	"alnum": setOf("09AZaz"), "alpha": setOf("AZaz"), "ascii": setOf("\x00\x7f"), "blank": setOf("  \t\t"),
	"cntrl": setOf("\x00\x1f\x7f\x7f"), "digit": setOf("09"), "graph": setOf("!~"), "lower": setOf("az"),
	"print": setOf(" ~"), "punct": setOf("!/:@[`{~"), "space": setOf("\t\r  "), "upper": setOf("AZ"),
	"word": setOf("09AZaz__"), "xdigit": setOf("09AFaf"),
}

var escapedSets = map[byte]byteSet{
	'd': namedSets["digit"], 's': namedSets["space"], 'w': namedSets["word"],
	'h': setOf("  \t\t\xa0\xa0"), 'v': setOf("\n\r\x85\x85"),
}

// escapedSet reads what follows a backslash, where that stands for bytes.
func (t *translator) escapedSet() (byteSet, error) {
	if t.rest == "" {
		return byteSet{}, t.errorf(`\ at end of pattern`)
	}
	c := t.next()
	if set, ok := escapedSets[c|0x20]; ok && c >= 'A' {
		if c < 'a' {
			set = set.inverse()
		}
		return set, nil
	}
	if i := strings.IndexByte("abefnrt", c); i >= 0 {
		return single("\a\b\x1b\f\n\r\t"[i]), nil
	}
	switch {
	case c == 'p' || c == 'P':
		return t.property(c == 'P')
	case c == 'c' && t.rest != "":
		return single(byte(unicode.ToUpper(rune(t.next()))) ^ 0x40), nil
	case c == 'x' && t.accept("{"):
		return t.code(t.until("}"), 16)
	case c == 'x':
		return t.code("0"+t.span("0123456789abcdefABCDEF", 2), 16)
	case c == 'o' && t.accept("{"):
		return t.code(t.until("}"), 8)
	case c >= '0' && c <= '7':
		return t.code(string(c)+t.span("01234567", 2), 8)
	case namedSets["alpha"].has(int(c)):
		return byteSet{}, t.errorf(`\%c is not supported`, c)
	}
	return single(c), nil
}

func (t *translator) code(digits string, base int) (byteSet, error) {
	b, err := strconv.ParseUint(digits, base, 8)
	if err != nil {
		return byteSet{}, t.errorf("character code is malformed or too large")
	}
	return single(byte(b)), nil
}

// property reads \p{Name}, which without UTF mode applies to Latin-1.
func (t *translator) property(negated bool) (set byteSet, err error) {
	name := t.span("CLMNPSZ", 1)
	if name == "" && t.accept("{") {
		negated = negated != t.accept("^")
		name = t.until("}")
	}
	table := unicode.Categories[name]
	if table == nil {
		table = unicode.Scripts[name]
	}
	if table == nil {
		return set, t.errorf(`unknown property after \P or \p`)
	}
	for b := range 256 {
		if unicode.Is(table, rune(b)) != negated {
			set.addRange(byte(b), byte(b))
		}
	}
	return set, nil
}

// class reads what follows "[".
func (t *translator) class() (byteSet, error) {
	var set byteSet
	negated := t.accept("^")
	for first := true; first || !t.accept("]"); first = false {
		if t.accept(`\Q`) {
			for _, b := range []byte(t.quotation()) {
				set.addRange(b, b)
			}
			continue
		}
		item, err := t.classItem()
		if low, ok := item.only(); err == nil && ok && !strings.HasPrefix(t.rest, "-]") && t.accept("-") {
			item, err = t.classItem()
			high, ok := item.only()
			if err == nil && (!ok || high < low) {
				err = t.errorf("range out of order in character class")
			}
			item.addRange(low, high)
		}
		if err != nil {
			return set, err
		}
		set = set.union(item)
	}
	if t.caseless {
		set = set.bothCases()
	}
	if negated {
		set = set.inverse()
	}
	return set, nil
}

func (t *translator) classItem() (byteSet, error) {
	switch end := strings.IndexByte(t.rest, ']'); {
	case end < 0:
		return byteSet{}, t.errorf("missing terminating ] for character class")
	case t.accept(`\`):
		return t.escapedSet()
	case end > 2 && t.rest[end-1] == ':' && t.accept("[:"):
		negated := t.accept("^")
		set, ok := namedSets[t.until(":]")]
		if !ok {
			return set, t.errorf("unknown POSIX class name")
		}
		if negated {
			set = set.inverse()
		}
		return set, nil
	}
	return single(t.next()), nil
}
