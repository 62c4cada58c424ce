package conf

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type files map[string]string

func (f files) ReadFile(name string) ([]byte, error) {
	if text, ok := f[name]; ok {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (f files) Glob(mask string) ([]string, error) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool {
		matches, _ := path.Match(mask, name)
		return !matches
	}), nil
}

func show(nodes []*Node) string {
	var text strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&text, "%s%q", n.Name, n.Args)
		if n.IsBlock {
			fmt.Fprintf(&text, "{%s}", show(n.Block))
		}
	}
	return text.String()
}

func TestSyntax(t *testing.T) {
	for text, want := range map[string]string{
		`a b  c;`:                   `a["b" "c"]`,
		`a "b c" 'd"e' "";`:         `a["b c" "d\"e" ""]`,
		`a \t\"x "\\\n" \d;`:        `a["\t\"x" "\\\n" "\\d"]`,
		`a b#c; # d;`:               `a["b#c"]`,
		`a ${b}c d}e;`:              `a["${b}c" "d}e"]`,
		`a b\;c;`:                   `a["b\\;c"]`,
		`if ($a = "b"){c;}`:         `if["($a" "=" "b" ")"]{c[]}`,
		"# old Mac\ra b;\r":         `a["b"]`,
		"\xef\xbb\xbfa\r\n b;\r\n":  `a["b"]`,
		"# caf\xe9\na \xff;":        `a["\xff"]`,
		"a \"b\r\nc\";":             `a["b\nc"]`,
		`include *.inc; include x;`: `one[]two[]x[]`,
	} {
		tree, errs := Parse(files{"/m": text, "/b.inc": "two;", "/a.inc": "one;", "/x": "x;"}, "/m", "")
		if got := show(tree.Nodes); errs != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, errs, want)
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a b":                     `unexpected end of file, expecting ";" or "}" in /m:1`,
		"a {\nb;\n":               `unexpected end of file, expecting "}" in /m:3`,
		"a;\n}":                   `unexpected "}" in /m:2`,
		"a { b }":                 `unexpected "}" in /m:1`,
		";":                       `unexpected ";" in /m:1`,
		`a "b"c;`:                 `unexpected "c" in /m:1`,
		"a;\nb \"c;\n\n":          `unexpected end of file, expecting ";" or "}" in /m:2`,
		"include m;":              `include cycle: "/m" includes itself in /m:1`,
		"\ninclude none;":         `open() "/none" failed (file does not exist) in /m:2`,
		"\xff\xfea\x00":           `"/m" is saved as UTF-16`,
		strings.Repeat("a{", 1e6): `blocks and includes are nested more than 100 deep in /m:1`,
	} {
		if _, errs := Parse(files{"/m": text}, "/m", ""); len(errs) != 1 || errs[0].Error() != want || errs[0].Advice == "" {
			t.Errorf("%.20q: got %v, want %s and a hint", text, errs, want)
		}
	}
}

func TestIncludesCannotExplode(t *testing.T) {
	f := files{"/0": "a;"}
	for i := 1; i <= 60; i++ {
		f[fmt.Sprint("/", i)] = fmt.Sprintf("a { include %d; } a { include %[1]d; }", i-1)
	}
	if _, errs := Parse(f, "/45", ""); len(errs) == 0 || !strings.Contains(errs.Error(), "includes repeat more than") {
		t.Fatalf("got %v", errs)
	}
}

func TestTimesAndSizes(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, "500ms": time.Second / 2, "1h30m": 90 * time.Minute, "1h 30m 5": 5405 * time.Second,
		"2w": 14 * day, "1y1M": 395 * day, "0": 0, "": -1, "s": -1, "1.5s": -1, "30sec": -1, "1m1h": -1, "1s1s": -1, "-1": -1,
	} {
		if got, ok := ParseDuration(text); ok != (want >= 0) || ok && got != want {
			t.Errorf("ParseDuration(%q) = %v, %v", text, got, ok)
		}
	}
	for text, want := range map[string]int64{
		"0": 0, "8k": 8 << 10, "2M": 2 << 20, "10G": 10 << 30, "": -1, "k": -1, "1kb": -1, "9999999999999g": -1,
	} {
		if got, ok := ParseSize(text); ok != (want >= 0) || ok && got != want {
			t.Errorf("ParseSize(%q) = %v, %v", text, got, ok)
		}
	}
}

