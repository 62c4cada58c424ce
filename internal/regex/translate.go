package regex

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxDepth limits how deeply groups nest, as PCRE does.
	MaxDepth = 250
	// MaxLength limits a pattern's size.
	MaxLength = 32 << 10

	dollar = `(?=\n?\z)`
)

type translation struct {
	pattern    string
	names      []string
	backtracks bool
	// required is text that every match contains; with anchored, the subject begins with it.
	required string
	anchored bool
}

type modes struct{ caseless, multiline, dotAll, extended, ungreedy bool }

type translator struct {
	translation
	modes
	rest         string
	depth        int
	highestGroup int // that a backreference names
}

// A piece is an atom or an assertion in the engines' syntax.
type piece struct {
	text       string
	repeatable bool
	literal    []byte // the one byte that it matches, if that is so
}

func translate(pattern string, caseless bool) (translation, error) {
	t := &translator{rest: pattern, modes: modes{caseless: caseless}}
	t.names = []string{""}
	if len(pattern) > MaxLength {
		return t.translation, fmt.Errorf("regular expression is longer than %d bytes", MaxLength)
	}
	var err error
	switch t.pattern, err = t.alternatives(); {
	case err != nil:
	case t.rest != "":
		err = t.errorf("unmatched closing parenthesis")
	case t.highestGroup >= len(t.names):
		err = t.errorf("reference to non-existent subpattern")
	}
	return t.translation, err
}

func (t *translator) errorf(format string, args ...any) error {
	if t.rest == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf(format+` at "%s"`, append(args, t.rest)...)
}

func (t *translator) next() byte {
	c := t.rest[0]
	t.rest = t.rest[1:]
	return c
}

