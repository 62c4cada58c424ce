// Package http1 reads and writes HTTP/1 messages. It knows nothing of sockets
// or configuration, never allocates, and returns views of the text it is given.
package http1

import (
	"errors"
	"strings"

	"warmline/internal/wire/header"
)

// errField is a line that is not a header field.
var errField = errors.New("invalid header line")

// HeadEnd returns the length of the head at the start of data, through its
// empty line, or 0 if that has not arrived. The first scanned bytes were
// searched by an earlier call.
func HeadEnd(data string, scanned int) int {
	for at := max(scanned-2, 0); ; {
		i := strings.IndexByte(data[at:], '\n')
		if i < 0 {
			return 0
		}
		at += i + 1
		switch {
		case at < len(data) && data[at] == '\n':
			return at + 1
		case at+1 < len(data) && data[at] == '\r' && data[at+1] == '\n':
			return at + 2
		}
	}
}

// CutLine splits off the first line, without its LF or CRLF.
func CutLine(data string) (line, rest string, complete bool) {
	i := strings.IndexByte(data, '\n')
	if i < 0 {
		return data, "", false
	}
	return strings.TrimSuffix(data[:i], "\r"), data[i+1:], true
}

// Oddities are the unusual characters in a field name, which servers may refuse.
type Oddities uint8

// The kinds of character, beside letters, digits and "-".
const (
	Underscore Oddities = 1 << iota
	Punctuation
	forbidden
)

var nameBytes = func() (kinds [256]Oddities) {
	for b := range kinds {
		switch c := byte(b); {
		case c <= ' ' || c == 0x7f || c == ':':
			kinds[b] = forbidden
		case c == '_':
			kinds[b] = Underscore
		case c != '-' && c-'0' > 9 && c|0x20-'a' >= 26:
			kinds[b] = Punctuation
		}
	}
	return kinds
}()

// CheckName tells whether name can be a field's, and what is unusual about it.
func CheckName(name string) (odd Oddities, ok bool) {
	for i := range len(name) {
		odd |= nameBytes[name[i]]
	}
	return odd, name != "" && odd&forbidden == 0
}

// ParseField reads one line. Folded lines, space before the colon, CR and NUL
// are refused, since servers disagree on what they mean.
func ParseField(line string, f *header.Field) (Oddities, error) {
	var odd Oddities
	colon := 0
	for colon < len(line) && nameBytes[line[colon]] != forbidden {
		odd |= nameBytes[line[colon]]
		colon++
	}
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return 0, errField
	}
	value := line[colon+1:]
	for value != "" && (value[0] == ' ' || value[0] == '\t') {
		value = value[1:]
	}
	for value != "" && (value[len(value)-1] == ' ' || value[len(value)-1] == '\t') {
		value = value[:len(value)-1]
	}
	if !header.SafeValue(value) {
		return 0, errField
	}
	*f = header.New(line[:colon], value)
	return odd, nil
}

// AppendField appends one line of a head.
func AppendField(dst []byte, name, value string) []byte {
	dst = append(append(dst, name...), ':', ' ')
	return append(append(dst, value...), '\r', '\n')
}
