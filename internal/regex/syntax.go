package regex

import (
	"math"
	"slices"
)

type nodeKind uint8

const (
	charNode          nodeKind = iota // one character of set
	sequenceNode                      // all children in turn
	alternationNode                   // the first child with which the rest matches
	repeatNode                        // its child, min to max times
	captureNode                       // its child, remembered as group
	atomicNode                        // its child's first way to match, and no other
	lookaroundNode                    // whether its child matches here; consumes nothing
	backNode                          // moves min characters back, to begin a lookbehind
	anchorNode                        // a test of the position
	backreferenceNode                 // the text of the first of groups that is set
	callNode                          // the pattern of groups[0]
	conditionalNode                   // children: a test, what follows if it holds, what follows if not
	isSetNode                         // the test whether any of groups is set
	controlNode                       // \K or a verb: the one instruction op
)

type anchor uint8

const (
	textStart       anchor = iota // \A, ^
	textEnd                       // \z
	lastLineEnd                   // \Z, $
	lineStart                     // (?m)^
	lineEnd                       // (?m)$
	wordBoundary                  // \b
	notWordBoundary               // \B
)

// unbounded is the max of * and +.
const unbounded = math.MaxInt32

// A node is a part of a parsed pattern.
type node struct {
	kind     nodeKind
	children []*node

	set      charSet
	min, max int // of a backreference or a call, its width
	group    int
	groups   []int
	anchor   anchor
	op       opcode

	lazy     bool // of a repeat
	caseless bool // of a backreference
	negated  bool // of a lookaround
	behind   bool // of a lookaround
}

func parent(kind nodeKind, children ...*node) *node { return &node{kind: kind, children: children} }

// A syntax is a parsed pattern.
type syntax struct {
	root *node
	// names has an entry for each group, beginning with the whole match.
	names []string
	// bodies has the pattern of each group, for calls.
	bodies map[int]*node
	// utf makes a character a code point. ucp gives \w and the like their Unicode meaning.
	utf, ucp bool
	// hasReferences tells of backreferences, calls or tests of groups.
	hasReferences bool
	// hasVerbs tells of (*ACCEPT), (*PRUNE) or (*SKIP).
	hasVerbs bool
}

// isPlain tells that whether the rest of the pattern matches depends only on
// the position, and not on the way there. Most shortcuts rest on that.
func (s *syntax) isPlain() bool { return !s.hasReferences && !s.hasVerbs }

// highestCased is the last character that may have another case.
func (s *syntax) highestCased() rune {
	if s.utf || s.ucp {
		return anyChar[0].last
	}
	return 'z'
}

// width returns the least and the most characters that n can consume, or wider bounds.
func (n *node) width() (least, most int) {
	switch n.kind {
	case charNode:
		return 1, 1
	case backreferenceNode, callNode:
		return n.min, n.max
	case repeatNode:
		least, most = n.children[0].width()
		return min(least*n.min, unbounded), min(most*n.max, unbounded)
	case sequenceNode, captureNode, atomicNode:
		for _, child := range n.children {
			childLeast, childMost := child.width()
			least = min(least+childLeast, unbounded)
			most = min(most+childMost, unbounded)
		}
	case alternationNode, conditionalNode:
		least = unbounded
		for _, child := range n.branches() {
			childLeast, childMost := child.width()
			least = min(least, childLeast)
			most = max(most, childMost)
		}
	}
	return least, most
}

// branches returns the alternatives that n consists of, which may be n alone.
func (n *node) branches() []*node {
	switch n.kind {
	case alternationNode:
		return n.children
	case conditionalNode:
		return n.children[1:]
	}
	return []*node{n}
}

// contains tells whether test holds for n or for any part of it.
func (n *node) contains(test func(*node) bool) bool {
	return test(n) || slices.ContainsFunc(n.children, func(child *node) bool { return child.contains(test) })
}

// isAnchored tells that n can match only at the start of the subject.
func (n *node) isAnchored() bool {
	switch n.kind {
	case anchorNode:
		return n.anchor == textStart
	case sequenceNode, captureNode, atomicNode:
		return len(n.children) > 0 && n.children[0].isAnchored()
	case alternationNode:
		for _, child := range n.children {
			if !child.isAnchored() {
				return false
			}
		}
		return true
	}
	return false
}
