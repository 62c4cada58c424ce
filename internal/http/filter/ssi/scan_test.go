package ssi

import (
	"fmt"
	"strings"
	"testing"
)

type transcript struct{ strings.Builder }

func (t *transcript) text(s string) error { t.WriteString(s); return nil }

func (t *transcript) malformed(error) error { t.WriteString("[!]"); return nil }

func (t *transcript) command(c *command, _ string) error {
	t.WriteString("[" + c.name)
	for _, p := range c.parameters[:c.count] {
		value, _ := c.get(p.key)
		fmt.Fprintf(t, " %s=%s", p.key, value)
	}
	t.WriteString("]")
	return nil
}

func scanInPieces(page string, size int) string {
	s, out := scanner{valueLength: 16}, &transcript{}
	for ; len(page) > size; page = page[size:] {
		_ = s.feed([]byte(page[:size]), false, out)
	}
	_ = s.feed([]byte(page), true, out)
	return out.String()
}

var scanned = map[string]string{
	`a<!--#echo var="x" -->b`:                             `a[echo var=x]b`,
	"<<!--# set\n a = 'it\\'s'\tb=\"-->\"--><!--#else-->": `<[set a=it's b=-->][else]`,
	`<!-- comment --><!--`:                                `<!-- comment --><!--`,
	`a<!--#echo var=x -->b`:                               `a[!]b`,
	`a<!--#-->b`:                                          `a[!]b`,
	`a<!--#echo var="12345678901234567" -->b`:             `a[!]b`,
	`a<!--#x a="" b="" c="" d="" e="" -->b`:               `a[!]b`,
	`a<!--#echo var="x`:                                   `a<!--#echo var="x`,
	"a<!--#" + strings.Repeat(" ", 2000) + "else-->b":     `a[!]b`,
}

func TestCommandsAreFoundWhereverThePageIsCut(t *testing.T) {
	for page, want := range scanned {
		for size := 1; size <= min(len(page), 64); size++ {
			if got := scanInPieces(page, size); got != want {
				t.Fatalf("%q in pieces of %d gives %q, want %q", page, size, got, want)
			}
		}
	}
}

func FuzzScan(f *testing.F) {
	for page := range scanned {
		f.Add(page, uint8(3))
	}
	f.Fuzz(func(t *testing.T, page string, size uint8) {
		if cut, whole := scanInPieces(page, int(size)+1), scanInPieces(page, len(page)+1); cut != whole {
			t.Fatalf("in pieces %q, whole %q", cut, whole)
		}
	})
}
