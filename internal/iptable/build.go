package iptable

import (
	"cmp"
	"container/heap"
	"net/netip"
	"slices"
)

// A List collects the entries of a table. Building the table uses it up.
type List struct {
	v4 []entry[ipv4]
	v6 []entry[ipv6]
}

type entry[A address[A]] struct {
	first, last A
	// rank is at first the entry's place in the list. Of entries that overlap, the highest decides.
	rank  int32
	value Value
}

// Reserve makes room for so many more entries of IPv4.
func (l *List) Reserve(count int) { l.v4 = slices.Grow(l.v4, count) }

// Len returns how many entries have been added, which is the place of the next one.
func (l *List) Len() int { return len(l.v4) + len(l.v6) }

// AddNetwork ignores the low bits of the network's address.
func (l *List) AddNetwork(network netip.Prefix, value Value) {
	ip := network.Masked().Addr()
	hostBits := ip.BitLen() - network.Bits()
	if ip.Is4() {
		first := toIPv4(ip)
		l.v4 = append(l.v4, entry[ipv4]{first, first.fill(hostBits), int32(l.Len()), value})
	} else {
		first := toIPv6(ip)
		l.v6 = append(l.v6, entry[ipv6]{first, first.fill(hostBits), int32(l.Len()), value})
	}
}

// AddRange takes two IPv4 addresses in order, and includes both.
func (l *List) AddRange(first, last netip.Addr, value Value) {
	l.v4 = append(l.v4, entry[ipv4]{toIPv4(first), toIPv4(last), int32(l.Len()), value})
}

// ByLastEntry builds a table in which the last entry that covers an address decides.
func (l *List) ByLastEntry() *Table {
	sortEntries(l.v4)
	sortEntries(l.v6)
	return l.table()
}

// ByFirstEntry builds a table in which the first entry that covers an address decides.
func (l *List) ByFirstEntry() *Table {
	reverseRanks(l.v4)
	reverseRanks(l.v6)
	return l.ByLastEntry()
}

// A Conflict is an entry that replaces the value Old of its network, or, if
// Old is None, one that deletes a network which is not there.
type Conflict struct {
	Place int
	Old   Value
}

// ByNarrowestNetwork builds a table in which the narrowest network that covers an
// address decides. An entry replaces an earlier one of the same network, or
// deletes that if its value is None. The conflicts are in the order of the list.
func (l *List) ByNarrowestNetwork() (*Table, []Conflict) {
	var conflicts []Conflict
	l.v4, conflicts = rankByWidth(l.v4, conflicts)
	l.v6, conflicts = rankByWidth(l.v6, conflicts)
	slices.SortFunc(conflicts, func(a, b Conflict) int { return cmp.Compare(a.Place, b.Place) })
	return l.table(), conflicts
}

func (l *List) table() *Table {
	t := &Table{flatten(l.v4), flatten(l.v6)}
	*l = List{}
	return t
}

func reverseRanks[A address[A]](entries []entry[A]) {
	for i := range entries {
		entries[i].rank = -entries[i].rank
	}
}

// sortEntries orders by the first address, then the wider first, then by rank.
func sortEntries[A address[A]](entries []entry[A]) {
	slices.SortFunc(entries, func(a, b entry[A]) int {
		if a.first != b.first {
			return a.first.compare(b.first)
		}
		return cmp.Or(b.last.compare(a.last), cmp.Compare(a.rank, b.rank))
	})
}

// rankByWidth sorts networks, leaves one entry for each, and ranks it above those that contain it.
func rankByWidth[A address[A]](entries []entry[A], conflicts []Conflict) ([]entry[A], []Conflict) {
	sortEntries(entries)
	kept := entries[:0]
	for _, e := range entries {
		old := None
		if n := len(kept); n > 0 && kept[n-1].first == e.first && kept[n-1].last == e.last {
			old = kept[n-1].value
			kept = kept[:n-1]
		}
		if (old == None) == (e.value == None) {
			conflicts = append(conflicts, Conflict{int(e.rank), old})
		}
		if e.value != None {
			e.rank = int32(len(kept))
			kept = append(kept, e)
		}
	}
	return kept, conflicts
}

// flatten goes through sorted entries, and notes each address at which another one decides.
func flatten[A address[A]](entries []entry[A]) runs[A] {
	f := &flattener[A]{}
	f.starts = make([]A, 0, len(entries)+1)
	f.values = make([]Value, 0, len(entries)+1)
	for _, e := range entries {
		for len(f.open) > 0 && f.open[0].last.compare(e.first) < 0 {
			f.closeHighest()
		}
		f.open.add(e)
		f.set(e.first, f.open[0].value)
	}
	for len(f.open) > 0 {
		f.closeHighest()
	}
	return f.runs
}

type flattener[A address[A]] struct {
	runs[A]
	// open has the entries that have begun. One that has ended may stay until it is the highest.
	open entryHeap[A]
}

// closeHighest moves past the end of the entry that decides.
func (f *flattener[A]) closeHighest() {
	end := f.open[0].last
	for len(f.open) > 0 && f.open[0].last.compare(end) <= 0 {
		f.open.removeHighest()
	}
	value := None
	if len(f.open) > 0 {
		value = f.open[0].value
	}
	if next, ok := end.next(); ok {
		f.set(next, value)
	}
}

// An entryHeap has the entry of the highest rank first. It changes its own
// length and calls heap.Fix, since heap.Push and heap.Pop would allocate for each entry.
type entryHeap[A address[A]] []entry[A]

func (h *entryHeap[A]) add(e entry[A]) {
	*h = append(*h, e)
	heap.Fix(h, len(*h)-1)
}

func (h *entryHeap[A]) removeHighest() {
	last := len(*h) - 1
	(*h)[0] = (*h)[last]
	*h = (*h)[:last]
	if last > 1 {
		heap.Fix(h, 0)
	}
}

func (h *entryHeap[A]) Len() int           { return len(*h) }
func (h *entryHeap[A]) Less(i, j int) bool { return (*h)[i].rank > (*h)[j].rank }
func (h *entryHeap[A]) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *entryHeap[A]) Push(any)           { panic("iptable: use add") }
func (h *entryHeap[A]) Pop() any           { panic("iptable: use removeHighest") }
