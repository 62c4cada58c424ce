// Package escape encodes and decodes text for URIs, logs and pages, with nginx's choice of characters.
package escape

import (
	"strings"
	"unicode/utf8"

	"warmline/internal/wire/word"
)

// A Set is the bytes that one kind of percent-encoding must encode.
type Set [256]bool

// NewSet returns the set of the bytes in special, the controls, space and all that is not ASCII.
func NewSet(special string) *Set {
	var s Set
	for b := range s {
		s[b] = b <= ' ' || b >= 0x7f || strings.IndexByte(special, byte(b)) >= 0
	}
	return &s
}

var (
	// Path is for a decoded path that goes back into a URI.
	Path = NewSet("\"#%<>?\\^`{|}")
	// Args is for a decoded value that goes into a query.
	Args = NewSet("\"#%&+;<>?\\^`{|}")
	// Component leaves only letters, digits and "-._~".
	Component = NewSet("!\"#$%&'()*+,/:;<=>?@[\\]^`{|}")
	// Line is for text that is already encoded, and only must not break a request line.
	Line = func() (s *Set) {
		s = NewSet("")
		clear(s[0x80:])
		return s
	}()
)

const hexDigits = "0123456789ABCDEF"

// Needed tells whether text has a byte of the set.
func (s *Set) Needed(text string) bool {
	for i := range len(text) {
		if s[text[i]] {
			return true
		}
	}
	return false
}

// Append appends text with the set's bytes percent-encoded.
func (s *Set) Append(dst []byte, text string) []byte {
	if !s.Needed(text) {
		return append(dst, text...)
	}
	for i := range len(text) {
		if b := text[i]; s[b] {
			dst = append(dst, '%', hexDigits[b>>4], hexDigits[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}

// Unhex returns the value of a hexadecimal digit.
func Unhex(c byte) (byte, bool) {
	switch {
	case c-'0' < 10:
		return c - '0', true
	case c|0x20-'a' < 6:
		return c | 0x20 - 'a' + 10, true
	}
	return 0, false
}

// Percent decodes the "%XX" at the start of text.
func Percent(text string) (byte, bool) {
	if len(text) < 3 || text[0] != '%' {
		return 0, false
	}
	high, okHigh := Unhex(text[1])
	low, okLow := Unhex(text[2])
	return high<<4 | low, okHigh && okLow
}

// AppendDecoded appends text with every valid "%XX" decoded.
func AppendDecoded(dst []byte, text string) []byte {
	for i := 0; i < len(text); i++ {
		if b, ok := Percent(text[i:]); ok {
			dst = append(dst, b)
			i += 2
		} else {
			dst = append(dst, text[i])
		}
	}
	return dst
}

var escapedInLogs = func() (table [256]bool) {
	for b := range table {
		table[b] = b < ' ' || b >= 0x7f || b == '"' || b == '\\'
	}
	return table
}()

// plainPrefix returns a length up to which no log escapes anything.
func plainPrefix(text string) (n int) {
	for ; n+word.Size <= len(text); n += word.Size {
		if word.At(text, n).UnprintableOr('"', '\\') != 0 {
			return n
		}
	}
	if n > 0 && word.At(text, len(text)-word.Size).UnprintableOr('"', '\\') == 0 {
		return len(text)
	}
	return n
}

// AppendLog appends text with quotes, backslashes, controls and all that is not ASCII as \xXX.
func AppendLog(dst []byte, text string) []byte {
	start := 0
	for i := plainPrefix(text); i < len(text); i++ {
		if b := text[i]; escapedInLogs[b] {
			dst = append(append(dst, text[start:i]...), '\\', 'x', hexDigits[b>>4], hexDigits[b&15])
			start = i + 1
		}
	}
	return append(dst, text[start:]...)
}

// AppendPrintable appends text with only the controls as \xXX, so that it stays on its line.
func AppendPrintable(dst []byte, text string) []byte {
	for i := range len(text) {
		if b := text[i]; b < ' ' && b != '\t' || b == 0x7f {
			dst = append(dst, '\\', 'x', hexDigits[b>>4], hexDigits[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}

// AppendJSON appends text as the inside of a JSON string. JSON must be UTF-8,
// so a byte that is no part of a character becomes \u00XX.
func AppendJSON(dst []byte, text string) []byte {
	start := 0
	for i := plainPrefix(text); i < len(text); i++ {
		b := text[i]
		if b >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(text[i:]); size > 1 {
				i += size - 1
				continue
			}
		} else if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst = appendJSONEscape(append(dst, text[start:i]...), b)
		start = i + 1
	}
	return append(dst, text[start:]...)
}

func appendJSONEscape(dst []byte, b byte) []byte {
	if short := strings.IndexByte("\"\\\n\r\t\b\f", b); short >= 0 {
		return append(dst, '\\', `"\nrtbf`[short])
	}
	return append(dst, '\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&15])
}
