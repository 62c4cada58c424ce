package regex

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func mustCompile(t testing.TB, pattern string) *Regexp {
	t.Helper()
	re, err := Compile(pattern, false)
	if err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	return re
}

// groups returns "no", or the groups joined by commas.
func groups(t *testing.T, re *Regexp, s string) string {
	t.Helper()
	spans, ok, err := re.MatchOffLoop(s, nil)
	if err != nil {
		t.Fatalf("%s: %v", re, err)
	}
	if !ok {
		return "no"
	}
	var texts []string
	for i := 2; i < len(spans); i += 2 {
		if spans[i] < 0 {
			texts = append(texts, "unset")
		} else {
			texts = append(texts, s[spans[i]:spans[i+1]])
		}
	}
	return strings.Join(texts, ",")
}

func TestMatchesAsPCRE(t *testing.T) {
	for _, c := range pcreCases {
		if got := groups(t, mustCompile(t, c.pattern), c.subject); got != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.pattern, c.subject, got, c.want)
		}
	}
}

func TestRefusesMalformedPatterns(t *testing.T) {
	for _, pattern := range []string{`(a`, `a)`, `[a`, `*a`, `a**`, `[z-a]`, `\2(a)`, `(?&n)`, `(?<a>x)(?<a>y)`, `\x{100}`, `a\`, `\y`,
		`a{3,2}`, `a{65536}`, `[:alpha:]`, `(?<=a+)`, `(?=\K)`, `(?|(?<a>x)|(?<b>y))`, `(a)(?(1)a|b|c)`, "(*UTF8)\xff", `a(*UTF8)`,
		`(((a|b){999}){999}){999}`, `(((){9999}){9999}){9999}`, strings.Repeat("(", 300) + strings.Repeat(")", 300),
		strings.Repeat("a", MaxLength+1)} {
		if _, err := Compile(pattern, false); err == nil {
			t.Errorf("%.30s was accepted", pattern)
		}
	}
}

func TestRefusesWhatIsNotImplementedWithAWayOut(t *testing.T) {
	for _, pattern := range []string{`\X`, `a(*COMMIT)b`, `a(*THEN)b`, `(*CRLF)a`, `(?C1)`, `(?[[a]])`, `(?(R)a)`, `(?a)\d`, `(?*a)`,
		`(?=a(*SKIP))`, `(a(*ACCEPT))(?1)`, `(*UCP)[[:punct:]]`, `[[:<:]]a`, `(?<=(?(?=a)a))`} {
		if _, err := Compile(pattern, false); err == nil || !strings.Contains(err.Error(), " is not supported (") {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestNoAnswerIsAnErrorNotAMiss(t *testing.T) {
	if _, _, err := mustCompile(t, `^(a|aa|\1b)+$`).Match(strings.Repeat("a", 200)+"!", nil); !errors.Is(err, ErrTooSlow) {
		t.Errorf("backtracking: %v", err)
	}
	if _, _, err := mustCompile(t, `(?R)`).MatchOffLoop("a", nil); !errors.Is(err, ErrTooSlow) {
		t.Errorf("endless recursion: %v", err)
	}
	if _, _, err := mustCompile(t, `(*UTF8)a`).Match("a\xff", nil); !errors.Is(err, ErrNotUTF8) {
		t.Errorf("malformed subject: %v", err)
	}
}

func TestHeavyMatchesLeaveTheLoopAndEnd(t *testing.T) {
	subject := strings.Repeat("a", 8000) + "!"
	for _, pattern := range []string{`^(a+)+$`, `^(a|aa)+$`, `^(?=a)(\w+\s?)+$`, `a.*a.*a.*a\d`, `(.*?a){9}$`} {
		re := mustCompile(t, pattern)
		if _, _, err := re.Match(subject, nil); !errors.Is(err, ErrTooSlow) {
			t.Errorf("%s stayed on the loop: %v", pattern, err)
		}
		if got := groups(t, re, subject); got != "no" {
			t.Errorf("%s: got %.20q", pattern, got)
		}
	}
}

func TestCommonPatternsStayOnTheLoopAndDoNotAllocate(t *testing.T) {
	long := "/" + strings.Repeat("a", 8000)
	spans := make([]int, 0, 20)
	for _, c := range []struct{ pattern, subject string }{
		{`/\.(?!well-known)`, long + "/.git"},
		{`^(.+?\.php)(/.*)$`, long + ".php/x"},
		{`(.*)\.(css|js)$`, long + "\nx.js"},
		{`(?i)(\w+)@(?<=a@)`, long + " A@"},
		{`(*UTF8)^/(.)`, "/é"},
		{`^(\((?1)?\))$`, "((()))"},
	} {
		re := mustCompile(t, c.pattern)
		allocations := testing.AllocsPerRun(20, func() {
			if _, matched, err := re.Match(c.subject, spans); !matched || err != nil {
				t.Fatalf("%s: %v, %v", c.pattern, matched, err)
			}
		})
		if allocations > 0 && !poolsDropItems {
			t.Errorf("%s: %v allocations", c.pattern, allocations)
		}
	}
}

// checkShortcuts compares a match with one that tries every start and end, and with one that records its visits.
func checkShortcuts(t *testing.T, re *Regexp, subject string) {
	t.Helper()
	got, matched, err := re.Match(subject, nil)
	if err != nil {
		return
	}
	plain := *re.program
	plain.anchored = false
	plain.first = allBytes
	plain.onlyFirst = nil
	plain.leadingRun = nil
	plain.code = slices.Clone(plain.code)
	for i := range plain.code {
		plain.code[i].follow = &allBytes
	}
	bare := &Regexp{names: re.names, program: &plain}
	for _, visited := range []bitSet{nil, bitSet{}.emptied(plain.memoRows * (len(subject) + 1))} {
		want, wanted, err := bare.match(&machine{steps: loopSteps, visited: visited}, subject, nil)
		if err == nil && (matched != wanted || !slices.Equal(got, want)) {
			t.Fatalf("%q on %q: got %v %v, want %v %v", re, subject, matched, got, wanted, want)
		}
	}
	if matched && re.lacksRequiredText(subject) {
		t.Fatalf("%q matches %q, but requires %q", re, subject, re.required)
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range pcreCases {
		f.Add(c.pattern, c.subject, false)
	}
	f.Fuzz(func(t *testing.T, pattern, subject string, caseless bool) {
		// The shortcuts decide which starts see a verb, in PCRE too.
		re, err := Compile(pattern, caseless)
		if err == nil && len(subject) < 1000 && !strings.Contains(pattern, "(*SKIP") {
			checkShortcuts(t, re, subject)
		}
	})
}
