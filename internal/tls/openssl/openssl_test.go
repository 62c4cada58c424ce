package openssl

import (
	"crypto/tls"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"warmline/test/scenario"
)

func names(list []*Cipher) (all []string) {
	for _, c := range list {
		all = append(all, c.Name)
	}
	return all
}

func TestCipherStringsSelectWhatOpenSSLDoes(t *testing.T) {
	program := scenario.Need(t, "openssl")
	everything, _ := ParseCiphers("ALL")
	agree := func(text string) {
		output, _ := exec.Command(program, "ciphers", "--", text).Output() // it fails where nothing is left
		want := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(output)), ":"), func(name string) bool {
			return !slices.Contains(names(everything.Ciphers), name)
		})
		if list, err := ParseCiphers(text); err != nil || !slices.Equal(names(list.Ciphers), want) {
			t.Errorf("%s:\ngot  %v, %v\nwant %v", text, names(list.Ciphers), err, want)
		}
	}
	for _, text := range []string{"DEFAULT", "HIGH:!aNULL:!MD5", "DEFAULT:!kRSA:@STRENGTH", "ECDHE+AESGCM, EECDH+CHACHA20 EDH+AESGCM",
		"EECDH+ECDSA+AESGCM:EECDH+aRSA+SHA256:EECDH:!MEDIUM:!3DES:!SHA1", "ALL:!COMPLEMENTOFDEFAULT:!eNULL"} {
		agree(text)
	}
	word := rapid.SampledFrom(strings.Fields("ALL HIGH MEDIUM FIPS ECDHE ECDH kEECDH kRSA RSA aRSA ECDSA aECDSA AES AES128 AES256 " +
		"AESGCM CHACHA20 CBC SHA SHA256 SHA384 TLSv1.2 TLSv1 SSLv3 DHE"))
	rule := rapid.OneOf(rapid.SampledFrom([]string{"@STRENGTH", "AES128-SHA", "!ECDHE-RSA-AES128-GCM-SHA256", "nonsense"}),
		rapid.Custom(func(t *rapid.T) string {
			return rapid.SampledFrom([]string{"", "", "", "!", "-", "+"}).Draw(t, "operator") +
				strings.Join(rapid.SliceOfN(word, 1, 2).Draw(t, "words"), "+")
		}))
	for seed := range 50 {
		agree(strings.Join(rapid.SliceOfN(rule, 1, 6).Example(seed), ":"))
	}
}

func TestCurveLists(t *testing.T) {
	ids, lacking, err := ParseCurves("?*X25519MLKEM768/?future:x448:P-256:secp384r1:-P-384")
	if err != nil || !slices.Equal(ids, []tls.CurveID{tls.X25519MLKEM768, tls.CurveP256}) || !slices.Equal(lacking, []string{"x448"}) {
		t.Errorf("got %v, lacking %v, %v", ids, lacking, err)
	}
	if _, _, err := ParseCurves("X25519:future"); err == nil {
		t.Error("an unknown curve was accepted")
	}
}

func FuzzNotation(f *testing.F) {
	f.Add("HIGH:!aNULL:+RSA:-SHA@STRENGTH")
	f.Add("0\x0f1\r0\x0b\x06\x03U\x04\x03\x0c\x04a\r\n,")
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := ParseCiphers("!kRSA:" + text); err == nil && slices.ContainsFunc(list.Ciphers, func(c *Cipher) bool { return !c.ECDHE }) {
			t.Errorf("%q brings back a cipher that was struck out", text)
		}
		_, _, _ = ParseCurves(text)
		if name := RFC2253([]byte(text)) + OneLine([]byte(text)); strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Errorf("the name %q is not safe in a header", name)
		}
	})
}
