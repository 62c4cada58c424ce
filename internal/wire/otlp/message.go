package otlp

import (
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is protobuf that is written front to back.
type message struct{ buf []byte }

func (m *message) varint(field protowire.Number, value uint64) {
	m.buf = protowire.AppendVarint(protowire.AppendTag(m.buf, field, protowire.VarintType), value)
}

func (m *message) fixed64(field protowire.Number, value uint64) {
	m.buf = protowire.AppendFixed64(protowire.AppendTag(m.buf, field, protowire.Fixed64Type), value)
}

func (m *message) bytes(field protowire.Number, value []byte) {
	m.buf = protowire.AppendBytes(protowire.AppendTag(m.buf, field, protowire.BytesType), value)
}

// text mends what is not UTF-8, for which a collector would refuse the whole batch.
func (m *message) text(field protowire.Number, value string) {
	value = strings.ToValidUTF8(value[:min(len(value), MaxText)], "?")
	m.buf = protowire.AppendString(protowire.AppendTag(m.buf, field, protowire.BytesType), value)
}

// open begins a nested message, and returns where its content starts. It leaves one byte for the length.
func (m *message) open(field protowire.Number) (start int) {
	m.buf = append(protowire.AppendTag(m.buf, field, protowire.BytesType), 0)
	return len(m.buf)
}

func (m *message) close(start int) {
	length := len(m.buf) - start
	if more := protowire.SizeVarint(uint64(length)) - 1; more > 0 {
		var room [binary.MaxVarintLen64]byte
		m.buf = append(m.buf, room[:more]...)
		copy(m.buf[start+more:], m.buf[start:])
	}
	binary.PutUvarint(m.buf[start-1:], uint64(length))
}

type openAttribute struct{ whole, value int }

func (m *message) openAttribute(field protowire.Number, key string) (a openAttribute) {
	a.whole = m.open(field)
	m.text(attributeKey, key)
	a.value = m.open(attributeValue)
	return a
}

func (m *message) closeAttribute(a openAttribute) {
	m.close(a.value)
	m.close(a.whole)
}
