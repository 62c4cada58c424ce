package regex

import (
	"errors"
	"slices"
	"unicode/utf8"
)

// maxCompileSteps bounds a program's size. A repeated group is written out, so nested counts multiply.
const maxCompileSteps = 1 << 18

var errTooLarge = errors.New("regular expression is too large (use smaller counts in {})")

type compiler struct {
	*syntax
	program *program
	steps   int
	// canMemoize tells that failing from here depends only on the position. That is not so
	// where a register decides: in atomic groups, lookarounds and loops that may match nothing.
	canMemoize bool
	// open lists the opCapture of each group that encloses the position, for (*ACCEPT).
	open []instruction
}

func compile(s *syntax) (*program, error) {
	p := &program{registers: 2 * len(s.names), utf: s.utf, highestCased: s.highestCased()}
	c := &compiler{syntax: s, program: p, canMemoize: s.isPlain()}
	c.node(s.root)
	c.emit(instruction{op: opMatch})
	c.calledGroups()
	if c.isTooLarge() {
		return nil, errTooLarge
	}
	p.code = slices.Clone(p.code)
	p.findShortcuts(s)
	return p, nil
}

func (c *compiler) isTooLarge() bool { return c.steps > maxCompileSteps }

// calledGroups appends a copy of each group that is called, which may call others.
func (c *compiler) calledGroups() {
	starts := map[int32]int32{}
	for pc := int32(0); pc < c.here(); pc++ {
		if c.at(pc).op != opCall {
			continue
		}
		group := c.at(pc).group
		if starts[group] == 0 {
			starts[group] = c.here()
			c.node(c.bodies[int(group)])
			c.emit(instruction{op: opReturn})
		}
		c.at(pc).target = starts[group]
	}
}

func (c *compiler) here() int32 { return int32(len(c.program.code)) }

func (c *compiler) at(pc int32) *instruction { return &c.program.code[pc] }

func (c *compiler) emit(in instruction) int32 {
	c.steps++
	if c.canMemoize && (in.op == opSplit || in.op == opRepeat || in.op == opBranches) {
		c.program.memoRows++
		in.memo = int32(c.program.memoRows)
	}
	c.program.code = append(c.program.code, in)
	return c.here() - 1
}

// emitWithRegister gives an instruction a new register, and returns that.
func (c *compiler) emitWithRegister(in instruction) int32 {
	in.register = int32(c.program.registers)
	c.program.registers++
	c.emit(in)
	return in.register
}

// emitSplit prefers the next instruction. The caller fills in the other way.
func (c *compiler) emitSplit() int32 { return c.emit(instruction{op: opSplit, target: c.here() + 1}) }

func (c *compiler) node(n *node) {
	c.steps++
	if c.isTooLarge() {
		return
	}
	switch n.kind {
	case charNode:
		c.sequence([]*node{n})
	case sequenceNode:
		c.sequence(n.children)
	case alternationNode:
		c.alternation(n.children)
	case repeatNode:
		c.repeat(n)
	case captureNode:
		c.capture(n)
	case atomicNode:
		height := c.emitWithRegister(instruction{op: opBeginAtomic})
		c.withoutMemo(n.children[0])
		c.emit(instruction{op: opEndAtomic, register: height})
	case lookaroundNode:
		c.conditional(n, parent(sequenceNode), &node{kind: controlNode, op: opFail})
	case conditionalNode:
		c.conditional(n.children[0], n.children[1], n.children[2])
	case backNode:
		c.emit(instruction{op: opBack, min: int32(n.min)})
	case anchorNode:
		c.anchor(n)
	case backreferenceNode:
		c.emit(instruction{op: opBackreference, caseless: n.caseless, operands: &operands{groups: n.groups}})
	case callNode:
		c.emit(instruction{op: opCall, group: int32(n.groups[0])})
	case controlNode:
		if n.op == opMatch {
			for _, closing := range c.open {
				c.emit(closing)
			}
		}
		c.emit(instruction{op: n.op})
	}
}

func (c *compiler) withoutMemo(n *node) {
	outer := c.canMemoize
	c.canMemoize = false
	c.node(n)
	c.canMemoize = outer
}

func (c *compiler) anchor(n *node) {
	in := instruction{op: opAnchor, anchor: n.anchor}
	if n.anchor == wordBoundary || n.anchor == notWordBoundary {
		if c.isBytes(n.set) {
			in.bytes = new(n.set.bytes())
		} else {
			in.operands = &operands{chars: n.set}
		}
	}
	c.emit(in)
}

// isBytes tells that each character of a set is one byte of the subject.
func (s *syntax) isBytes(set charSet) bool { return !s.utf || set.isASCII() }

func (c *compiler) sequence(items []*node) {
	for len(items) > 0 {
		in, count := c.leadingText(items)
		switch n := items[0]; {
		case count > 0:
			c.emit(in)
		case n.kind != charNode:
			c.node(n)
		case c.isBytes(n.set):
			c.emit(instruction{op: opByte, bytes: new(n.set.bytes())})
		default:
			c.emit(instruction{op: opRune, operands: &operands{chars: n.set}})
		}
		items = items[max(count, 1):]
	}
}

