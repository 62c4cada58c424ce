package header

import (
	"strings"
	"testing"
)

func TestSafeValueFindsEveryLineEndAtEveryPlace(t *testing.T) {
	for _, length := range []int{1, 7, 8, 9, 16, 23, 128, 129} {
		for _, filler := range []string{"a", "\t", "\x0e", "\x8d"} {
			for place := range length {
				for b := range 256 {
					value := []byte(strings.Repeat(filler, length))
					value[place] = byte(b)
					if want := b != '\r' && b != '\n' && b != 0; SafeValue(string(value)) != want {
						t.Fatalf("SafeValue(%q) is not %v", value, want)
					}
				}
			}
		}
	}
}

func TestIdentifyKnowsEachNameInAnyCaseAndNoOther(t *testing.T) {
	for id, name := range names {
		if name == "" {
			continue
		}
		for _, form := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
			if got := Identify(form); got != ID(id) {
				t.Errorf("Identify(%q) = %v", form, got)
			}
		}
		for place := range len(name) {
			for b := range 256 {
				odd := string([]byte{byte(b)})
				for _, other := range []string{name[:place] + odd + name[place+1:], name[:place] + odd + name[place:], name[:place]} {
					if got := Identify(other); (got != Other || EqualFold(other, name)) && !EqualFold(other, got.String()) {
						t.Fatalf("Identify(%q) = %v", other, got)
					}
				}
			}
		}
	}
}

func TestDatesAsBackendsWriteThem(t *testing.T) {
	const want = 784111777
	for _, text := range []string{
		"Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:37 UTC", "Sun, 06 Nov 1994 08:49:37 +0000",
		"Sun, 06 Nov 1994 08:49:37", "Sun,06 Nov 1994 08:49:37 GMT; length=7", "dim.,  06 Nov 1994 08:49:37 gmt",
		"Sunday, 06-Nov-94 08:49:37 GMT", "Sun, 06-Nov-94 08:49:37 UTC", "Sun Nov  6 08:49:37 1994", "Sun Nov 6 08:49:37 1994 GMT",
	} {
		if got, ok := ParseDate(text); !ok || got != want {
			t.Errorf("%q gives %d, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "0", "-1", "Sun, 31 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994", "1994-11-06 08:49:37"} {
		if got, ok := ParseDate(text); ok {
			t.Errorf("%q gives %d", text, got)
		}
	}
}
