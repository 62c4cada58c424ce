package regex

import "slices"

// minTableBranches is the size from which an alternation looks its branches up, and does not try each.
const minTableBranches = 8

// A branchTable finds the branches of an alternation by the text that they begin with.
type branchTable struct {
	prefixes *trie
	targets  []int32
}

func newBranchTable(s *syntax, branches []*node) *branchTable {
	var keys []trieKey
	for i, branch := range branches {
		prefixes, _ := s.prefixes(branch)
		for _, prefix := range prefixes {
			keys = append(keys, trieKey{prefix, int32(i)})
		}
	}
	return &branchTable{prefixes: newTrie(keys)}
}

// next returns the first branch, not before from, that may match at the start
// of text; or len(t.targets). It also returns how many bytes it read.
func (t *branchTable) next(text string, from int32) (branch int32, read int) {
	branch = int32(len(t.targets))
	for state := root; ; read++ {
		ids := t.prefixes.idsAt(state)
		if i, _ := slices.BinarySearch(ids, from); i < len(ids) {
			branch = min(branch, ids[i])
		}
		if read == len(text) {
			return branch, read
		}
		state = t.prefixes.child(state, lower(text[read]))
		if state == root {
			return branch, read
		}
	}
}
