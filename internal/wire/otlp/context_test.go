package otlp

import (
	"regexp"
	"strings"
	"testing"
)

var contextForm = regexp.MustCompile(`(?s)^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]([0-9a-f])(-.*)?$`)

func FuzzParseContext(f *testing.F) {
	const ids = "-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-"
	for _, seed := range []string{
		"", "00" + ids + "01", "00" + ids + "00", "00" + ids + "03", "00" + ids + "01-more", "01" + ids + "01-more",
		"01" + ids + "01more", "ff" + ids + "01", "00" + strings.ToUpper(ids) + "01", "00" + ids + "0",
		"00-00000000000000000000000000000000-b7ad6b7169203331-01", "00-0af7651916cd43dd8448eb211c80319c-0000000000000000-01",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, m := ParseContext(text), contextForm.FindStringSubmatch(text)
		if m == nil || m[1] == "ff" || m[1] == "00" && m[5] != "" || strings.Trim(m[2], "0") == "" || strings.Trim(m[3], "0") == "" {
			if got != (Context{}) {
				t.Fatalf("%q was accepted", text)
			}
			return
		}
		flags := "-00"
		if strings.Contains("13579bdf", m[4]) {
			flags = "-01"
		}
		if again := string(got.Append(nil)); again != "00-"+m[2]+"-"+m[3]+flags {
			t.Fatalf("%q became %q", text, again)
		}
	})
}
