package regex

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices string) string {
	words := strings.Fields(choices)
	return words[g.IntN(len(words))]
}

func (g generator) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(text)
}

func (g generator) pattern(depth int) string {
	var pattern string
	for range 1 + g.IntN(4) {
		switch kind := g.IntN(10); {
		case kind == 0:
			pattern += g.pick(`^ $ \b (?i) (?<!a)`)
			continue
		case kind < 3:
			pattern += g.pick(`. \w [ab] [^a] é`)
		case kind < 5 && depth > 0:
			branches := make([]string, []int{1, 2, 3, 20}[g.IntN(4)])
			for i := range branches {
				branches[i] = g.pattern(depth - 1)
			}
			pattern += g.pick("( ( (?: (?> (?= (?!") + strings.Join(branches, "|") + ")"
		default:
			pattern += g.text("abcB/", 1+g.IntN(4))
		}
		if g.IntN(4) == 0 {
			pattern += g.pick("? * + *? ++ {2} {0,2}")
		}
	}
	return pattern
}

func (g generator) subject() string {
	return strings.ReplaceAll(g.text("aabbcAB/ e\n", g.IntN(20)), "e", "é")
}

func oneByOne(patterns []*Regexp, subject string) (int, []int) {
	for i, re := range patterns {
		if spans, matched, _ := re.MatchOffLoop(subject, nil); matched {
			return i, spans
		}
	}
	return -1, nil
}

func checkSet(t *testing.T, set *Set, subject string) int {
	t.Helper()
	got, gotSpans, err := set.Match(subject, nil)
	if err != nil {
		got, gotSpans, err = set.MatchOffLoop(subject, nil)
	}
	want, wantSpans := oneByOne(set.patterns, subject)
	if err != nil || got != want || !slices.Equal(gotSpans, wantSpans) {
		t.Fatalf("%.500q on %q: got %d %v (%v), want %d %v", fmt.Sprint(set.patterns), subject, got, gotSpans, err, want, wantSpans)
	}
	return got
}

func TestShortcutsChangeNothing(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for range 500 {
		re := mustCompile(t, g.pattern(2))
		for range 10 {
			checkShortcuts(t, re, g.subject())
		}
	}
}

func TestSetFindsWhatTryingEachFinds(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range 100 {
		patterns := make([]*Regexp, g.IntN(20))
		for i := range patterns {
			patterns[i] = mustCompile(t, g.pick("(?i) (?-i) (*UTF8)(?i)")+g.pattern(1)+g.pattern(0))
		}
		set := NewSet(patterns)
		for range 50 {
			checkSet(t, set, g.subject())
		}
	}
}

func TestLongAlternationPrefersEarlierBranches(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(5, 6))}
	for range 100 {
		branches := make([]string, 30)
		for i := range branches {
			branches[i] = "(?:" + g.pattern(0) + ")"
		}
		nested := strings.Join(branches, "|(?:") + strings.Repeat(")", len(branches)-1) // has no long alternation
		tail := g.pattern(0)
		long, short := mustCompile(t, "("+strings.Join(branches, "|")+")"+tail), mustCompile(t, "("+nested+")"+tail)
		for range 20 {
			subject := g.subject()
			if got, want := groups(t, long, subject), groups(t, short, subject); got != want {
				t.Fatalf("%s on %q: got %q, want %q", long, subject, got, want)
			}
		}
	}
}

func wordSet(t testing.TB, format string, count int) (*Set, []string) {
	g := generator{rand.New(rand.NewPCG(7, 8))}
	words, patterns := make([]string, count), make([]*Regexp, count)
	for i := range words {
		words[i] = g.text("abcdefghijklmnopqrstuvwxyz", 5+g.IntN(6))
		patterns[i] = mustCompile(t, fmt.Sprintf(format, words[i]))
	}
	return NewSet(patterns), words
}

func TestLargeSetRunsFewPatterns(t *testing.T) {
	for _, format := range []string{`(?i)\b(%s)\b`, `^/a/long/prefix/that/all/share/(\d+)/%s\b`} {
		set, words := wordSet(t, format, 3000)
		if int(set.finder.tabled) == len(set.finder.labels) {
			t.Fatal("the set is too small to have states outside the table")
		}
		for i := 0; i < len(words); i += 300 {
			subject := "/a/long/prefix/that/all/share/1/" + words[i] + " " + words[i+1][:4] + words[i+2] + strings.Repeat(" Mozilla", 1000)
			spans := make([]int, 0, 4)
			allocations := testing.AllocsPerRun(5, func() {
				if got, _, err := set.Match(subject, spans); got != i || err != nil {
					t.Fatalf("%s: got %d (%v), want %d", format, got, err, i)
				}
			})
			if allocations > 0 && !poolsDropItems {
				t.Errorf("%s: %v allocations", format, allocations)
			}
			candidates := set.candidates(new(machine), subject)
			if count := len(slices.DeleteFunc(candidates, func(word uint64) bool { return word == 0 })); count > 3 {
				t.Errorf("%s: at least %d candidates", format, count)
			}
		}
	}
}

func TestPatternsOfASetShareOneBudget(t *testing.T) {
	set, words := wordSet(t, `(?i)\b%s\b`, 600)
	subject := strings.Join(words, "") + " " + words[599]
	if _, _, err := set.Match(subject, nil); !errors.Is(err, ErrTooSlow) {
		t.Fatalf("got %v", err)
	}
	if got := checkSet(t, set, subject); got != 599 {
		t.Fatalf("got %d", got)
	}
}

func TestSetReportsMalformedSubjectInOrder(t *testing.T) {
	set := NewSet([]*Regexp{mustCompile(t, "one"), mustCompile(t, "(*UTF8)two"), mustCompile(t, "three"), mustCompile(t, "four")})
	if got, _, err := set.Match("one\xff", nil); got != 0 || err != nil {
		t.Errorf("before the UTF-8 pattern: %d, %v", got, err)
	}
	if got, _, err := set.Match("three\xff", nil); got != 1 || !errors.Is(err, ErrNotUTF8) {
		t.Errorf("after it: %d, %v", got, err)
	}
}

func BenchmarkSet(b *testing.B) {
	const browser = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	for _, count := range []int{600, 6000} {
		set, _ := wordSet(b, `(?i)\b%s\b`, count)
		for _, subject := range []string{browser, strings.Repeat(browser, 80)} {
			b.Run(fmt.Sprintf("%d patterns, %d bytes", count, len(subject)), func(b *testing.B) {
				for b.Loop() {
					_, _, _ = set.Match(subject, nil)
				}
			})
		}
	}
}

func BenchmarkCaptures(b *testing.B) {
	re, spans := mustCompile(b, `^/(v\d+)/orders/(?<order>[0-9a-f-]+)/(.*)$`), make([]int, 8)
	for b.Loop() {
		_, _, _ = re.Match("/v2/orders/0f8fad5b-d9cb-469f-a165-70867728950e/2k", spans)
	}
}

// BenchmarkBudget shows how long a match can hold a loop.
func BenchmarkBudget(b *testing.B) {
	re, subject := mustCompile(b, `^(a|aa)+$`), strings.Repeat("a", 100)+"!"
	for b.Loop() {
		_, _, _ = re.Match(subject, nil)
	}
}
