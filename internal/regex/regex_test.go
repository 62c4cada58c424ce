package regex

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// groups returns "no", or the groups joined by commas.
func groups(t *testing.T, re *Regexp, s string) string {
	t.Helper()
	spans, ok, err := re.MatchPatiently(s, nil)
	if err != nil {
		t.Fatal(err)
	}
	if !ok {
		return "no"
	}
	var texts []string
	for i := 2; i < len(spans); i += 2 {
		texts = append(texts, s[max(spans[i], 0):max(spans[i+1], 0)])
	}
	return strings.Join(texts, ",")
}

func TestMatchesAsPCRE(t *testing.T) {
	for _, c := range []struct{ pattern, subject, want string }{
		{`^/a/(.*)$`, "/a/b/c", "b/c"},
		{`^/ab?c`, "/ac", ""},
		{`\.php$`, "/x.php\n", ""},
		{`\.php\z`, "/x.php\n", "no"},
		{`^(.)(.)$`, "é", "\xc3,\xa9"},
		{`^(\xc3)\xa9(x)`, "éx", "\xc3,x"},
		{`(?i)é`, "É", "no"},
		{`(?i)k`, "\u212a", "no"},
		{`(?i)A(?-i)b`, "ab", ""},
		{`(?i:a)b`, "AB", "no"},
		{`(?i)[^a]`, "A", "no"},
		{`(?<x>a)(b)(?P<y>c)(?=d)`, "abcd", "a,b,c"},
		{`/\.(?!well-known)`, "/.well-known/x", "no"},
		{`/\.(?!well-known)`, "/.git", ""},
		{`(?<!a)b(c)?`, "ab b", ""},
		{`^(a+)-\1$`, "aa-aa", "aa"},
		{`^(?<n>a)\k<n>\g{-1}(?P=n)$`, "aaaa", "a"},
		{`^a++a`, "aaa", "no"},
		{`^(a+?)(a*)`, "aaa", "a,aa"},
		{`^\Qa.b\E+$`, "a.bb", ""},
		{`^[]a-]+[[:digit:]\-][^\W_]$`, "]a-1z", ""},
		{`^a{2}b{,2}c{1,}$`, "aab{,2}cc", ""},
		{`^a{1500}$`, strings.Repeat("a", 1500), ""},
		{`(?x) a \  b # comment`, "a b", ""},
		{`^a\hb\s\p{N}\b`, "a\tb\v1", ""},
		{`a.b`, "a\nb", "no"},
		{`(?s)a.b`, "a\nb", ""},
		{`(?m)^b$`, "a\nb\nc", ""},
		{`^a|b`, "cb", ""},
	} {
		re, err := Compile(c.pattern, false)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
		} else if got := groups(t, re, c.subject); got != c.want {
			t.Errorf("%s on %.20q: got %q, want %q", c.pattern, c.subject, got, c.want)
		}
	}
}

func TestRefusesWhatItCannotTranslate(t *testing.T) {
	for _, pattern := range []string{`a\Kb`, `(a(?1))`, `(?R)`, `(?(1)a|b)`, `(*UTF8)a`, `(a`, `a)`, `[a`, `*a`, `a**`, `[z-a]`,
		`\2(a)`, `(?<a>x)(?<a>y)`, `\x{100}`, `a\`, strings.Repeat("(", 300) + strings.Repeat(")", 300)} {
		if _, err := Compile(pattern, false); err == nil {
			t.Errorf("%.20s was accepted", pattern)
		}
	}
}

func TestRunawayPatternIsAnErrorNotAMiss(t *testing.T) {
	re, err := Compile(`^(?=a)(a|aa|\1b)+$`, false)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err = re.Match(strings.Repeat("a", 200)+"!", nil); !errors.Is(err, ErrTooSlow) {
		t.Fatalf("got %v", err)
	}
}

// FuzzTranslate checks that the shortcuts and the two engines agree.
func FuzzTranslate(f *testing.F) {
	f.Add(`^/a(?<b>[c-e]+)\.(x|y)?$`, "/add.x", false)
	f.Add(`(?i)\Qa\E(?!b)\d{1,3}`, "A12", true)
	f.Fuzz(func(t *testing.T, pattern, subject string, caseless bool) {
		re, err := Compile(pattern, caseless)
		if err != nil || len(pattern) > 100 {
			return
		}
		engine, err := re.quick()
		if err != nil {
			return
		}
		spans, got, err := re.Match(subject, nil)
		_, want, slow := matchBacktracking(engine, subject, nil)
		if err == nil && slow == nil && got != want {
			t.Fatalf("%q as %q: got %v, but backtracking says %v", pattern, re.pattern, got, want)
		}
		if slices.ContainsFunc(spans, func(at int) bool { return at < -1 || at > len(subject) }) {
			t.Fatalf("spans %v", spans)
		}
	})
}
