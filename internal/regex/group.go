package regex

import (
	"slices"
	"strings"
)

// maxLookbehind is how long a lookbehind's branch may be if its length varies, as in PCRE2.
const maxLookbehind = 255

var lookarounds = []struct {
	openings        []string
	behind, negated bool
}{
	{[]string{"?=", "*pla:", "*positive_lookahead:"}, false, false},
	{[]string{"?!", "*nla:", "*negative_lookahead:"}, false, true},
	{[]string{"?<=", "*plb:", "*positive_lookbehind:"}, true, false},
	{[]string{"?<!", "*nlb:", "*negative_lookbehind:"}, true, true},
}

// group reads what follows "(". It returns nil for what only changes modes.
func (p *parser) group() *node {
	if n := p.lookaround(); n != nil {
		return n
	}
	switch {
	case p.accept("?>"), p.accept("*atomic:"):
		n := parent(atomicNode, p.groupBody())
		p.refuseVerbsIn(n)
		return n
	case p.sees("?*"), p.sees("?<*"):
		p.unsupported("a non-atomic lookaround", "use (?=...) or (?<=...)")
	case p.sees("?["):
		p.unsupported("(?[...])", "use a class, with a lookahead to exclude characters")
	case p.sees("?C"):
		p.unsupported("a callout", "remove it")
	case p.accept("?|"):
		p.sharesGroups = true
		return alternation(p.groupBranches(true))
	case p.accept("?("):
		return p.conditional()
	case p.accept("?P="):
		return p.refer(backreferenceNode, p.until(")"))
	case p.accept("?P>"), p.accept("?&"):
		return p.refer(callNode, p.until(")"))
	case p.accept("?R)"):
		return p.refer(callNode, "0")
	case p.accept("?P<"), p.accept("?<"):
		return p.capture(p.groupName(">"))
	case p.accept("?'"):
		return p.capture(p.groupName("'"))
	case p.accept("*"):
		return p.verb()
	case p.accept("?"):
		if isNumber(p.rest) {
			return p.refer(callNode, p.until(")"))
		}
		return p.modeGroup()
	case p.onlyNamedGroups:
		return p.groupBody()
	}
	return p.capture("")
}

func (p *parser) groupBody() *node { return alternation(p.groupBranches(false)) }

// groupBranches reads through the closing parenthesis.
func (p *parser) groupBranches(shareNumbers bool) []*node {
	outer := p.modes
	p.depth++
	if p.depth > MaxDepth {
		p.fail("parentheses are too deeply nested")
	}
	branches := p.branches(shareNumbers)
	if !p.accept(")") {
		p.fail("missing closing parenthesis")
	}
	p.depth--
	p.modes = outer
	return branches
}

// modeGroup reads the rest of (?i) or (?i:...).
func (p *parser) modeGroup() *node {
	outer := p.modes
	if p.accept("^") {
		p.modes = modes{ungreedy: p.ungreedy, duplicateNames: p.duplicateNames}
	}
	p.setModes(true)
	if p.accept("-") {
		p.setModes(false)
	}
	switch {
	case p.accept(")"):
	case p.accept(":"):
		body := p.groupBody()
		p.modes = outer
		return body
	case p.sees("a"), p.sees("r"):
		p.unsupported("(?a) or (?r)", "list the ASCII characters in a class")
	default:
		p.fail("unrecognized character after (? or (?-")
	}
	return nil
}

func (p *parser) setModes(on bool) {
	letters := p.span("imnsxJU", MaxLength)
	for _, letter := range letters {
		switch letter {
		case 'i':
			p.caseless = on
		case 'm':
			p.multiline = on
		case 'n':
			p.onlyNamedGroups = on
		case 's':
			p.dotAll = on
		case 'x':
			p.extended = on
			p.extendedClasses = on && strings.Contains(letters, "xx")
		case 'J':
			p.duplicateNames = on
		case 'U':
			p.ungreedy = on
		}
	}
}

func (p *parser) groupName(delimiter string) string {
	name := p.until(delimiter)
	isForeign := func(c rune) bool { return !posixSets["word"].has(c) }
	if name == "" || isNumber(name) || strings.ContainsFunc(name, isForeign) {
		p.fail("subpattern name expected (use ASCII letters, digits and underscores, and no digit first)")
	}
	return name
}