func (t *translator) accept(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

// until consumes through the delimiter and returns what came before, or "" if there is none.
func (t *translator) until(delimiter string) string {
	before, after, found := strings.Cut(t.rest, delimiter)
	if !found {
		return ""
	}
	t.rest = after
	return before
}

// span consumes at most limit bytes out of allowed.
func (t *translator) span(allowed string, limit int) string {
	head := t.rest[:min(limit, len(t.rest))]
	head = head[:len(head)-len(strings.TrimLeft(head, allowed))]
	t.rest = t.rest[len(head):]
	return head
}

// quotation consumes what follows \Q.
func (t *translator) quotation() (quoted string) {
	quoted, t.rest, _ = strings.Cut(t.rest, `\E`)
	return quoted
}

func (t *translator) skipIgnored() {
	for {
		switch {
		case t.accept(`\E`):
		case t.accept("(?#"):
			_, t.rest, _ = strings.Cut(t.rest, ")")
		case t.extended && t.accept("#"):
			_, t.rest, _ = strings.Cut(t.rest, "\n")
		case !t.extended || t.span(" \t\r\n\f\v", len(t.rest)) == "":
			return
		}
	}
}

// alternatives translates up to a closing parenthesis or the end.
func (t *translator) alternatives() (string, error) {
	var pieces []piece
	branches := false
	for t.skipIgnored(); t.rest != "" && t.rest[0] != ')'; t.skipIgnored() {
		var err error
		switch {
		case t.accept("|"):
			pieces, branches = append(pieces, piece{text: "|"}), true
		case t.accept(`\Q`):
			for _, b := range []byte(t.quotation()) {
				pieces = append(pieces, t.oneOf(single(b)))
			}
		case quantifier.MatchString(t.rest):
			err = t.repeat(pieces)
		default:
			var p piece
			p, err = t.atom()
			pieces = append(pieces, p)
		}
		if err != nil {
			return "", err
		}
	}
	if t.depth == 0 && !branches {
		t.findRequired(pieces)
	}
	var text strings.Builder
	for _, p := range pieces {
		text.WriteString(p.text)
	}
	return text.String(), nil
}

// findRequired picks literal text by which most subjects are refused without an engine.
func (t *translator) findRequired(pieces []piece) {
	var run []byte
	for i, p := range pieces {
		if run = append(run, p.literal...); p.literal == nil {
			if t.anchored {
				return
			}
			run = nil
		}
		if len(run) > len(t.required) {
			t.required, t.anchored = string(run), pieces[0].text == `\A` && i == len(run)
		}
	}
}

var quantifier = regexp.MustCompile(`^(?:[*+?]|\{(\d+)(?:,(\d*))?\})`)

func (t *translator) repeat(pieces []piece) error {
	if len(pieces) == 0 || !pieces[len(pieces)-1].repeatable {
		return t.errorf("quantifier does not follow a repeatable item")
	}
	found := quantifier.FindStringSubmatch(t.rest)
	t.rest = t.rest[len(found[0]):]
	count := found[0]
	if count[0] == '{' {
		least, errLeast := strconv.ParseUint(found[1], 10, 16)
		most, errMost := strconv.ParseUint(found[2], 10, 16)
		switch {
		case errLeast != nil || found[2] != "" && (errMost != nil || most < least):
			return t.errorf("numbers out of order or too big in {} quantifier")
		case found[2] != "":
			count = fmt.Sprintf("{%d,%d}", least, most)
		default:
			count = fmt.Sprintf("{%d%s", least, count[1+len(found[1]):])
		}
	}
	last := &pieces[len(pieces)-1]
	*last = piece{text: last.text + count}
	if t.accept("+") {
		last.text, t.backtracks = "(?>"+last.text+")", true
	} else if t.accept("?") != t.ungreedy {
		last.text += "?"
	}
	return nil
}

func (t *translator) oneOf(set byteSet) piece {
	if t.caseless {
		set = set.bothCases()
	}
	p := piece{text: set.String(), repeatable: true}
	if b, ok := set.only(); ok {
		p.literal = []byte{b}
	}
	return p
}

func (t *translator) atom() (piece, error) {
	switch c := t.next(); {
	case c == '(':
		return t.group()
	case c == '\\':
		return t.escape()
	case c == '[':
		set, err := t.class()
		return t.oneOf(set), err
	case c == '.' && t.dotAll:
		return t.oneOf(byteSet{}.inverse()), nil
	case c == '.':
		return t.oneOf(single('\n').inverse()), nil
	case c == '^' && t.multiline:
		t.backtracks = true
		return piece{text: `(?:\A|(?<=\n)(?!\z))`}, nil
	case c == '^':
		return piece{text: `\A`}, nil
	case c == '$' && t.multiline:
		return piece{text: `(?m:$)`}, nil
	case c == '$':
		return piece{text: dollar}, nil
	default:
		return t.oneOf(single(c)), nil
	}
}

func (t *translator) escape() (piece, error) {
	if assertion := t.span("AzbB", 1); assertion != "" {
		return piece{text: `\` + assertion}, nil
	}
	switch {
	case t.accept("Z"):
		return piece{text: dollar}, nil
	case t.accept("G"):
		return piece{text: `\A`}, nil
	case t.accept("N"):
		return t.oneOf(single('\n').inverse()), nil
	case t.accept("R"):
		t.backtracks = true
		return piece{text: `(?>\r\n|` + escapedSets['v'].String() + ")", repeatable: true}, nil
	case t.accept("g{"), t.accept("k{"):
		return t.backreference(t.until("}"))
	case t.accept("k<"):
		return t.backreference(t.until(">"))
	case t.accept("k'"):
		return t.backreference(t.until("'"))
	case t.accept("g"):
		return t.backreference(t.span("-0123456789", 4))
	}
	before := t.rest
	if n, _ := strconv.Atoi(t.span("0123456789", 3)); n > 0 && before[0] != '0' && n < max(10, len(t.names)) {
		return t.backreference(strconv.Itoa(n))
	}
	t.rest = before
	set, err := t.escapedSet()
	return t.oneOf(set), err
}

func (t *translator) backreference(name string) (piece, error) {
	group, err := strconv.Atoi(name)
	if err != nil {
		group = slices.Index(t.names, name)
	} else if group < 0 {
		group += len(t.names)
	}
	if group <= 0 {
		return piece{}, t.errorf("reference to non-existent subpattern")
	}
	t.backtracks, t.highestGroup = true, max(t.highestGroup, group)
	flag := ""
	if t.caseless {
		flag = "i"
	}
	return piece{text: fmt.Sprintf(`(?%s:\%d)`, flag, group), repeatable: true}, nil
}
