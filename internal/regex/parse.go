package regex

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// MaxDepth limits how deeply groups nest, as PCRE does.
	MaxDepth = 250
	// MaxLength limits a pattern's size.
	MaxLength = 32 << 10

	decimalDigits = "0123456789"
	blanks        = " \t"
)

// modes are what (?i) and the like change, up to the end of the enclosing group.
type modes struct {
	caseless, multiline, dotAll, ungreedy bool
	extended, extendedClasses             bool
	duplicateNames, onlyNamedGroups       bool
}

// A parser reads PCRE2's syntax. After an error it sees the end of the pattern, so callers need not check.
type parser struct {
	syntax
	modes
	rest string
	err  error

	depth      int
	lastGroup  int // the number of the group that was opened last
	references []reference
	// inLookaround and inLookbehind tell what encloses the position.
	inLookaround, inLookbehind bool
	hasCalls                   bool
	// sharesGroups tells that a number or a name may stand for several groups.
	sharesGroups bool
	// measuresGroups tells that a lookbehind's length rests on that of a group.
	measuresGroups bool
	// lineBreaks is what \R matches beside CRLF.
	lineBreaks charSet
}

func parse(pattern string, caseless bool) (*syntax, error) {
	if len(pattern) > MaxLength {
		return nil, fmt.Errorf("regular expression is longer than %d bytes", MaxLength)
	}
	p := &parser{rest: pattern, modes: modes{caseless: caseless}, lineBreaks: verticalSpace}
	p.names = []string{""}
	p.bodies = map[int]*node{}
	p.leadingOptions()
	if p.utf && !utf8.ValidString(pattern) {
		p.fail("the pattern is not valid UTF-8")
	}
	p.root = alternation(p.branches(false))
	p.bodies[0] = p.root
	if p.rest != "" {
		p.fail("unmatched closing parenthesis")
	}
	p.resolveReferences()
	if p.hasVerbs && p.hasCalls {
		p.unsupported("a verb in a pattern with recursion", "use an atomic group")
	}
	if p.measuresGroups && (p.sharesGroups || p.hasVerbs) {
		p.unsupported("a reference in a lookbehind beside (?|, duplicate names or verbs", "write the group's pattern in its place")
	}
	return &p.syntax, p.err
}

func (p *parser) fail(message string) {
	if p.rest != "" {
		message += ` at "` + p.rest + `"`
	}
	if p.err == nil {
		p.err = errors.New(message)
	}
	p.rest = ""
}

// unsupported refuses what PCRE would accept.
func (p *parser) unsupported(what, wayOut string) {
	p.fail(what + " is not supported (" + wayOut + ")")
}

// peek returns the next character and its size, which is 0 at the end.
func (p *parser) peek() (rune, int) {
	if p.utf || p.rest == "" {
		return utf8.DecodeRuneInString(p.rest)
	}
	return rune(p.rest[0]), 1
}

func (p *parser) next() rune {
	c, size := p.peek()
	p.rest = p.rest[size:]
	return c
}

func (p *parser) sees(prefix string) bool { return strings.HasPrefix(p.rest, prefix) }