func (p *parser) capture(name string) *node {
	p.lastGroup++
	group := p.lastGroup
	if group == len(p.names) {
		p.names = append(p.names, "")
	}
	switch {
	case name == "" || name == p.names[group]:
	case p.names[group] != "":
		p.fail("different names for subpatterns of the same number are not allowed")
	case !p.duplicateNames && slices.Contains(p.names, name):
		p.fail("two named subpatterns have the same name")
	default:
		p.sharesGroups = p.sharesGroups || p.duplicateNames
		p.names[group] = name
	}
	n := &node{kind: captureNode, group: group, children: []*node{p.groupBody()}}
	if p.bodies[group] == nil {
		p.bodies[group] = n.children[0]
	}
	return n
}

// lookaround reads one if it comes next, after its "(".
func (p *parser) lookaround() *node {
	for _, form := range lookarounds {
		if !slices.ContainsFunc(form.openings, p.accept) {
			continue
		}
		wasAround, wasBehind := p.inLookaround, p.inLookbehind
		p.inLookaround = true
		p.inLookbehind = form.behind
		branches := p.groupBranches(false)
		p.inLookaround = wasAround
		p.inLookbehind = wasBehind
		if form.behind {
			for i, branch := range branches {
				branches[i] = p.startBehind(branch)
			}
		}
		n := &node{kind: lookaroundNode, children: []*node{alternation(branches)}, behind: form.behind, negated: form.negated}
		p.refuseVerbsIn(n)
		return n
	}
	return nil
}

// startBehind makes a lookbehind's branch begin by moving back, as far as it may be long, and then ever less.
func (p *parser) startBehind(branch *node) *node {
	if branch.contains(func(n *node) bool { return n.kind == conditionalNode }) {
		p.unsupported("a condition inside a lookbehind", "put the lookbehind inside the condition")
	}
	least, most := branch.width()
	if most == unbounded || least != most && most > maxLookbehind {
		p.fail("length of lookbehind assertion is not limited (it may vary up to 255, and depend only on earlier groups)")
		return branch
	}
	further := &node{kind: repeatNode, max: most - least, children: []*node{{kind: backNode, min: 1}}}
	return parent(sequenceNode, &node{kind: backNode, min: least}, further, branch)
}

// conditional reads what follows "(?(".
func (p *parser) conditional() *node {
	if p.accept("DEFINE)") {
		return &node{kind: repeatNode, children: []*node{p.groupBody()}} // no times: it is there to be called
	}
	test := p.lookaround()
	if test == nil {
		test = p.groupTest(p.until(")"))
	}
	branches := p.groupBranches(false)
	if len(branches) > 2 {
		p.fail("conditional subpattern contains more than two branches")
	}
	branches = append(branches, parent(sequenceNode))
	return parent(conditionalNode, test, branches[0], branches[1])
}

func (p *parser) groupTest(text string) *node {
	afterR, hasR := strings.CutPrefix(text, "R")
	testsRecursion := hasR && (afterR == "" || afterR[0] == '&' || isNumber(afterR))
	if testsRecursion || strings.ContainsAny(text, "=?*") {
		p.unsupported("the condition ("+text+")", "test a group or a lookaround")
	}
	return p.refer(isSetNode, strings.Trim(text, "<>'"))
}

// verb reads what follows "(*".
func (p *parser) verb() *node {
	text := p.until(")")
	name, label, _ := strings.Cut(text, ":")
	n := &node{kind: controlNode}
	switch {
	case name == "F" || name == "FAIL":
		n.op = opFail
		return n
	case (name == "" || name == "MARK") && label != "":
		return nil // nginx never asks for the label
	case name == "ACCEPT":
		n.op = opMatch
	case name == "PRUNE":
		n.op = opPrune
	case name == "SKIP" && label == "":
		n.op = opSkip
	default:
		p.unsupported("(*"+text+")", "remove it, or use an atomic group or a lookahead")
	}
	p.hasVerbs = true
	return n
}

// refuseVerbsIn is for the groups in which PCRE gives verbs other meanings.
func (p *parser) refuseVerbsIn(n *node) {
	isVerb := func(n *node) bool { return n.kind == controlNode && n.op != opFail && n.op != opResetStart }
	if p.hasVerbs && n.contains(isVerb) {
		p.unsupported("a verb inside a lookaround or an atomic group", "move it out")
	}
}
