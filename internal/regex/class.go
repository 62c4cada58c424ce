package regex

import "strings"

// bracket reads what follows "[".
func (p *parser) bracket() *node {
	switch {
	case p.sees("[:<:]]"), p.sees("[:>:]]"):
		p.unsupported("[[:<:]] or [[:>:]]", `use \b(?=\w) or \b(?<=\w)`)
	case isPOSIXClass(p.rest):
		p.fail("POSIX named classes are supported only within a class")
	}
	p.skipIgnoredInClass()
	negated := p.accept("^")
	return oneOf(p.classSet(p.classItems()).invertedIf(negated))
}

// A classItem is a character, or a named set such as \d, which (?i) leaves as it is.
type classItem struct {
	char  rune
	named charSet
	role  classRole
}

type classRole uint8

const (
	classChar classRole = iota
	classNamed
	classHyphen // one that is neither escaped nor quoted, and so may make a range
)

func (p *parser) skipIgnoredInClass() {
	for {
		switch {
		case p.accept(`\E`), p.accept(`\Q\E`):
		case p.extendedClasses && p.span(blanks, MaxLength) != "":
		default:
			return
		}
	}
}

// classItems reads through the closing "]", which is a character if it comes first.
func (p *parser) classItems() []classItem {
	var items []classItem
	for {
		p.skipIgnoredInClass()
		switch {
		case p.rest == "":
			p.fail("missing terminating ] for character class")
			return nil
		case len(items) > 0 && p.accept("]"):
			return items
		case p.accept(`\Q`):
			for _, c := range p.quotation() {
				items = append(items, classItem{char: c})
			}
		default:
			items = append(items, p.classItem())
		}
	}
}

func (p *parser) classItem() classItem {
	c := p.next()
	switch {
	case c == '-':
		return classItem{char: c, role: classHyphen}
	case c == '[' && isPOSIXClass(p.rest):
		if !p.accept(":") {
			p.fail("POSIX collating elements are not supported")
		}
		negated := p.accept("^")
		return classItem{named: p.posixSet(p.until(":]")).invertedIf(negated), role: classNamed}
	case c != '\\':
		return classItem{char: c}
	}
	if set, ok := p.escapedSet(); ok {
		return classItem{named: set, role: classNamed}
	}
	return classItem{char: p.escapedChar()}
}

// isPOSIXClass tells whether text, which follows a "[", begins like ":name:]", ".name.]" or "=name=]".
func isPOSIXClass(text string) bool {
	if text == "" || !strings.Contains(":.=", text[:1]) {
		return false
	}
	for i := 1; i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == `\]` || pair == `\\`:
			i++
		case pair[0] == ']' || pair[0] == '[' && pair[1] == text[0]:
			return false
		case pair[0] == text[0] && pair[1] == ']':
			return true
		}
	}
	return false
}

// classSet joins items into ranges. A hyphen after a named set, as in [\w-.],
// is a character: PCRE2 refuses it, but nginx built with the first PCRE does not.
func (p *parser) classSet(items []classItem) charSet {
	var chars, named charSet
	for i := 0; i < len(items); i++ {
		first := items[i]
		switch {
		case first.role == classNamed:
			named = union(named, first.named)
		case i+2 < len(items) && items[i+1].role == classHyphen:
			i += 2
			if items[i].role == classNamed || items[i].char < first.char {
				p.fail("range out of order in character class")
				return nil
			}
			chars = append(chars, charRange{first.char, items[i].char})
		default:
			chars = append(chars, charRange{first.char, first.char})
		}
	}
	return union(p.withCases(union(chars)), named)
}
