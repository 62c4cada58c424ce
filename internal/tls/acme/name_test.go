package acme

import (
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.": "example.com", "r3--a.example.com": "r3--a.example.com", "[2001:DB8:0::1]": "2001:db8::1", "::ffff:192.0.2.1": "192.0.2.1",
		"": "", "a..b": "", "a..": "", "a b": "", "../a": "", "fe80::1%eth0": "", strings.Repeat("a", 64) + ".test": "",
	} {
		if got, _ := ParseName(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestAnAddressIsAskedForByItsReverseName(t *testing.T) {
	for identifier, want := range map[string]string{
		"192.0.2.1":    "1.2.0.192.in-addr.arpa",
		"2001:db8::a1": "1.a." + strings.Repeat("0.", 22) + "8.b.d.0.1.0.0.2.ip6.arpa",
	} {
		if got := serverNameFor(identifier); got != want {
			t.Errorf("%s: got %s", identifier, got)
		}
	}
}

// A name goes into the name of a file, and into a configuration.
func FuzzParseName(f *testing.F) {
	for _, seed := range []string{"example.com", "bücher.test", "[::1]", "a／b", "a;b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err == nil && (name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.:") != "") {
			t.Fatalf("%q gives %q", text, name)
		}
	})
}
