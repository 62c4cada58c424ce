package regex

import (
	"math"
	"unicode/utf8"
)

type opcode uint8

// An instruction that succeeds goes on with the next, unless it says otherwise.
const (
	opMatch         opcode = iota
	opFail                 // returns to the last choice
	opText                 // text
	opCaselessText         // text, which is in lower case, with ASCII letters in either case
	opByte                 // one of bytes
	opRune                 // one of operands.chars, in UTF-8
	opRepeat               // min to max of bytes, the most first
	opSplit                // goes to target, and if that fails to other
	opBranches             // goes to each branch of operands.branches that may match here, in order
	opJump                 // goes to target
	opAnchor               // tests the position
	opSavePosition         // puts the position in register
	opSetPosition          // goes back to the position in register
	opAtPosition           // requires the position in register
	opLeaveIfEmpty         // goes to target if at the position in register
	opCapture              // sets group, from the position in register to here
	opResetStart           // \K
	opBeginAtomic          // puts the height of the stack in register
	opEndAtomic            // forgets the choices above the height in register
	opBack                 // moves min characters back
	opBackreference        // the text of the first of operands.groups that is set
	opUnlessSet            // goes to target unless one of operands.groups is set
	opCall                 // runs group's pattern, which is at target
	opReturn               // ends a call
	opPrune                // when backtracking gets here, this start has failed
	opSkip                 // likewise, and the next start is here
)

type instruction struct {
	op       opcode
	anchor   anchor
	caseless bool
	// memo is the instruction's row in the table of visited positions, counted from 1; or 0.
	memo          int32
	target, other int32
	register      int32
	group         int32
	min, max      int32
	text          string
	bytes         *byteSet
	// follow has the bytes that can come after an opRepeat.
	follow   *byteSet
	operands *operands
}

// operands are those that few instructions have.
type operands struct {
	chars    charSet
	groups   []int
	branches *branchTable
}

// A program is a compiled pattern.
//
// Its registers are a start and an end for each group, then those that instructions name.
type program struct {
	code      []instruction
	registers int
	memoRows  int
	utf       bool
	// highestCased is the last character that may have another case.
	highestCased rune

	// anchored tells that a match can begin only at the start of the subject.
	anchored bool
	// first has the bytes that a match can begin with, and onlyFirst the same if that is one byte.
	first     byteSet
	onlyFirst []byte
	// leadingRun is set if the pattern begins like \w+. If it fails at the start of a run, it fails within it.
	leadingRun *byteSet
}

// nextBytes returns the bytes at which the program can succeed from pc, looking at no more than limit instructions.
// It says nothing about the end of the subject.
func (p *program) nextBytes(pc int32, limit int) byteSet {
	var set byteSet
	seen := map[int32]bool{}
	for pending := []int32{pc}; len(pending) > 0; {
		pc = pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[pc] {
			continue
		}
		if len(seen) == limit {
			return allBytes
		}
		seen[pc] = true
		switch in := &p.code[pc]; in.op {
		case opFail:
		case opText:
			set.add(in.text[0])
		case opCaselessText:
			set.add(in.text[0])
			set.add(upper(in.text[0]))
		case opByte, opRepeat:
			set.addAll(in.bytes)
			if in.op == opRepeat && in.min == 0 {
				pending = append(pending, pc+1)
			}
		case opRune:
			leading := union(in.operands.chars, charSet{{utf8.RuneSelf, math.MaxUint8}}).bytes()
			set.addAll(&leading)
		case opSplit:
			pending = append(pending, in.target, in.other)
		case opBranches:
			pending = append(pending, in.operands.branches.targets...)
		case opJump:
			pending = append(pending, in.target)
		case opLeaveIfEmpty:
			pending = append(pending, in.target, pc+1)
		case opAnchor:
			if in.anchor == textEnd || in.anchor == lastLineEnd || in.anchor == lineEnd {
				set.add('\n')
			} else {
				pending = append(pending, pc+1)
			}
		case opSavePosition, opCapture, opResetStart, opBeginAtomic:
			pending = append(pending, pc+1)
		default:
			return allBytes
		}
	}
	return set
}

// findShortcuts works out where a match need not be tried.
func (p *program) findShortcuts(s *syntax) {
	const followLimit = 16 // keeps compiling linear
	for pc := range p.code {
		if in := &p.code[pc]; in.op == opRepeat {
			in.follow = new(p.nextBytes(int32(pc+1), followLimit))
		}
	}
	p.anchored = s.root.isAnchored()
	if p.anchored {
		return
	}
	p.first = p.nextBytes(0, len(p.code))
	p.onlyFirst = p.first.members(1)
	for pc := 0; s.isPlain(); pc++ {
		in := &p.code[pc]
		if in.op == opRepeat && in.max == unbounded {
			p.leadingRun = in.bytes
		}
		if opensGroup := in.op == opSavePosition && in.group > 0; !opensGroup {
			return
		}
	}
}
