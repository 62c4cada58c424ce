package http3

import (
	"errors"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

var errPrefix = errors.New("invalid insert count or base")

// A Decoder reads the field sections of one connection, in any order.
type Decoder struct {
	table dynamicTable
	// partial is the beginning of an instruction.
	partial []byte
	// acknowledged is how many insertions the peer knows to have arrived.
	acknowledged int64
	expanded     appender
}

// A Section is a field section whose prefix has been read.
type Section struct {
	lines []byte
	// required is how many insertions it needs, and base what its indexes are relative to.
	required, base int64
}

func undecodable(err error) error {
	return &Violation{DecompressionFailed, err.Error() + " in a field section"}
}

// Open reads a section's prefix, which must be done as soon as it has arrived. The result refers to p.
func (d *Decoder) Open(p []byte) (s Section, err error) {
	const mostEntries = TableCapacity / entryOverhead
	const fullRange = 2 * mostEntries
	c := cursor{rest: p}
	if encoded := c.integer(8); encoded != 0 {
		// The count is sent modulo fullRange, and cannot be more than a whole table ahead.
		most := d.table.inserted + mostEntries
		s.required = most/fullRange*fullRange + encoded - 1
		if s.required > most {
			s.required -= fullRange
		}
		if encoded > fullRange || s.required <= 0 {
			c.fail(errPrefix)
		}
	}
	if c.flag(7) {
		s.base = s.required - c.integer(7) - 1
	} else {
		s.base = s.required + c.integer(7)
	}
	if s.base < 0 {
		c.fail(errPrefix)
	}
	if c.err != nil {
		return Section{}, undecodable(c.err)
	}
	s.lines = c.rest
	return s, nil
}

// Blocks tells that a section must wait for [Decoder.Update].
func (d *Decoder) Blocks(s Section) bool { return s.required > d.table.inserted }

// Decode appends the fields of a section that is not blocked to list, without judging them.
// The error is [ErrTooLarge] or a [*Violation].
func (d *Decoder) Decode(list header.List, s Section, memory http2.Memory, limits http2.Limits) (header.List, error) {
	c := cursor{rest: s.lines, longest: limits.Field}
	for total := 0; len(c.rest) > 0; {
		f := d.field(&c, s, memory)
		total += len(f.Name) + len(f.Value)
		if total > limits.Total || len(list) >= limits.Count {
			c.fail(ErrTooLarge)
		}
		if c.err == nil {
			list = append(list, f)
		}
	}
	if c.err != nil && c.err != ErrTooLarge {
		return list, undecodable(c.err)
	}
	return list, c.err
}

func (d *Decoder) field(c *cursor, s Section, memory http2.Memory) (f header.Field) {
	switch first := c.rest[0]; {
	case first&indexedLine != 0:
		return d.lookUp(c, s, 6)
	case first&nameIndexedLine != 0:
		f = d.lookUp(c, s, 4)
	case first&literalLine != 0:
		f = header.New(d.text(c, c.literal(3), memory), "")
	case first&postBaseLine != 0:
		return d.table.at(c, s.base+c.integer(4), s.required)
	default:
		f = d.table.at(c, s.base+c.integer(3), s.required)
	}
	f.Value = d.text(c, c.literal(7), memory)
	return f
}

func (d *Decoder) lookUp(c *cursor, s Section, prefixBits uint) header.Field {
	if c.flag(prefixBits) {
		return staticAt(c, c.integer(prefixBits))
	}
	return d.table.at(c, s.base-1-c.integer(prefixBits), s.required)
}

// The three methods below append to our decoder stream.

// AppendDecoded tells the peer, if it needs to know, that a stream's section has been decoded.
func (d *Decoder) AppendDecoded(dst []byte, stream int64, s Section) []byte {
	if s.required == 0 {
		return dst
	}
	d.acknowledged = max(d.acknowledged, s.required)
	return http2.AppendInteger(dst, 0x80, 7, uint64(stream))
}

// AppendAbandoned tells the peer that any further sections of a stream will not be decoded.
func (d *Decoder) AppendAbandoned(dst []byte, stream int64) []byte {
	return http2.AppendInteger(dst, 0x40, 6, uint64(stream))
}

// AppendInserted tells the peer of the insertions that it does not know to have arrived.
func (d *Decoder) AppendInserted(dst []byte) []byte {
	increment := d.table.inserted - d.acknowledged
	if increment == 0 {
		return dst
	}
	d.acknowledged = d.table.inserted
	return http2.AppendInteger(dst, 0, 6, uint64(increment))
}
