package netaddr

import (
	"net/netip"
	"testing"
)

func TestNetworksAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"127.000.000.010": "127.0.0.10/32", "010.1.0.0/016": "10.1.0.0/16", "10.0.0./24": "10.0.0.0/24",
		"::ffff:010.0.0.1": "::ffff:10.0.0.1/128", "2001:0DB8::/032": "2001:db8::/32",
		"": "", "1.2.3": "", "1.2.3.4.5": "", "1.2.3.256": "", "0x1.2.3.4": "", "1.2.3.4/": "", "1.2.3.4/33": "",
		"1.2.3.4/+8": "", "::/129": "", "fe80::1%lo": "", "a:1.2.3.4": "",
	} {
		if got, ok := ParseNetwork(text); ok != (want != "") || ok && got.Prefix.String() != want {
			t.Errorf("%q gives %v, %v; want %q", text, got.Prefix, ok, want)
		}
	}
}

func FuzzParseIP(f *testing.F) {
	f.Add("::ffff:192.0.2.1")
	f.Add("192.0.2.1")
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseIP(text)
		if want, err := netip.ParseAddr(text); err == nil && want.Zone() == "" && (!ok || got != want) {
			t.Fatalf("%q gives %v, %v; want %v", text, got, ok, want)
		}
		if ok != got.IsValid() {
			t.Fatalf("%q gives %v, %v", text, got, ok)
		}
	})
}
