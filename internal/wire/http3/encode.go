package http3

import (
	"strconv"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// Fields are encoded without the dynamic table, for the same reasons as in HTTP/2.

// The first bits of a field's line.
const (
	indexedLine     = 0x80
	nameIndexedLine = 0x40
	literalLine     = 0x20
	postBaseLine    = 0x10

	staticIndexedLine     = indexedLine | 0x40
	staticNameIndexedLine = nameIndexedLine | 0x10
)

const status200 = 25

var staticIndex = func() (byID [64]uint8) {
	for i, f := range staticTable {
		if f.ID != header.Other && byID[f.ID] == 0 {
			byID[f.ID] = uint8(i)
		}
	}
	return byID
}()

// BeginSection appends the prefix of a field section that needs no dynamic table.
func BeginSection(dst []byte) []byte { return append(dst, 0, 0) }

// AppendStatus appends :status.
func AppendStatus(dst []byte, status int) []byte {
	if status == 200 {
		return append(dst, staticIndexedLine|status200)
	}
	dst = http2.AppendInteger(dst, staticNameIndexedLine, 4, status200)
	return append(dst, 3, byte('0'+status/100%10), byte('0'+status/10%10), byte('0'+status%10))
}

// AppendLength appends content-length.
func AppendLength(dst []byte, length int64) []byte {
	dst = append(http2.AppendInteger(dst, staticNameIndexedLine, 4, uint64(staticIndex[header.ContentLength])), 0)
	start := len(dst)
	dst = strconv.AppendInt(dst, length, 10)
	dst[start-1] = byte(len(dst) - start)
	return dst
}

// AppendField appends a field, with its name in lower case.
func AppendField(dst []byte, f header.Field) []byte {
	if index := staticIndex[f.ID]; index != 0 {
		dst = http2.AppendInteger(dst, staticNameIndexedLine, 4, uint64(index))
	} else {
		dst = http2.AppendLower(http2.AppendInteger(dst, literalLine, 3, uint64(len(f.Name))), f.Name)
	}
	return http2.AppendText(dst, http2.TrimValue(f.Value))
}
