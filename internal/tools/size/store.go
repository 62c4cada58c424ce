package size

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

// A record is one request to one server, in milliseconds.
type record struct {
	start    int64
	duration uint32
	// server indexes the log's servers.
	server uint32
	worker uint32
	// vague tells that start is only known to the second.
	vague bool
}

// A store sorts records, which a log has in the order of their ends or in none.
// It keeps them in sorted, packed runs, at about six bytes each.
type store struct {
	open []record
	runs [][]byte
}

const runLength = 1 << 16

func (s *store) add(r record) {
	s.open = append(s.open, r)
	if len(s.open) == runLength {
		s.seal()
	}
}

func (s *store) seal() {
	slices.SortFunc(s.open, func(a, b record) int { return cmp.Compare(a.start, b.start) })
	size, last := 0, int64(0)
	var scratch [4 * binary.MaxVarintLen64]byte
	for _, r := range s.open {
		size += len(r.append(scratch[:0], last))
		last = r.start
	}
	run, last := make([]byte, 0, size), 0
	for _, r := range s.open {
		run = r.append(run, last)
		last = r.start
	}
	s.open = s.open[:0]
	s.runs = append(s.runs, run)
}

func (r record) append(dst []byte, last int64) []byte {
	server := uint64(r.server) << 1
	if r.vague {
		server |= 1
	}
	dst = binary.AppendUvarint(binary.AppendVarint(dst, r.start-last), uint64(r.duration))
	return binary.AppendUvarint(binary.AppendUvarint(dst, server), uint64(r.worker))
}

// A cursor is a record of a run, and what follows it.
type cursor struct {
	record
	rest []byte
}

func (c *cursor) next() bool {
	if len(c.rest) == 0 {
		return false
	}
	step, n := binary.Varint(c.rest)
	var numbers [3]uint64
	for i := range numbers {
		c.rest = c.rest[n:]
		numbers[i], n = binary.Uvarint(c.rest)
	}
	c.rest = c.rest[n:]
	c.record = record{c.start + step, uint32(numbers[0]), uint32(numbers[1] >> 1), uint32(numbers[2]), numbers[1]&1 != 0}
	return true
}

// groups yields the records of each millisecond in turn, in a slice that it reuses.
func (s *store) groups(yield func([]record) bool) {
	s.seal()
	var heads queue[*cursor]
	for _, run := range s.runs {
		if c := (&cursor{rest: run}); c.next() {
			heads.push(time.Duration(c.start), c)
		}
	}
	for group := s.open; len(heads) > 0; group = group[:0] {
		for at := heads[0].at; len(heads) > 0 && heads[0].at == at; {
			c := heads[0].item
			group = append(group, c.record)
			if c.next() {
				heads.replace(time.Duration(c.start), c)
			} else {
				heads.pop()
			}
		}
		if !yield(group) {
			return
		}
	}
}
