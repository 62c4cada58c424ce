package regex

// maxTableSize bounds a finder's table, in entries. Deeper states, which a subject seldom reaches, do without it.
const maxTableSize = 1 << 18

// A finder looks for many texts in one pass, ignoring ASCII case. It is Aho and Corasick's automaton.
type finder struct {
	*trie
	// fallback has, for each state, that of its longest proper suffix.
	fallback []int32
	// ending has, for each state, the first one at which a text ends, going by fallback; or root.
	ending []int32

	// table has the next state for each of the first tabled states and each column.
	table  []int32
	tabled int32
	// column is 0 for the bytes that are in no text.
	column  [256]uint8
	columns int32
}

// newFinder takes texts in lower case, none of them empty.
func newFinder(keys []trieKey) *finder {
	f := &finder{trie: newTrie(keys), columns: 1}
	for _, label := range f.labels[1:] {
		if f.column[label] == 0 {
			f.column[label] = uint8(f.columns)
			f.column[upper(label)] = uint8(f.columns)
			f.columns++
		}
	}
	count := int32(len(f.labels))
	f.fallback = make([]int32, count)
	f.ending = make([]int32, count)
	f.tabled = min(count, maxTableSize/f.columns)
	f.table = make([]int32, f.tabled*f.columns)
	for state := range count {
		f.link(state)
	}
	return f
}

// link completes a state. It needs only those of lower levels to be complete.
func (f *finder) link(state int32) {
	fallback := f.fallback[state]
	f.ending[state] = f.ending[fallback]
	if len(f.idsAt(state)) > 0 {
		f.ending[state] = state
	}
	if state < f.tabled {
		copy(f.row(state), f.row(fallback))
	}
	first, end := f.children(state)
	for child := first; child < end; child++ {
		if state != root {
			f.fallback[child] = f.step(fallback, f.labels[child])
		}
		if state < f.tabled {
			f.row(state)[f.column[f.labels[child]]] = child
		}
	}
}

func (f *finder) row(state int32) []int32 { return f.table[state*f.columns:][:f.columns] }

func (f *finder) step(state int32, b byte) int32 {
	for ; state >= f.tabled; state = f.fallback[state] {
		if child := f.child(state, lower(b)); child != root {
			return child
		}
	}
	return f.table[state*f.columns+int32(f.column[b])]
}

// advance reads text until one of the texts ends. It returns the state there and what is unread, or root.
func (f *finder) advance(state int32, text string) (int32, string) {
	for i := range len(text) {
		if state < f.tabled { // the usual case, without a call
			state = f.table[state*f.columns+int32(f.column[text[i]])]
		} else {
			state = f.step(state, text[i])
		}
		if f.ending[state] != root {
			return state, text[i+1:]
		}
	}
	return root, ""
}

func (f *finder) findsAny(text string) bool {
	state, _ := f.advance(root, text)
	return state != root
}
