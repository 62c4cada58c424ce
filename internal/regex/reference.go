package regex

import (
	"slices"
	"strconv"
)

// A reference names a group, which may come later in the pattern.
type reference struct {
	from *node
	name string // empty if from.groups has the number
}

// isNumber tells whether text begins with a digit, after an optional sign.
func isNumber(text string) bool {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		text = text[1:]
	}
	return text != "" && text[0] >= '0' && text[0] <= '9'
}

// refer makes a backreference, a call or a test. target is a name, a number, or a number relative to the last group.
func (p *parser) refer(kind nodeKind, target string) *node {
	n := &node{kind: kind, caseless: p.caseless, max: unbounded}
	p.hasReferences = true
	p.hasCalls = p.hasCalls || kind == callNode
	if !isNumber(target) {
		p.references = append(p.references, reference{n, target})
		p.measure(n, slices.Index(p.names, target))
		return n
	}
	number, err := strconv.ParseInt(target, 10, 32)
	group := int(number)
	switch target[0] {
	case '+':
		group += p.lastGroup
	case '-':
		group += p.lastGroup + 1
	}
	callsWhole := kind == callNode && target[0] == '0' && number == 0
	if err != nil || !callsWhole && (number == 0 || group <= 0) {
		p.fail("reference to non-existent subpattern")
	}
	n.groups = []int{group}
	p.references = append(p.references, reference{from: n})
	p.measure(n, group)
	return n
}

// measure gives a reference in a lookbehind the width of its group, if that has ended.
func (p *parser) measure(n *node, group int) {
	if body := p.bodies[group]; body != nil && p.inLookbehind {
		p.measuresGroups = true
		n.min, n.max = body.width()
	}
}

func (p *parser) resolveReferences() {
	byName := map[string][]int{}
	for group, name := range p.names {
		if name != "" {
			byName[name] = append(byName[name], group)
		}
	}
	for _, ref := range p.references {
		if ref.name != "" {
			ref.from.groups = byName[ref.name]
		}
		if groups := ref.from.groups; len(groups) == 0 || groups[0] >= len(p.names) {
			p.fail("reference to non-existent subpattern")
		}
	}
}
