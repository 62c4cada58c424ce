package http3

import (
	"errors"
	"slices"

	"warmline/internal/wire/header"
)

const (
	// TableCapacity is the largest dynamic table that a client may ask for.
	TableCapacity = 4096
	entryOverhead = 32
)

var (
	errCapacity  = errors.New("too large table capacity")
	errLongEntry = errors.New("entry larger than the table")
)

// A dynamicTable holds the fields that the peer has inserted, oldest first.
type dynamicTable struct {
	entries        header.List
	size, capacity int64
	// inserted counts all entries there have been.
	inserted int64
}

func sizeOf(f header.Field) int64 { return int64(len(f.Name) + len(f.Value) + entryOverhead) }

func (t *dynamicTable) shrinkTo(size int64) {
	evicted := 0
	for ; t.size > size; evicted++ {
		t.size -= sizeOf(t.entries[evicted])
	}
	t.entries = slices.Delete(t.entries, 0, evicted)
}

func (t *dynamicTable) insert(c *cursor, f header.Field) {
	if sizeOf(f) > t.capacity {
		c.fail(errLongEntry)
	}
	if c.err == nil {
		t.shrinkTo(t.capacity - sizeOf(f))
		t.entries = append(t.entries, f)
		t.size += sizeOf(f)
		t.inserted++
	}
}

// at returns the entry with an absolute index, which must be below limit.
func (t *dynamicTable) at(c *cursor, index, limit int64) header.Field {
	oldest := t.inserted - int64(len(t.entries))
	if index < oldest || index >= limit {
		c.fail(errIndex)
		return header.Field{}
	}
	return t.entries[index-oldest]
}

func staticAt(c *cursor, index int64) header.Field {
	if index >= int64(len(staticTable)) {
		c.fail(errIndex)
		return header.Field{}
	}
	return staticTable[index]
}

// Update takes the next bytes of the peer's encoder stream. longest is the limit for a name or a value.
func (d *Decoder) Update(p []byte, longest int) error {
	const longestCode = 4 // bytes, for one byte of text
	d.partial = append(d.partial, p...)
	rest := d.partial
	for len(rest) > 0 {
		c := cursor{rest: rest, longest: min(longest, longestCode*TableCapacity)}
		d.follow(&c)
		if c.err == errShort {
			break
		}
		if c.err != nil {
			return &Violation{EncoderStreamError, c.err.Error() + " on the QPACK encoder stream"}
		}
		rest = c.rest
	}
	if len(rest) < len(d.partial) {
		d.partial = append([]byte(nil), rest...)
	}
	return nil
}

// follow carries out one instruction. One that is cut short has no effect, and decodes no text.
func (d *Decoder) follow(c *cursor) {
	const withNameReference, withLiteralName, setCapacity = 0x80, 0x40, 0x20
	t := &d.table
	switch first := c.rest[0]; {
	case first&withNameReference != 0:
		isStatic := c.flag(6)
		index := c.integer(6)
		value := c.literal(7)
		var f header.Field
		if isStatic {
			f = staticAt(c, index)
		} else {
			f = t.at(c, t.inserted-1-index, t.inserted)
		}
		f.Value = d.text(c, value, heap{})
		t.insert(c, f)
	case first&withLiteralName != 0:
		name := c.literal(5)
		value := c.literal(7)
		if c.err == nil {
			t.insert(c, header.New(d.text(c, name, heap{}), d.text(c, value, heap{})))
		}
	case first&setCapacity != 0:
		capacity := c.integer(5)
		if capacity > TableCapacity {
			c.fail(errCapacity)
		}
		if c.err == nil {
			t.capacity = capacity
			t.shrinkTo(capacity)
		}
	default: // a duplicate
		t.insert(c, t.at(c, t.inserted-1-c.integer(5), t.inserted))
	}
}
