package regex

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// root is a trie's first state. It is nobody's child, so it also stands for "none".
const root int32 = 0

type trieKey struct {
	text string
	id   int32
}

// A trie maps texts to ids. Its states are numbered level by level, so that the children of each lie together.
type trie struct {
	// states ends with an extra entry, as a state's children and ids end where the next one's begin.
	states []trieState
	// labels has the byte that leads to each state.
	labels []byte
	ids    []int32
}

type trieState struct{ firstChild, firstID int32 }

// newTrie reorders keys.
func newTrie(keys []trieKey) *trie {
	slices.SortFunc(keys, func(a, b trieKey) int { return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.id, b.id)) })
	t := &trie{labels: []byte{0}}
	level := [][]trieKey{slices.Compact(keys)} // for each state, the keys that pass through it
	for depth := 0; len(level) > 0; depth++ {
		var below [][]trieKey
		for _, keys := range level {
			t.addState()
			for len(keys) > 0 && len(keys[0].text) == depth {
				t.ids = append(t.ids, keys[0].id)
				keys = keys[1:]
			}
			for len(keys) > 0 {
				label, count := keys[0].text[depth], 1
				for count < len(keys) && keys[count].text[depth] == label {
					count++
				}
				t.labels = append(t.labels, label)
				below = append(below, keys[:count])
				keys = keys[count:]
			}
		}
		level = below
	}
	t.addState()
	return t
}

func (t *trie) addState() {
	t.states = append(t.states, trieState{int32(len(t.labels)), int32(len(t.ids))})
}

func (t *trie) children(state int32) (first, end int32) {
	return t.states[state].firstChild, t.states[state+1].firstChild
}

// child returns root if there is none.
func (t *trie) child(state int32, label byte) int32 {
	first, end := t.children(state)
	if i := bytes.IndexByte(t.labels[first:end], label); i >= 0 {
		return first + int32(i)
	}
	return root
}

// idsAt returns the ids of the texts that end at a state, in order.
func (t *trie) idsAt(state int32) []int32 {
	return t.ids[t.states[state].firstID:t.states[state+1].firstID]
}
