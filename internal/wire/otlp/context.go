package otlp

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
)

// The identifiers of traces and spans. Zero is none.
type (
	TraceID [16]byte
	SpanID  [8]byte
)

// NewTraceID returns a random identifier.
func NewTraceID() (id TraceID) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

// NewSpanID returns a random identifier.
func NewSpanID() (id SpanID) {
	binary.LittleEndian.PutUint64(id[:], rand.Uint64())
	return id
}

// A Context is the content of a traceparent field (W3C Trace Context).
type Context struct {
	Trace   TraceID
	Span    SpanID
	Sampled bool
}

// ContextLength is the length of the field in version 00.
const ContextLength = 55

// ParseContext returns the zero Context unless the field is valid. Of a later version it reads what 00 has.
func ParseContext(text string) Context {
	if len(text) < ContextLength || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return Context{}
	}
	var c Context
	var version, flags [1]byte
	if !unhex(version[:], text) || !unhex(c.Trace[:], text[3:]) || !unhex(c.Span[:], text[36:]) || !unhex(flags[:], text[53:]) {
		return Context{}
	}
	endsWell := len(text) == ContextLength || version[0] > 0 && text[ContextLength] == '-'
	if !endsWell || version[0] == 0xFF || c.Trace == (TraceID{}) || c.Span == (SpanID{}) {
		return Context{}
	}
	c.Sampled = flags[0]&1 != 0
	return c
}

// unhex fills dst from the start of text. Unlike [hex.Decode], it refuses upper case.
func unhex(dst []byte, text string) bool {
	for i := range 2 * len(dst) {
		digit := strings.IndexByte("0123456789abcdef", text[i])
		if digit < 0 {
			return false
		}
		dst[i/2] = dst[i/2]<<4 | byte(digit)
	}
	return true
}

// Append appends the field's value.
func (c *Context) Append(dst []byte) []byte {
	dst = hex.AppendEncode(append(dst, "00-"...), c.Trace[:])
	dst = hex.AppendEncode(append(dst, '-'), c.Span[:])
	if c.Sampled {
		return append(dst, "-01"...)
	}
	return append(dst, "-00"...)
}
