package proxyproto

import (
	"strings"
	"testing"
)

const addresses = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x04\xd2\x01\xbb"

func TestRefusals(t *testing.T) {
	for data, want := range map[string]error{
		"GET / HTTP/1.1\r\n":                         ErrBroken,
		"PROXY \r\n":                                 ErrBroken,
		"PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n":       ErrBroken,
		"PROXY TCP4 192.0.2.1 host 1 2\r\n":          ErrBroken,
		"PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n": ErrBroken,
		"PROXY TCP6 ::1%\n ::1 1 2\r\n":              ErrBroken,
		"PROXY TCP4 " + strings.Repeat("x", 200):     ErrTooLarge,
		"PROXY INVALID":                              ErrBroken,
		signature + "\x11\x11\x00\x0c" + addresses:   ErrBroken,
		signature + "\x21\x21\x00\x0c" + addresses:   ErrBroken,
		signature + "\x21\x11\xff\xff":               ErrTooLarge,
	} {
		if _, _, err := Parse([]byte(data)); err != want {
			t.Errorf("%q: got %v, want %v", data, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\nGET"))
	f.Add([]byte("PROXY UNKNOWN\r\n"))
	f.Add([]byte(signature + "\x21\x11\x00\x18" + addresses + "\x20\x00\x09\x01\x00\x00\x00\x07\x22\x00\x01xGET"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, size, err := Parse(data)
		if err != nil {
			return
		}
		_, inner, _ := h.TLVs.SSL()
		if value, _ := inner.Find(0x22); len(value) > size {
			t.Errorf("a value of %d bytes came from a header of %d", len(value), size)
		}
		if again, n, err := Parse(data[:size]); again != h || n != size || err != nil {
			t.Errorf("what follows the header changes it: %v, then %v", h, again)
		}
		for cut := range size {
			if _, _, err := Parse(data[:cut]); err != ErrIncomplete {
				t.Fatalf("the first %d bytes of %d gave %v", cut, size, err)
			}
		}
	})
}
