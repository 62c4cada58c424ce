package geo

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
)

// A point is an address as a number: IPv4's come first, then IPv6's. top leaves room after the last of those.
type point struct {
	high, low uint64
	top       uint8
}

func pointOf(ip netip.Addr) point {
	b := ip.As16()
	if ip.Is4() {
		return point{low: uint64(binary.BigEndian.Uint32(b[12:]))}
	}
	return point{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:]), 1}
}

func (p point) compare(q point) int {
	return cmp.Or(cmp.Compare(p.top, q.top), cmp.Compare(p.high, q.high), cmp.Compare(p.low, q.low))
}

func (p point) next() point {
	low, carry := bits.Add64(p.low, 1, 0)
	high, carry := bits.Add64(p.high, 0, carry)
	return point{high, low, p.top + uint8(carry)}
}

// A span gives a value to a run of addresses, or gives them back to the default.
type span struct {
	first, last point
	value       string
	erases      bool
}

// spansOf returns networks as spans, the most specific last.
func spansOf(networks map[netip.Prefix]string) []span {
	var byLength [129][]span
	for prefix, value := range networks {
		first, free := pointOf(prefix.Addr()), prefix.Addr().BitLen()-prefix.Bits()
		last := point{first.high | (1<<max(free-64, 0) - 1), first.low | (1<<min(free, 64) - 1), first.top}
		byLength[prefix.Bits()] = append(byLength[prefix.Bits()], span{first: first, last: last, value: value})
	}
	return slices.Concat(byLength[:]...)
}

// A table cuts all addresses into runs with one value each.
type table struct {
	starts []point
	values []string
}

// newTable lets a later span cover an earlier one. It lays the last one down
// first and steps over the runs that are taken, so each run is visited once.
func newTable(spans []span, fallback string) table {
	starts := append(make([]point, 0, 2*len(spans)+1), point{})
	for _, s := range spans {
		starts = append(starts, s.first, s.last.next())
	}
	slices.SortFunc(starts, point.compare)
	starts = slices.Clone(slices.Compact(starts))
	t := table{starts, slices.Repeat([]string{fallback}, len(starts))}
	skip := make([]int, len(starts)) // for a taken run, a later one that may be free
	free := func(i int) int {
		for skip[i] != 0 {
			skip[i] = max(skip[i], skip[skip[i]])
			i = skip[i]
		}
		return i
	}
	for _, s := range slices.Backward(spans) {
		for i := free(t.run(s.first)); starts[i].compare(s.last) <= 0; i = free(i) {
			if skip[i] = i + 1; !s.erases {
				t.values[i] = s.value
			}
		}
	}
	return t
}

func (t table) run(p point) int {
	i, exact := slices.BinarySearchFunc(t.starts, p, point.compare)
	if !exact {
		i--
	}
	return i
}

func (t table) find(ip netip.Addr) string { return t.values[t.run(pointOf(ip.Unmap()))] }
