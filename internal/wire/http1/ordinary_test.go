package http1

import (
	"testing"

	"warmline/internal/wire/header"
)

// checkOrdinary tells whether the line was ordinary. If so, the general parser must agree.
func checkOrdinary(t *testing.T, data string) bool {
	var got, want header.Field
	n := CutOrdinaryField(data, &got)
	if n == 0 {
		return false
	}
	line, rest, complete := CutLine(data)
	odd, err := ParseField(line, &want)
	if got != want || rest != data[n:] || !complete || odd != 0 || err != nil {
		t.Fatalf("%q gives %v and %q, want %v and %q (%v, %v)", data, got, data[n:], want, rest, odd, err)
	}
	return true
}

func TestOrdinaryFieldsAreReadAsAnyOther(t *testing.T) {
	for _, data := range []string{"Host: a\r\n\r\n", "content-length: 12\r\n\r\n", "X-Long-Name-Of-Four-Words-Or-So: café au lait\r\nA: b\r\n\r\n"} {
		if !checkOrdinary(t, data) {
			t.Errorf("%q is not taken for ordinary", data)
		}
		for place := range len(data) {
			checkOrdinary(t, data[:place])
			for b := range 256 {
				other := string([]byte{byte(b)})
				checkOrdinary(t, data[:place]+other+data[place:])
				checkOrdinary(t, data[:place]+other+data[place+1:])
			}
		}
	}
}

func FuzzOrdinaryField(f *testing.F) {
	f.Add("Accept-Encoding: gzip, br\r\n\r\n")
	f.Fuzz(func(t *testing.T, data string) { checkOrdinary(t, data) })
}