// accept consumes prefix if it comes next.
func (p *parser) accept(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// until consumes through the delimiter and returns what came before.
func (p *parser) until(delimiter string) string {
	before, after, found := strings.Cut(p.rest, delimiter)
	if !found {
		p.fail("missing " + delimiter)
		return ""
	}
	p.rest = after
	return before
}

// span consumes at most limit bytes out of allowed.
func (p *parser) span(allowed string, limit int) string {
	head := p.rest[:min(limit, len(p.rest))]
	head = head[:len(head)-len(strings.TrimLeft(head, allowed))]
	p.rest = p.rest[len(head):]
	return head
}

// quotation consumes what follows \Q.
func (p *parser) quotation() (quoted []rune) {
	for p.rest != "" && !p.accept(`\E`) {
		quoted = append(quoted, p.next())
	}
	return quoted
}

func (p *parser) skipIgnored() {
	for {
		c, _ := p.peek()
		switch {
		case p.accept(`\E`), p.accept(`\Q\E`):
		case p.accept("(?#"):
			p.until(")")
		case p.extended && c == '#':
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case p.extended && strings.ContainsRune(" \t\r\n\f\v\u0085\u200e\u200f\u2028\u2029", c):
			p.next()
		default:
			return
		}
	}
}

// leadingOptions reads (*UTF8) and the like, which only the start of a pattern may have.
func (p *parser) leadingOptions() {
	for {
		switch {
		case p.accept("(*UTF8)"), p.accept("(*UTF)"):
			p.utf = true
		case p.accept("(*UCP)"):
			p.ucp = true
		case p.accept("(*BSR_ANYCRLF)"):
			p.lineBreaks = setOf("\n\n\r\r")
		case p.accept("(*BSR_UNICODE)"):
			p.lineBreaks = verticalSpace
		case p.accept("(*LF)"), p.accept("(*NO_JIT)"), p.accept("(*NO_AUTO_POSSESS)"),
			p.accept("(*NO_START_OPT)"), p.accept("(*NO_DOTSTAR_ANCHOR)"):
			// The default, and switches for PCRE's own shortcuts.
		default:
			return
		}
	}
}

// branches reads up to a closing parenthesis or the end. In (?|...) they share their group numbers.
func (p *parser) branches(shareNumbers bool) []*node {
	var branches []*node
	before, highest := p.lastGroup, p.lastGroup
	for {
		branches = append(branches, p.sequence())
		highest = max(highest, p.lastGroup)
		if !p.accept("|") {
			p.lastGroup = highest
			return branches
		}
		if shareNumbers {
			p.lastGroup = before
		}
	}
}

func alternation(branches []*node) *node {
	if len(branches) == 1 {
		return branches[0]
	}
	return parent(alternationNode, branches...)
}

func (p *parser) sequence() *node {
	var items []*node
	repeatable := false
	for p.skipIgnored(); p.rest != "" && !p.sees(")") && !p.sees("|"); p.skipIgnored() {
		least, most, isQuantifier := p.quantifier()
		switch {
		case isQuantifier && !repeatable:
			p.fail("quantifier does not follow a repeatable item")
		case isQuantifier:
			items[len(items)-1] = p.repeat(items[len(items)-1], least, most)
			repeatable = false
		case p.accept(`\Q`):
			for _, c := range p.quotation() {
				items = append(items, p.literal(c))
			}
			repeatable = true
		default:
			item := p.atom()
			repeatable = item != nil && item.kind != anchorNode && item.kind != controlNode
			if item != nil {
				items = append(items, item)
			}
		}
	}
	return parent(sequenceNode, items...)
}

// quantifier consumes one if it comes next. Braces that hold anything else are literal text.
func (p *parser) quantifier() (least, most int, found bool) {
	switch {
	case p.accept("*"):
		return 0, unbounded, true
	case p.accept("+"):
		return 1, unbounded, true
	case p.accept("?"):
		return 0, 1, true
	case !p.sees("{"):
		return 0, 0, false
	}
	before := p.rest
	p.next()
	from := p.paddedDigits()
	to := from
	if p.accept(",") {
		to = p.paddedDigits()
	}
	if from+to == "" || !p.accept("}") {
		p.rest = before
		return 0, 0, false
	}
	least = p.repeatCount(from, 0)
	most = p.repeatCount(to, unbounded)
	if most < least {
		p.fail("numbers out of order in {} quantifier")
	}
	return least, most, true
}

func (p *parser) seesQuantifier() bool {
	ahead := *p
	_, _, found := ahead.quantifier()
	return found
}

func (p *parser) paddedDigits() string {
	p.span(blanks, MaxLength)
	digits := p.span(decimalDigits, MaxLength)
	p.span(blanks, MaxLength)
	return digits
}

func (p *parser) repeatCount(digits string, absent int) int {
	if digits == "" {
		return absent
	}
	count, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		p.fail("number too big in {} quantifier")
	}
	return int(count)
}

// repeat reads the + or ? that may follow a quantifier.
func (p *parser) repeat(item *node, least, most int) *node {
	n := &node{kind: repeatNode, children: []*node{item}, min: least, max: most}
	p.skipIgnored()
	if p.accept("+") {
		p.refuseVerbsIn(item)
		return parent(atomicNode, n)
	}
	n.lazy = p.accept("?") != p.ungreedy
	return n
}

func (p *parser) literal(c rune) *node { return oneOf(p.withCases(single(c))) }

func (p *parser) withCases(set charSet) charSet {
	if p.caseless {
		return set.withOtherCases(p.highestCased())
	}
	return set
}

func oneOf(set charSet) *node { return &node{kind: charNode, set: set} }

func anchorAt(a anchor) *node { return &node{kind: anchorNode, anchor: a} }

// atom returns nil for what only changes modes.
func (p *parser) atom() *node {
	c := p.next()
	switch {
	case c == '(':
		return p.group()
	case c == '\\':
		return p.escape()
	case c == '[':
		return p.bracket()
	case c == '.' && p.dotAll:
		return oneOf(anyChar)
	case c == '.':
		return oneOf(notNewline)
	case c == '^' && p.multiline:
		return anchorAt(lineStart)
	case c == '^':
		return anchorAt(textStart)
	case c == '$' && p.multiline:
		return anchorAt(lineEnd)
	case c == '$':
		return anchorAt(lastLineEnd)
	}
	return p.literal(c)
}
