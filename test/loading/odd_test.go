package loading_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"warmline/internal/conf"
)

var rounds = flag.Int("rounds", 4, "how often each directive is given odd arguments")

var oddWords = []string{
	"", " ", "0", "1", "-1", "00", "65536", "2147483648", "9223372036854775807", "99999999999999999999", "8388607g", "1k", "1ms", "292y",
	"on", "off", "default", "*", "=", "=0", "=999", "@", "@a", "/", "..", ".", "~", "~*", "~(", "^(?<a>.)$", "(", ")", "(a)", "!", ":", "::",
	"[", "[]", "[::1]", "%", "%s", "100%", "\x00", "\xff", "a\nb", "é", "$", "${", "$1", "$host", "$a", "$Document_Root", "$request_filename",
	"z", "z:1m", ":1m", "z:0", "rate", "app", "empty", "part.conf", "*.conf", "localhost", "127.0.0.1", "127.0.0.1:0", "0.0.0.0/0", "1-2",
	"unix:", "unix::", "http://", "http://app", "https://$host", "grpc://", "syslog:", "syslog:server=", "data:", "1r/s", "0r/m", "1:2:3:4",
}

var syntaxWord = regexp.MustCompile(`[\w.$/:-]+=?`)

// A writer makes directives of the right shape, from odd words and from those of their own syntax.
type writer struct{ *rand.Rand }

func (w writer) pick(words []string) string { return words[w.IntN(len(words))] }

func (w writer) argument(own []string) string {
	word := w.pick(oddWords)
	if len(own) > 0 && w.IntN(2) == 0 {
		word = w.pick(own)
	}
	if strings.HasSuffix(word, "=") || w.IntN(10) == 0 {
		word += w.pick(oddWords)
	}
	return `"` + word + `"`
}

func (w writer) directive(e *conf.Entry) string {
	own := syntaxWord.FindAllString(e.Syntax+" "+e.Default, -1)
	text := e.Name
	for range e.Min + w.IntN(min(e.Max-e.Min, 3)+1) {
		text += " " + w.argument(own)
	}
	if !e.IsBlock {
		return text + ";"
	}
	text += " {"
	for range w.IntN(3) {
		for range 1 + w.IntN(2) {
			text += " " + w.argument([]string{"default", "ranges", "delete", "proxy", "hostnames", "status", "header", "body"})
		}
		text += ";"
	}
	return text + " }"
}

// configurations returns a few dozen that between them have each directive once.
// A load goes on after a refused line, so one with several tries them all.
func (w writer) configurations(entries []*conf.Entry) (texts []string) {
	const linesInEach = 12
	lines := map[conf.Context][]string{}
	for _, e := range entries {
		if contexts := contextsOf(e); contexts != nil {
			context := contexts[w.IntN(len(contexts))]
			lines[context] = append(lines[context], w.directive(e))
		}
	}
	for _, context := range slices.Sorted(maps.Keys(lines)) {
		for some := range slices.Chunk(lines[context], linesInEach) {
			texts = append(texts, fmt.Sprintf(frames[context], strings.Join(some, "\n")))
		}
	}
	return texts
}

func TestTheFramesLoad(t *testing.T) {
	for context, frame := range frames {
		if problems := load(t, fmt.Sprintf(frame, "")); problems != nil {
			t.Errorf("%v: %v", context, problems)
		}
	}
}

func TestOddArgumentsAreTakenOrRefusedWithTheirPlace(t *testing.T) {
	w := writer{rand.New(rand.NewPCG(1, 2))}
	entries := directives()
	for range *rounds {
		for _, text := range w.configurations(entries) {
			for _, problem := range load(t, text) {
				if problem.Pos.Line == 0 {
					t.Errorf("%v has no line, in:\n%s", problem, text)
				}
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	w := writer{rand.New(rand.NewPCG(3, 4))}
	for _, text := range w.configurations(directives()) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { _ = load(t, text) })
}

func TestDeepNestingIsRefused(t *testing.T) {
	const depth = 100_000
	for _, text := range []string{
		"events { } http { server { " + strings.Repeat("location / { ", depth) + strings.Repeat("}", depth+2),
		"events { } http { map a $b { " + strings.Repeat("a { ", depth),
		"events { } http { server { location ~ " + strings.Repeat("(", depth) + strings.Repeat(")", depth) + " { } } }",
		"events { } include nginx.conf;",
		"events { } http { geo $a { include n*.conf; } }",
	} {
		if load(t, text) == nil {
			t.Errorf("%.60q loads", text)
		}
	}
}

func TestFormsThatCannotWorkAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"root /srv/$Document_Root;":                     "$document_root variable cannot be used",
		"root /srv/${REQUEST_FILENAME}x;":               "$request_filename variable cannot be used",
		"location $typo { }":                            `unknown "typo" variable`,
		"location $host$uri { }":                        `unknown "host$uri" variable`,
		"location $host { proxy_pass http://app/; }":    "inside predicate location",
		`proxy_set_header Content-Length: $arg_length;`: "invalid header name",
	} {
		if problems := load(t, fmt.Sprintf(frames[conf.Server], line)); !strings.Contains(problems.Error(), want) {
			t.Errorf("%s gives %q, want %q", line, problems.Error(), want)
		}
	}
}