type sample struct {
	wait  time.Duration
	names []string
}

func applySample(text string) (*Schema, *Section[sample], map[string]*Scope) {
	schema, scopes := NewSchema(), map[string]*Scope{}
	section := Declare(schema, "sample", []Directive[sample]{
		{Name: "block", In: Main | Server, Set: Each("name", 1, 1, func(_ *sample, c *Call) error {
			scopes[c.Args[0]] = c.Enter(Server)
			return nil
		}).Block()},
		{Name: "wait_time", In: Server, Default: "1s", Set: Duration(func(s *sample) *time.Duration { return &s.wait })},
		{Name: "name", In: Server, Set: List("name", 1, 1, func(s *sample) *[]string { return &s.names },
			func(c *Call) (string, error) { return c.Args[0], nil })},
	})
	tree, _ := Parse(files{"/m": text}, "/m", "")
	schema.Apply(tree.Nodes)
	return schema, section, scopes
}

func TestInheritance(t *testing.T) {
	_, section, scopes := applySample(`block plain {} block outer { block same {} block own { name c; } name a; name b; wait_time 2s; }`)
	for name, want := range map[string]string{"plain": "{1000000000 []}", "same": "{2000000000 [a b]}", "own": "{2000000000 [c]}"} {
		if got := fmt.Sprint(*section.At(scopes[name])); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestEveryProblemIsReported(t *testing.T) {
	schema, _, _ := applySample("name a;\nblock b {\n wait_tme 1s;\n wait_time 30sec;\n wait_time 1s;\n name a\n name b;\n}")
	var got []string
	for _, e := range schema.Errors {
		got = append(got, e.Error()+"\n"+strings.Join(e.Details(), "\n"))
	}
	want := `"name" directive is not allowed here in /m:1
    1 | name a;
   hint: it stands in main, but belongs in: server
unknown directive "wait_tme" in /m:3
    3 | wait_tme 1s;
   hint: did you mean "wait_time"?
"wait_time" directive invalid value in /m:4
    4 | wait_time 30sec;
   hint: "30sec" should be a whole number and a unit, such as 30s or 500ms
"wait_time" directive is duplicate in /m:5
    5 | wait_time 1s;
   hint: keep one of them in this block
invalid number of arguments in "name" directive in /m:6
    6 | name a
   hint: is the ";" missing at the end of line 6?`
	if strings.Join(got, "\n") != want {
		t.Fatalf("got:\n%s", strings.Join(got, "\n"))
	}
}

var quote = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)

func TestAnyQuotedTextComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.SampledFrom([]byte("a \"'\\\r\n;{}#$nt\xff"))).Draw(t, "text"))
		tree, errs := Parse(files{"/m": `a "` + quote.Replace(text) + `";`}, "/m", "")
		if errs != nil || tree.Nodes[0].Args[0] != text {
			t.Fatalf("got %s, %v", show(tree.Nodes), errs)
		}
	})
}

func written(nodes []*Node) string {
	var text strings.Builder
	for _, n := range nodes {
		for _, word := range append([]string{n.Name}, n.Args...) {
			text.WriteString(`"` + quote.Replace(word) + `" `)
		}
		if n.IsBlock {
			text.WriteString("{" + written(n.Block) + "}")
		} else {
			text.WriteString(";")
		}
	}
	return text.String()
}

func FuzzParse(f *testing.F) {
	f.Add("a b; c { d 'e' ${f}; } # g\ninclude x;")
	f.Fuzz(func(t *testing.T, text string) {
		tree, errs := Parse(files{"/m": text, "/x": "y;"}, "/m", "")
		for _, e := range errs {
			e.Details()
		}
		if again, _ := Parse(files{"/m": written(tree.Nodes)}, "/m", ""); errs == nil && show(again.Nodes) != show(tree.Nodes) {
			t.Fatalf("%s became %s", show(tree.Nodes), show(again.Nodes))
		}
	})
}
