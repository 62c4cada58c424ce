package ranges

import (
	"math"
	"strings"

	"warmline/internal/wire/header"
)

// A Span is the bytes of a body from Start up to, and without, End.
type Span struct{ Start, End int64 }

type verdict uint8

const (
	partial verdict = iota
	whole
	unsatisfiable
)

const unit = "bytes="

// byteSet returns the list of a Range field whose unit is bytes.
func byteSet(field string) (string, bool) {
	if len(field) <= len(unit) || !header.HasPrefixFold(field, unit) {
		return "", false
	}
	return field[len(unit):], true
}

// parse appends the spans that a list selects from a body. A list that asks
// for too many, or for more bytes than the body has, gets the whole body.
func parse(spans []Span, list string, size int64, limit int) ([]Span, verdict) {
	left := size
	for item := range strings.SplitSeq(list, ",") {
		span, ok := parseSpan(item, size)
		switch {
		case !ok:
			return spans, unsatisfiable
		case span.Start < span.End:
			spans = append(spans, span)
			if len(spans) > limit {
				return spans, whole
			}
			left = max(left-(span.End-span.Start), -1)
		case span.Start == 0:
			return spans, whole
		}
	}
	switch {
	case len(spans) == 0:
		return spans, unsatisfiable
	case left < 0:
		return spans, whole
	}
	return spans, partial
}

func parseSpan(item string, size int64) (Span, bool) {
	first, last, dashed := strings.Cut(strings.Trim(item, " "), "-")
	if first == "" {
		n, ok := parseOffset(last)
		return Span{max(size-n, 0), size}, ok
	}
	start, ok := parseOffset(strings.TrimRight(first, " "))
	last = strings.TrimLeft(last, " ")
	if last == "" {
		return Span{start, size}, ok && dashed
	}
	end, endOK := parseOffset(last)
	return Span{start, min(end, size-1) + 1}, ok && endOK
}

func parseOffset(s string) (n int64, ok bool) {
	for i := range len(s) {
		digit := int64(s[i] - '0')
		if digit > 9 || n > (math.MaxInt64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, s != ""
}

// FirstOffset returns where a Range field's first range starts. It fails where that depends on the body's size.
func FirstOffset(field string) (int64, bool) {
	list, ok := byteSet(field)
	if !ok {
		return 0, true
	}
	first, _, _ := strings.Cut(list, "-")
	return parseOffset(strings.Trim(first, " "))
}

func ascending(spans []Span) bool {
	for i := 1; i < len(spans); i++ {
		if spans[i].Start < spans[i-1].End {
			return false
		}
	}
	return true
}
