package regex

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var escapedAnchors = map[rune]anchor{
	'A': textStart, 'G': textStart, 'z': textEnd, 'Z': lastLineEnd, 'b': wordBoundary, 'B': notWordBoundary,
}

// escape reads what follows a backslash outside a class.
func (p *parser) escape() *node {
	before := p.rest
	c := p.next()
	if a, ok := escapedAnchors[c]; ok {
		return &node{kind: anchorNode, anchor: a, set: p.posixSet("word")}
	}
	switch {
	case c == 'K' && p.inLookaround:
		p.fail(`\K is not allowed in lookarounds`)
	case c == 'K':
		return &node{kind: controlNode, op: opResetStart}
	case c == 'N' && (!p.sees("{") || p.seesQuantifier()):
		return oneOf(notNewline)
	case c == 'R':
		crlf := parent(sequenceNode, oneOf(single('\r')), oneOf(single('\n')))
		return parent(atomicNode, parent(alternationNode, crlf, oneOf(p.lineBreaks)))
	case c == 'C' && !p.utf:
		return oneOf(anyChar)
	case c == 'C':
		p.unsupported(`\C after (*UTF8)`, "use a dot")
	case c == 'X':
		p.unsupported(`\X`, `use \P{M}\p{M}*`)
	case c == 'g' || c == 'k':
		return p.escapedReference(c)
	case c >= '1' && c <= '9':
		digits := string(c) + p.span(decimalDigits, MaxLength)
		if n, _ := strconv.Atoi(digits); n < 10 || c >= '8' || n <= p.lastGroup {
			return p.refer(backreferenceNode, digits)
		}
	}
	if p.err != nil {
		return nil
	}
	p.rest = before
	if set, ok := p.escapedSet(); ok {
		return oneOf(set)
	}
	return p.literal(p.escapedChar())
}

// escapedReference reads what follows \g or \k.
func (p *parser) escapedReference(letter rune) *node {
	quoted := backreferenceNode
	if letter == 'g' {
		quoted = callNode
	}
	switch {
	case p.accept("{"):
		return p.refer(backreferenceNode, strings.Trim(p.until("}"), blanks))
	case p.accept("<"):
		return p.refer(quoted, p.until(">"))
	case p.accept("'"):
		return p.refer(quoted, p.until("'"))
	case letter == 'k':
		p.fail(`\k is not followed by a braced, angle-bracketed, or quoted name`)
	}
	return p.refer(backreferenceNode, p.span("+-", 1)+p.span(decimalDigits, MaxLength))
}

// escapedSet consumes what follows a backslash if that stands for a class, as in \d.
func (p *parser) escapedSet() (set charSet, found bool) {
	letter := p.span("dDsSwWhHvVpP", 1)
	if letter == "" {
		return nil, false
	}
	switch lower(letter[0]) {
	case 'd':
		set = p.posixSet("digit")
	case 's':
		set = p.posixSet("space")
	case 'w':
		set = p.posixSet("word")
	case 'h':
		set = horizontalSpace
	case 'v':
		set = verticalSpace
	case 'p':
		set = p.property()
	}
	return set.invertedIf(letter[0] < 'a'), true
}

// escapedChar reads what follows a backslash where that stands for one character.
func (p *parser) escapedChar() rune {
	if p.rest == "" {
		p.fail(`\ at end of pattern`)
	}
	c := p.next()
	if i := strings.IndexRune("abefnrt", c); i >= 0 {
		return rune("\a\b\x1b\f\n\r\t"[i])
	}
	switch {
	case c == 'c':
		printable := p.next()
		if !posixSets["print"].has(printable) {
			p.fail(`\c must be followed by a printable ASCII character`)
		}
		return unicode.ToUpper(printable) ^ 0x40
	case c == 'x' && p.accept("{"), c == 'N' && p.utf && p.accept("{U+"):
		return p.code(p.until("}"), 16)
	case c == 'x':
		return p.code("0"+p.span("0123456789abcdefABCDEF", 2), 16)
	case c == 'o' && p.accept("{"):
		return p.code(p.until("}"), 8)
	case c >= '0' && c <= '7':
		return p.code(string(c)+p.span("01234567", 2), 8)
	case c != 'g' && posixSets["alpha"].has(c): // in a class, PCRE reads \g as g
		p.fail(`unrecognized character follows \`)
	}
	return c
}

func (p *parser) code(digits string, base int) rune {
	code, err := strconv.ParseUint(strings.Trim(digits, blanks), base, 31)
	if err != nil || !utf8.ValidRune(rune(code)) || code > 0xff && !p.utf {
		p.fail("character code is malformed or too large")
		return 0
	}
	return rune(code)
}