// leadingText joins the literal characters that items begin with into one instruction.
func (c *compiler) leadingText(items []*node) (in instruction, count int) {
	var text []byte
	hasExactLetter, hasCaselessLetter := false, false
	for _, n := range items {
		if n.kind != charNode || len(n.set) == 0 {
			break
		}
		char := n.set[len(n.set)-1].last
		isLetter := char < utf8.RuneSelf && lower(byte(char)) != upper(byte(char))
		isExact := n.set[0].first == char && (c.utf || char <= 0xff) && utf8.ValidRune(char)
		isCaseless := isLetter && slices.Equal(n.set, charSet{{char - 0x20, char - 0x20}, {char, char}}) && char >= 'a'
		hasExactLetter = hasExactLetter || isExact && isLetter
		if !isExact && !isCaseless || hasExactLetter && (hasCaselessLetter || isCaseless) {
			break
		}
		hasCaselessLetter = hasCaselessLetter || isCaseless
		text = c.appendChar(text, char)
		count++
	}
	c.steps += count / 8
	if hasCaselessLetter {
		return instruction{op: opCaselessText, text: string(text)}, count
	}
	return instruction{op: opText, text: string(text)}, count
}

func (s *syntax) appendChar(text []byte, char rune) []byte {
	if s.utf {
		return utf8.AppendRune(text, char)
	}
	return append(text, byte(char))
}

func (c *compiler) alternation(branches []*node) {
	var jumps []int32
	branch := func(n *node) {
		c.node(n)
		jumps = append(jumps, c.emit(instruction{op: opJump}))
	}
	if len(branches) >= minTableBranches {
		table := newBranchTable(c.syntax, branches)
		c.steps += len(table.prefixes.states) / 2
		c.emit(instruction{op: opBranches, operands: &operands{branches: table}})
		for _, n := range branches {
			table.targets = append(table.targets, c.here())
			branch(n)
		}
	} else {
		for _, n := range branches[:len(branches)-1] {
			split := c.emitSplit()
			branch(n)
			c.at(split).other = c.here()
		}
		c.node(branches[len(branches)-1])
	}
	for _, jump := range jumps {
		c.at(jump).target = c.here()
	}
}

func (c *compiler) capture(n *node) {
	start := c.emitWithRegister(instruction{op: opSavePosition, group: int32(n.group)})
	closing := instruction{op: opCapture, group: int32(n.group), register: start}
	c.open = append(c.open, closing)
	c.node(n.children[0])
	c.open = c.open[:len(c.open)-1]
	c.emit(closing)
}

// repeat writes x{2,4} as xx(?:x(?:x)?)?, x{2,} as xx+, and x* as (?:x+)?.
func (c *compiler) repeat(n *node) {
	item := n.children[0]
	if item.kind == charNode && c.isBytes(item.set) && (!n.lazy || n.min == n.max) {
		c.emit(instruction{op: opRepeat, bytes: new(item.set.bytes()), min: int32(n.min), max: int32(n.max)})
		return
	}
	copies := n.max
	if n.max == unbounded {
		copies = max(n.min, 1)
	}
	var splits []int32
	for i := 0; i < copies && !c.isTooLarge(); i++ {
		if i >= n.min {
			splits = append(splits, c.emitSplit())
		}
		if n.max == unbounded && i == copies-1 {
			splits = append(splits, c.loop(item))
		} else {
			c.node(item)
		}
	}
	for _, pc := range splits {
		split := c.at(pc)
		split.other = c.here()
		if n.lazy {
			split.target, split.other = split.other, split.target
		}
	}
}

// loop writes item+, and returns the split that repeats it. As in PCRE, a
// turn that matches nothing counts, with its captures, and is the last.
func (c *compiler) loop(item *node) int32 {
	start := c.here()
	if least, _ := item.width(); least > 0 {
		c.node(item)
	} else {
		position := c.emitWithRegister(instruction{op: opSavePosition})
		c.withoutMemo(item)
		c.emit(instruction{op: opLeaveIfEmpty, register: position, target: c.here() + 2})
	}
	return c.emit(instruction{op: opSplit, target: start})
}

// conditional also serves for a lookaround, which is a test with nothing or a failure after it.
func (c *compiler) conditional(test, yes, no *node) {
	if test.negated {
		yes, no = no, yes
	}
	var otherwise int32
	if test.kind == isSetNode {
		otherwise = c.emit(instruction{op: opUnlessSet, operands: &operands{groups: test.groups}})
	} else {
		otherwise = c.lookaround(test)
	}
	c.node(yes)
	jump := c.emit(instruction{op: opJump})
	if test.kind == isSetNode {
		c.at(otherwise).target = c.here()
	} else {
		c.at(otherwise).other = c.here()
	}
	c.node(no)
	c.at(jump).target = c.here()
}

// lookaround returns the split whose other way is taken if n's pattern does not match.
func (c *compiler) lookaround(n *node) int32 {
	height := c.emitWithRegister(instruction{op: opBeginAtomic})
	position := c.emitWithRegister(instruction{op: opSavePosition})
	split := c.emitSplit()
	c.withoutMemo(n.children[0])
	if n.behind {
		c.emit(instruction{op: opAtPosition, register: position})
	}
	c.emit(instruction{op: opEndAtomic, register: height})
	c.emit(instruction{op: opSetPosition, register: position})
	return split
}
