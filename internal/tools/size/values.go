package size

import (
	"bytes"
	"time"
)

// parseMillis reads seconds with an optional fraction, as milliseconds.
func parseMillis(text []byte) (ms int64, ok bool) {
	const mostDigits = 10
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	ms, ok = parseNumber(whole)
	if !ok || len(whole) > mostDigits {
		return 0, false
	}
	for i := range max(len(fraction), 3) {
		digit := byte(0)
		if i < len(fraction) {
			digit = fraction[i] - '0'
		}
		if digit > 9 {
			return 0, false
		} else if i < 3 {
			ms = ms*10 + int64(digit)
		}
	}
	return ms, true
}

func parseNumber(text []byte) (n int64, ok bool) {
	const mostDigits = 18
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(text) > 0 && len(text) <= mostDigits
}

func isAbsent(text []byte) bool {
	return len(text) == 0 || string(text) == "-" || string(text) == "null"
}

// cutItem takes the first value of an $upstream_* variable. nginx puts ", "
// between servers, and " : " between upstreams after an internal redirect.
func cutItem(list []byte) (item, rest []byte) {
	item, rest, _ = bytes.Cut(list, []byte{' '})
	return bytes.TrimSuffix(item, []byte{','}), bytes.TrimPrefix(rest, []byte(": "))
}

// A clock reads a line's time. Neighbouring lines mostly share it, so it remembers the last.
type clock struct {
	text  []byte
	ms    int64
	exact bool
}

// read returns milliseconds since 1970, and whether the text has a fraction of a second.
func (c *clock) read(text []byte) (ms int64, exact, ok bool) {
	if len(text) > 0 && bytes.Equal(text, c.text) {
		return c.ms, c.exact, true
	}
	ms, ok = parseMillis(text)
	if !ok {
		layout := time.RFC3339
		if bytes.IndexByte(text, '/') >= 0 {
			layout = "02/Jan/2006:15:04:05 -0700"
		}
		t, err := time.Parse(layout, string(text))
		ms = t.UnixMilli()
		ok = err == nil
	}
	// A $msec that has lost its first digits lies before 2002.
	const year2002, year2200 = 1_009_843_200_000, 7_258_118_400_000
	if !ok || ms < year2002 || ms > year2200 {
		return 0, false, false
	}
	c.text = append(c.text[:0], text...)
	c.ms = ms
	c.exact = bytes.IndexByte(text, '.') >= 0
	return ms, c.exact, true
}
