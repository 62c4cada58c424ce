package http2

import (
	"strconv"

	"golang.org/x/net/http2/hpack"

	"warmline/internal/wire/header"
)

// Fields are encoded without the dynamic table. So a connection holds no memory
// for it, a block can be sent again on another connection, and the size of one
// client's header tells nothing about another's.

// EmptyTable begins a block to tell the peer that its table is not used.
const EmptyTable = resizeBit

// A Pseudo is a pseudo-header, as its first index in the static table.
type Pseudo int

// The pseudo-headers.
const (
	Authority Pseudo = 1
	Method    Pseudo = 2
	Path      Pseudo = 4
	Scheme    Pseudo = 6
	Status    Pseudo = 8
)

var staticIndex = func() (byID [64]uint8) {
	for i, f := range staticTable {
		if f.ID != header.Other {
			byID[f.ID] = uint8(i)
		}
	}
	return byID
}()

// AppendPseudo appends a pseudo-header.
func AppendPseudo(dst []byte, name Pseudo, value string) []byte {
	for i := name; staticTable[i].Name == staticTable[name].Name; i++ {
		if staticTable[i].Value == value {
			return append(dst, indexedBit|byte(i))
		}
	}
	return AppendText(append(dst, byte(name)), value)
}

// AppendStatus appends :status.
func AppendStatus(dst []byte, status int) []byte {
	if status == 200 {
		return append(dst, indexedBit|byte(Status))
	}
	return append(dst, byte(Status), 3, byte('0'+status/100%10), byte('0'+status/10%10), byte('0'+status%10))
}

// AppendLength appends content-length.
func AppendLength(dst []byte, length int64) []byte {
	dst = append(AppendInteger(dst, 0, 4, uint64(staticIndex[header.ContentLength])), 0)
	start := len(dst)
	dst = strconv.AppendInt(dst, length, 10)
	dst[start-1] = byte(len(dst) - start)
	return dst
}

// AppendField appends a field, with its name in lower case.
func AppendField(dst []byte, f header.Field) []byte {
	index := staticIndex[f.ID]
	dst = AppendInteger(dst, 0, 4, uint64(index))
	if index == 0 {
		dst = AppendLower(AppendInteger(dst, 0, 7, uint64(len(f.Name))), f.Name)
	}
	return AppendText(dst, TrimValue(f.Value))
}

// AppendLower appends a field's name as both HPACK and QPACK have it, in lower case.
func AppendLower(dst []byte, name string) []byte {
	dst = append(dst, name...)
	added := dst[len(dst)-len(name):]
	for i, c := range added {
		if c-'A' < 26 {
			added[i] = c | 0x20
		}
	}
	return dst
}

// AppendText appends a value with its length, in Huffman's code if that is shorter. QPACK has the same form.
func AppendText(dst []byte, s string) []byte {
	if n := hpack.HuffmanEncodeLength(s); n < uint64(len(s)) {
		return hpack.AppendHuffmanString(AppendInteger(dst, huffmanBit, 7, n), s)
	}
	return append(AppendInteger(dst, 0, 7, uint64(len(s))), s...)
}

// AppendInteger appends a number that begins in the low bits of first. QPACK has the same form.
func AppendInteger(dst []byte, first byte, prefixBits uint, n uint64) []byte {
	limit := uint64(1)<<prefixBits - 1
	if n < limit {
		return append(dst, first|byte(n))
	}
	dst = append(dst, first|byte(limit))
	for n -= limit; n >= 0x80; n >>= 7 {
		dst = append(dst, byte(n)|0x80)
	}
	return append(dst, byte(n))
}
