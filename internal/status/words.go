package status

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Printable writes controls and bytes that are not UTF-8 as \xXX, so that names stay distinct and harmless anywhere.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) {
			for i := range size {
				fmt.Fprintf(&b, `\x%02X`, text[i])
			}
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

func (s Seconds) String() string {
	rounded := func(v Seconds, unit string) string {
		if v >= 10 {
			return fmt.Sprintf("%.0f %s", float64(v), unit)
		}
		return strconv.FormatFloat(float64(v), 'g', 2, 64) + " " + unit
	}
	switch {
	case s >= 2*24*3600:
		return rounded(s/24/3600, "days")
	case s >= 2*3600:
		return rounded(s/3600, "h")
	case s >= 120:
		return rounded(s/60, "min")
	case s >= 1:
		return rounded(s, "s")
	}
	return rounded(s*1000, "ms")
}

// percent rounds down, so that 100% means all.
func percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*1000+1e-9)/10, 'f', -1, 64) + "%"
}

func share(part, whole int64) string { return percent(float64(part) / float64(max(whole, 1))) }

// count puts a number before a noun whose plural ends in "s".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// list names the first few, each in a format.
func list(names []string, format string) string {
	const most = 3
	var words []string
	for _, name := range names[:min(len(names), most)] {
		words = append(words, fmt.Sprintf(format, name))
	}
	if len(names) > most {
		words = append(words, fmt.Sprint(len(names)-most, " more"))
	}
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

// since returns words such as " since 14:02", or none for the zero time.
func (r *Report) since(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case r.Time.Sub(t) > 12*time.Hour:
		return t.Format(" since 2 January, 15:04")
	}
	return t.Format(" since 15:04")
}
