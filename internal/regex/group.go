package regex

import (
	"regexp"
	"slices"
	"strings"
)

var groupName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// group translates what follows "(".
func (t *translator) group() (piece, error) {
	outer := t.modes
	for _, opening := range []string{"?=", "?!", "?<=", "?<!", "?>"} {
		if t.accept(opening) {
			t.backtracks = true
			return t.groupBody("("+opening, outer)
		}
	}
	switch {
	case t.accept("?P="):
		return t.backreference(t.until(")"))
	case t.accept("?P<"), t.accept("?<"):
		return t.namedGroup(t.until(">"))
	case t.accept("?'"):
		return t.namedGroup(t.until("'"))
	case strings.HasPrefix(t.rest, "*"):
		return piece{}, t.errorf("(*VERB) is not supported")
	case !t.accept("?"):
		t.names = append(t.names, "")
		return t.groupBody("(", outer)
	}
	t.setModes(t.span("imsxU", len(t.rest)), true)
	if t.accept("-") {
		t.setModes(t.span("imsxU", len(t.rest)), false)
	}
	switch {
	case t.accept(")"):
		return piece{}, nil
	case t.accept(":"):
		return t.groupBody("(?:", outer)
	}
	return piece{}, t.errorf("recursion, conditions and other unusual groups are not supported")
}

func (t *translator) setModes(letters string, on bool) {
	flags := map[rune]*bool{'i': &t.caseless, 'm': &t.multiline, 's': &t.dotAll, 'x': &t.extended, 'U': &t.ungreedy}
	for _, letter := range letters {
		*flags[letter] = on
	}
}

// namedGroup leaves the name out of the translation, where it would change the numbering.
func (t *translator) namedGroup(name string) (piece, error) {
	if !groupName.MatchString(name) {
		return piece{}, t.errorf("subpattern name expected")
	}
	if slices.Contains(t.names, name) {
		return piece{}, t.errorf("two named subpatterns have the same name")
	}
	t.names = append(t.names, name)
	return t.groupBody("(", t.modes)
}

func (t *translator) groupBody(opening string, outer modes) (piece, error) {
	if t.depth++; t.depth > MaxDepth {
		return piece{}, t.errorf("parentheses are too deeply nested")
	}
	body, err := t.alternatives()
	if err == nil && !t.accept(")") {
		err = t.errorf("missing closing parenthesis")
	}
	t.depth--
	t.modes = outer
	return piece{text: opening + body + ")", repeatable: true}, err
}
