package http2

import (
	"golang.org/x/net/http2/hpack"

	"warmline/internal/wire/header"
)

// Memory makes the strings of decoded fields, as an arena does.
type Memory interface {
	Begin(n int) []byte
	End(p []byte) string
}

// Limits bound what a header block may expand to.
type Limits struct {
	// Field is the longest name or value, as sent. Total is all of them together, decoded.
	Field, Total int
	// Count is the most fields that are returned. Further ones only update the table.
	Count int
}

// The ways in which a header block can be wrong. Each leaves the Decoder unusable.
var (
	ErrTruncated = &Violation{FrameSizeError, "header block with incorrect length"}
	ErrInteger   = &Violation{CompressionError, "header field with too long length value"}
	ErrIndex     = &Violation{CompressionError, "invalid hpack table index"}
	ErrTableSize = &Violation{CompressionError, "invalid table size update"}
	ErrHuffman   = &Violation{CompressionError, "invalid encoded header field"}
	ErrLongField = &Violation{EnhanceYourCalm, "too large header field"}
	ErrLongBlock = &Violation{EnhanceYourCalm, "too large header"}
)

// A Decoder reads the header blocks of one connection, all of them and in order.
type Decoder struct {
	table    dynamicTable
	expanded appender
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// The first bits of a field's representation.
const (
	indexedBit  = 0x80
	indexingBit = 0x40
	resizeBit   = 0x20
	huffmanBit  = 0x80
)

// Decode appends a block's fields to list, without judging them.
func (d *Decoder) Decode(list header.List, block []byte, memory Memory, limits Limits) (header.List, error) {
	c := cursor{Decoder: d, rest: block, memory: memory, longest: limits.Field}
	for len(c.rest) > 0 && c.rest[0]&(indexedBit|indexingBit|resizeBit) == resizeBit {
		size := c.integer(5)
		if size > TableSize {
			c.fail(ErrTableSize)
			break
		}
		d.table.reduced = TableSize - size
		d.table.shrinkTo(size)
	}
	for total := 0; len(c.rest) > 0; {
		f := c.field()
		total += len(f.Name) + len(f.Value)
		if total > limits.Total {
			c.fail(ErrLongBlock)
		}
		if len(list) < limits.Count {
			list = append(list, f)
		}
	}
	return list, c.err
}

// A cursor is the state of one Decode. After a failure it yields only zeros.
type cursor struct {
	*Decoder
	rest    []byte
	memory  Memory
	longest int
	err     error
}

func (c *cursor) fail(v *Violation) {
	c.rest = nil
	if c.err == nil {
		c.err = v
	}
}

func (c *cursor) field() (f header.Field) {
	switch first := c.rest[0]; {
	case first&indexedBit != 0:
		return c.lookUp(c.integer(7), true)
	case first&indexingBit != 0:
		f = c.literal(c.integer(6))
		c.table.add(f)
	case first&resizeBit != 0:
		c.fail(ErrTableSize) // it may only begin a block
	default:
		f = c.literal(c.integer(4))
	}
	return f
}

func (c *cursor) literal(nameIndex int) (f header.Field) {
	if nameIndex == 0 {
		f = header.New(c.text(), "")
	} else {
		f = c.lookUp(nameIndex, false)
	}
	f.Value = c.text()
	return f
}

func (c *cursor) lookUp(index int, withValue bool) header.Field {
	if index > 0 && index < len(staticTable) {
		return staticTable[index]
	}
	if index > 0 {
		if e, ok := c.table.at(index - len(staticTable)); ok {
			if !withValue {
				e.value = 0
			}
			both := c.copy(c.table.text[e.start:][:e.name+e.value])
			return header.Field{Name: both[:e.name], Value: both[e.name:], ID: e.id}
		}
	}
	c.fail(ErrIndex)
	return header.Field{}
}

func (c *cursor) copy(p []byte) string { return c.memory.End(append(c.memory.Begin(len(p)), p...)) }

func (c *cursor) integer(prefixBits uint) int {
	const mostBytes = 4
	limit := 1<<prefixBits - 1
	n := 0
	for i, b := range c.rest {
		last := b&0x80 == 0
		if i == 0 {
			n = int(b) & limit
			last = n < limit
		} else {
			n += int(b&0x7f) << (7 * (i - 1))
		}
		if last {
			c.rest = c.rest[i+1:]
			return n
		}
		if i+1 == mostBytes {
			c.fail(ErrInteger)
			return 0
		}
	}
	c.fail(ErrTruncated)
	return 0
}

func (c *cursor) text() string {
	coded := len(c.rest) > 0 && c.rest[0]&huffmanBit != 0
	n := c.integer(7)
	switch {
	case n > c.longest:
		c.fail(ErrLongField)
	case n > len(c.rest):
		c.fail(ErrTruncated)
	}
	if c.err != nil {
		return ""
	}
	raw := c.rest[:n]
	c.rest = c.rest[n:]
	if !coded {
		return c.copy(raw)
	}
	c.expanded = c.memory.Begin(n * 8 / 5) // the shortest code has five bits
	_, err := hpack.HuffmanDecode(&c.expanded, raw)
	if err != nil && raw[n-1] == 0xff {
		// Some encoders pad with a whole byte, which nginx accepts.
		_, err = hpack.HuffmanDecode(&c.expanded, raw[:n-1])
	}
	if err != nil {
		c.fail(ErrHuffman)
	}
	text := c.memory.End(c.expanded)
	c.expanded = nil
	return text
}
