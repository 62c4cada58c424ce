package escape

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzLogEscapes(f *testing.F) {
	for _, seed := range []string{"café \ufffd 😀", "caf\xe9", "\xc3", "\xed\xa0\x80", "\xc0\xaf", "\"\\\r\n\x00\x1f\x7f"} {
		f.Add(seed)
		for i := range len(seed) {
			f.Add("two whole words " + seed[i:i+1] + " and more")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := append(AppendJSON([]byte(`"`), text), '"')
		var decoded string
		if err := json.Unmarshal(quoted, &decoded); err != nil || !utf8.Valid(quoted) || utf8.ValidString(text) && decoded != text {
			t.Fatalf("%q became %q: %v", text, quoted, err)
		}
		logged := string(AppendLog(nil, text))
		if strings.ContainsFunc(logged, func(c rune) bool { return c < ' ' || c > '~' || c == '"' }) {
			t.Fatalf("%q became %q", text, logged)
		}
	})
}
