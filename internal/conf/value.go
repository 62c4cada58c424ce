package conf

import (
	"math"
	"strings"
	"time"
)

func parseDigits(s string) (int64, bool) {
	var n int64
	for i := range len(s) {
		digit := int64(s[i] - '0')
		if digit > 9 || n > (math.MaxInt64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, s != ""
}

// ParseNumber reads a whole number without a sign.
func ParseNumber(s string) (int, bool) {
	n, ok := parseDigits(s)
	return int(n), ok
}

// ParseSize reads a number of bytes with an optional k, m or g.
func ParseSize(s string) (int64, bool) {
	shift := 0
	if s != "" {
		if unit := strings.IndexByte("kKmMgG", s[len(s)-1]); unit >= 0 {
			s = s[:len(s)-1]
			shift = 10 * (unit/2 + 1)
		}
	}
	n, ok := parseDigits(s)
	if !ok || n > math.MaxInt64>>shift {
		return 0, false
	}
	return n << shift, true
}

const day = 24 * time.Hour

// longestDuration leaves room to add the result to a clock reading.
const longestDuration = 200 * 365 * day

var timeUnits = []struct {
	suffix string
	length time.Duration
}{
	{"y", 365 * day}, {"M", 30 * day}, {"w", 7 * day}, {"d", day},
	{"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond},
}

// ParseDuration reads a time such as "30", "500ms" or "1h 30m". Units come
// largest first, and a bare number is seconds.
func ParseDuration(s string) (time.Duration, bool) {
	var total time.Duration
	units := timeUnits
	for first := true; first || s != ""; first = false {
		rest := strings.TrimLeft(s, "0123456789")
		n, ok := parseDigits(s[:len(s)-len(rest)])
		s = strings.TrimLeft(rest, "yMwdhms")
		suffix := rest[:len(rest)-len(s)]
		s = strings.TrimLeft(s, " ")
		if suffix == "" && s == "" {
			suffix = "s"
		}
		for len(units) > 0 && units[0].suffix != suffix {
			units = units[1:]
		}
		if !ok || len(units) == 0 {
			return 0, false
		}
		total += time.Duration(min(n, int64((longestDuration-total)/units[0].length))) * units[0].length
		units = units[1:]
	}
	return total, true
}

// Flag reads "on" or "off".
func (c *Call) Flag(arg string) (bool, error) {
	if on := strings.EqualFold(arg, "on"); on || strings.EqualFold(arg, "off") {
		return on, nil
	}
	return false, c.Errorf(`invalid value "%s" in "%s" directive, it must be "on" or "off"`, arg, c.Name)
}

// Number reads a whole number.
func (c *Call) Number(arg string) (int, error) {
	if n, ok := ParseNumber(arg); ok {
		return n, nil
	}
	return 0, c.Errorf(`"%s" directive invalid number`, c.Name).Hint(`"%s" should be digits only`, arg)
}

// Size reads a number of bytes.
func (c *Call) Size(arg string) (int64, error) {
	if n, ok := ParseSize(arg); ok {
		return n, nil
	}
	return 0, c.Errorf(`"%s" directive invalid value`, c.Name).
		Hint(`"%s" should be a whole number with k, m or g, such as 16k or 10m`, arg)
}

// Duration reads a time.
func (c *Call) Duration(arg string) (time.Duration, error) {
	if d, ok := ParseDuration(arg); ok {
		return d, nil
	}
	return 0, c.Errorf(`"%s" directive invalid value`, c.Name).
		Hint(`"%s" should be a whole number and a unit, such as 30s or 500ms`, arg)
}

// Params maps the parameters of a directive to their readers. A name ending in
// "=" takes a value; any other is a bare word.
type Params map[string]func(value string) bool

// Params reads arguments such as "weight=2" and "backup".
func (c *Call) Params(args []string, params Params) error {
	for _, arg := range args {
		name, value := arg, ""
		if i := strings.IndexByte(arg, '='); i >= 0 {
			name = arg[:i+1]
			value = arg[i+1:]
		}
		read := params[name]
		if read == nil {
			return c.InvalidParameter(arg).Hint("write one of: %s", alternatives(params))
		}
		if !read(value) {
			return c.InvalidParameter(arg).Hint(`"%s" is not a valid value for %s`, value, name)
		}
	}
	return nil
}

// Into returns a parameter reader that stores what parse makes of the value.
func Into[T any](field *T, parse func(string) (T, bool)) func(string) bool {
	return func(value string) (ok bool) {
		*field, ok = parse(value)
		return ok
	}
}

// Present returns a parameter reader for a bare word.
func Present(field *bool) func(string) bool {
	return func(string) bool {
		*field = true
		return true
	}
}

// ParseText accepts any text but the empty one.
func ParseText(s string) (string, bool) { return s, s != "" }

// ParseFlag reads "on" or "off".
func ParseFlag(s string) (on, ok bool) { return s == "on", s == "on" || s == "off" }
