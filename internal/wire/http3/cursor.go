package http3

import (
	"errors"

	"golang.org/x/net/http2/hpack"

	"warmline/internal/wire/http2"
)

var (
	errShort   = errors.New("truncated field")
	errInteger = errors.New("too large integer")
	errHuffman = errors.New("invalid encoded field")
	errIndex   = errors.New("invalid table index")
	// ErrTooLarge means that a field, or a section, is over its limit. The connection can go on.
	ErrTooLarge = errors.New("too large header")
)

// A cursor reads QPACK's integers and strings. After a failure it yields only zeros.
type cursor struct {
	rest []byte
	// longest is the limit for a string, as sent.
	longest int
	err     error
}

func (c *cursor) fail(err error) {
	c.rest = nil
	if c.err == nil {
		c.err = err
	}
}

// flag returns the bit before a prefix of the next byte.
func (c *cursor) flag(prefixBits uint) bool { return len(c.rest) > 0 && c.rest[0]&(1<<prefixBits) != 0 }

func (c *cursor) integer(prefixBits uint) (n int64) {
	const mostBytes = 9
	limit := int64(1)<<prefixBits - 1
	for i, b := range c.rest {
		last := b&0x80 == 0
		if i == 0 {
			n = int64(b) & limit
			last = n < limit
		} else {
			n += int64(b&0x7f) << (7 * (i - 1))
		}
		if last {
			c.rest = c.rest[i+1:]
			return n
		}
		if i+1 == mostBytes {
			c.fail(errInteger)
		}
		if c.err != nil {
			return 0
		}
	}
	c.fail(errShort)
	return 0
}

// A literal is a string as it was sent.
type literal struct {
	raw   []byte
	coded bool
}

func (c *cursor) literal(prefixBits uint) (l literal) {
	l.coded = c.flag(prefixBits)
	switch n := c.integer(prefixBits); {
	case n > int64(c.longest):
		c.fail(ErrTooLarge)
	case n > int64(len(c.rest)):
		c.fail(errShort)
	default:
		l.raw = c.rest[:n]
		c.rest = c.rest[n:]
	}
	return l
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// text returns a literal as a string in memory.
func (d *Decoder) text(c *cursor, l literal, memory http2.Memory) string {
	if !l.coded {
		return memory.End(append(memory.Begin(len(l.raw)), l.raw...))
	}
	d.expanded = memory.Begin(len(l.raw) * 8 / 5) // the shortest code has five bits
	_, err := hpack.HuffmanDecode(&d.expanded, l.raw)
	if last := len(l.raw) - 1; err != nil && l.raw[last] == 0xff {
		// Some encoders pad with a whole byte, which nginx accepts.
		_, err = hpack.HuffmanDecode(&d.expanded, l.raw[:last])
	}
	if err != nil {
		c.fail(errHuffman)
	}
	text := memory.End(d.expanded)
	d.expanded = nil
	return text
}

// heap is the memory of the dynamic table's strings, which requests may still use after their eviction.
type heap struct{}

func (heap) Begin(n int) []byte  { return make([]byte, 0, n) }
func (heap) End(p []byte) string { return string(p) }
