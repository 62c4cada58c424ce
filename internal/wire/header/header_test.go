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
		if other := name[:1] + "_" + name[2:]; Identify(other) != Other {
			t.Errorf("Identify(%q) = %v", other, Identify(other))
		}
	}
}
