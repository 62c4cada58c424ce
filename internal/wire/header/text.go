package header

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"warmline/internal/wire/word"
)

// EqualFold compares ASCII text without regard to case. Unlike
// strings.EqualFold it never takes another byte for a letter.
func EqualFold(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	if a == b {
		return true
	}
	for i := range len(a) {
		if x, y := a[i], b[i]; x != y && (x|0x20 != y|0x20 || x|0x20-'a' >= 26) {
			return false
		}
	}
	return true
}

// HasPrefixFold is strings.HasPrefix without regard to case.
func HasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && EqualFold(s[:len(prefix)], prefix)
}

// IndexFold is strings.Index without regard to case.
func IndexFold(s, part string) int {
	for i := 0; i+len(part) <= len(s); i++ {
		if EqualFold(s[i:i+len(part)], part) {
			return i
		}
	}
	return -1
}

// MatchesVariable tells whether a field name is meant by a variable's suffix,
// such as "user_agent".
func MatchesVariable(name, suffix string) bool {
	if len(name) != len(suffix) {
		return false
	}
	for i := range len(name) {
		c := name[i]
		if c == '-' {
			c = '_'
		} else if c-'A' < 26 {
			c |= 0x20
		}
		if c != suffix[i] {
			return false
		}
	}
	return true
}

// SafeValue tells whether a value can be sent without ending its line.
func SafeValue(s string) bool {
	if len(s) >= word.Size && len(s) <= 128 {
		low := word.Of(s[len(s)-word.Size:]).Below('\r' + 1)
		for rest := s; len(rest) > word.Size; rest = rest[word.Size:] {
			low |= word.Of(rest).Below('\r' + 1)
		}
		if low == 0 {
			return true
		}
	}
	if len(s) >= word.Size {
		return strings.IndexByte(s, '\r') < 0 && strings.IndexByte(s, '\n') < 0 && strings.IndexByte(s, 0) < 0
	}
	for i := range len(s) {
		if c := s[i]; c <= '\r' && (c == '\r' || c == '\n' || c == 0) {
			return false
		}
	}
	return true
}

// ParseLength reads a Content-Length: digits only.
func ParseLength(s string) (int64, bool) {
	var n int64
	for i := range len(s) {
		if s[i]-'0' > 9 || n >= 1<<59 {
			return 0, false
		}
		n = n*10 + int64(s[i]-'0')
	}
	return n, s != ""
}

// AppendDate appends a time, in seconds since 1970, as HTTP writes it.
func AppendDate(dst []byte, seconds int64) []byte {
	return time.Unix(seconds, 0).UTC().AppendFormat(dst, http.TimeFormat)
}

// The three date formats of HTTP, without the weekday and the zone.
var dateLayouts = [...]string{"02 Jan 2006 15:04:05", "02-Jan-06 15:04:05", "Jan _2 15:04:05 2006", "Jan 2 15:04:05 2006"}

// ParseDate reads any of HTTP's three date formats. Like nginx, it reads neither the weekday
// nor what follows the time, which may be "UTC", "+0000" or an old browser's "; length=N".
func ParseDate(s string) (seconds int64, ok bool) {
	weekdayEnd := strings.IndexAny(s, ", ")
	if weekdayEnd < 0 {
		return 0, false
	}
	s = strings.TrimLeft(s[weekdayEnd+1:], " ")
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, s[:min(len(s), len(layout))]); err == nil {
			return t.Unix(), true
		}
	}
	return 0, false
}

// Lower returns s with only its ASCII letters in lower case.
func Lower(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if c-'A' < 26 {
			lower[i] = c | 0x20
		}
	}
	return string(lower)
}

// Unfold replaces each line break that a space or a tab follows, and the blanks around it, with one space.
// That is what such a break means in a field (RFC 9112, section 5.2). Other line breaks stay.
func Unfold(value string) string { return folds.ReplaceAllLiteralString(value, " ") }

var folds = regexp.MustCompile(`[ \t]*(\r?\n)+[ \t]+`)
