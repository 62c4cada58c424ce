package regex

import (
	"math"
	"slices"
)

// Limits on spelling out what a part of a pattern matches.
const (
	maxClassTexts = 4
	maxTexts      = 16
	maxTextLength = 64
)

// texts are alternatives, with ASCII letters in lower case. nil means that they are not known.
type texts []string

var onlyEmpty = texts{""}

// followedBy returns each text with each of next after it, or nil if that is past the limits.
func (t texts) followedBy(next texts) texts {
	if next == nil || len(t)*len(next) > max(maxTexts, len(next)) {
		return nil
	}
	joined := make(texts, 0, len(t)*len(next))
	for _, a := range t {
		for _, b := range next {
			if a != "" && len(a)+len(b) > maxTextLength {
				return nil
			}
			joined = append(joined, a+b)
		}
	}
	return joined
}

// charTexts spells out a small set.
func (s *syntax) charTexts(set charSet) texts {
	var all texts
	for _, r := range set {
		if !s.utf {
			r.last = min(r.last, math.MaxUint8)
		}
		for char := r.first; char <= r.last; char++ {
			text := s.appendChar(nil, char)
			text[0] = lower(text[0])
			if !slices.Contains(all, string(text)) {
				all = append(all, string(text))
			}
			if len(all) > maxClassTexts {
				return nil
			}
		}
	}
	return all
}

// prefixes returns texts of which one begins every match of n, and whether they are the whole match.
func (s *syntax) prefixes(n *node) (found texts, whole bool) {
	switch n.kind {
	case charNode:
		if all := s.charTexts(n.set); all != nil {
			return all, true
		}
	case anchorNode, lookaroundNode:
		return onlyEmpty, true
	case sequenceNode, captureNode, atomicNode:
		found = onlyEmpty
		for _, child := range n.children {
			next, whole := s.prefixes(child)
			longer := found.followedBy(next)
			if longer == nil {
				return found, false
			}
			if !whole {
				return longer, false
			}
			found = longer
		}
		return found, true
	}
	return onlyEmpty, false
}

// literals is what is known of the text that a part of a pattern matches.
type literals struct {
	// exact has all that the part can match.
	exact texts
	// required has lists such that a match contains one text of each.
	required []texts
}

// requirements returns lists such that a subject which matches contains one text of each.
func (s *syntax) requirements() []texts {
	if s.hasVerbs { // (*ACCEPT) makes the rest of the pattern optional
		return nil
	}
	return s.literals(s.root).allRequired()
}

func (l literals) allRequired() []texts {
	if l.exact == nil || slices.Contains(l.exact, "") {
		return l.required
	}
	return append(l.required, l.exact)
}

func (s *syntax) literals(n *node) literals {
	switch n.kind {
	case charNode:
		return literals{exact: s.charTexts(n.set)}
	case anchorNode, lookaroundNode, controlNode:
		return literals{exact: onlyEmpty}
	case sequenceNode, captureNode, atomicNode:
		return s.sequenceLiterals(n.children)
	case alternationNode:
		return s.alternationLiterals(n.children)
	case repeatNode:
		item := s.literals(n.children[0])
		if n.min > 0 {
			return literals{required: item.allRequired()}
		}
		if n.max == 1 && item.exact != nil {
			return literals{exact: slices.Concat(item.exact, onlyEmpty)}
		}
	}
	return literals{}
}

func (s *syntax) sequenceLiterals(items []*node) literals {
	run := literals{exact: onlyEmpty} // exact is for the items since the last break
	unbroken := true
	for _, n := range items {
		item := s.literals(n)
		run.required = append(run.required, item.required...)
		longer := run.exact.followedBy(item.exact)
		if longer == nil {
			run.required = run.allRequired()
			unbroken = false
			longer = item.exact
		}
		if longer == nil {
			longer = onlyEmpty
		}
		run.exact = longer
	}
	if unbroken {
		return run
	}
	return literals{required: run.allRequired()}
}

func (s *syntax) alternationLiterals(branches []*node) literals {
	var exact, required texts
	allExact, allRequire := true, true
	for _, n := range branches {
		branch := s.literals(n)
		best := rarest(branch.allRequired(), nil)
		allExact = allExact && branch.exact != nil
		allRequire = allRequire && best != nil
		exact = append(exact, branch.exact...)
		required = append(required, best...)
	}
	switch {
	case allExact:
		return literals{exact: exact}
	case allRequire:
		return literals{required: []texts{required}}
	}
	return literals{}
}

// rarest picks the list that is likely to cause the fewest needless matches: that
// with few and long texts, which few patterns share. uses counts those, and may be nil.
func rarest(lists []texts, uses map[string]int) texts {
	var best texts
	lowest := math.Inf(1)
	for _, list := range lists {
		cost := 0.0
		for _, text := range list {
			// Real subjects are not random, so a text is not much rarer for being longer than a word.
			length := float64(len(text))
			cost += float64(max(uses[text], 1)) / (length * length * length)
		}
		if cost < lowest {
			best = list
			lowest = cost
		}
	}
	return best
}
