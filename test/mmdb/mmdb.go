// Package mmdb writes small MaxMind databases for tests.
package mmdb

import (
	"encoding/binary"
	"math"
	"net/netip"
	"strings"
)

// A Value is encoded data. None may have more than 28 bytes or members.
type Value string

func encode(kind byte, size int, payload string) Value {
	const largestPlainKind = 7
	control := []byte{kind<<5 | byte(size)}
	if kind > largestPlainKind {
		control = []byte{byte(size), kind - largestPlainKind}
	}
	return Value(string(control) + payload)
}

func number(kind byte, size int, n uint64) Value {
	return encode(kind, size, string(binary.BigEndian.AppendUint64(nil, n)[8-size:]))
}

func join(values []Value) string {
	var all strings.Builder
	for _, v := range values {
		all.WriteString(string(v))
	}
	return all.String()
}

// Text returns a string.
func Text(s string) Value { return encode(2, len(s), s) }

// Double returns a floating-point number.
func Double(f float64) Value { return number(3, 8, math.Float64bits(f)) }

// Uint32 returns a whole number.
func Uint32(n uint32) Value { return number(6, 4, uint64(n)) }

// True is a boolean.
var True = encode(14, 1, "")

// Array returns a list.
func Array(elements ...Value) Value { return encode(11, len(elements), join(elements)) }

// Map returns a map.
func Map(members map[string]Value) Value {
	var pairs []Value
	for key, value := range members {
		pairs = append(pairs, Text(key), value)
	}
	return encode(7, len(members), join(pairs))
}

// A node has a branch for each bit. A branch is empty, or leads to a node or to data.
type node [2]struct {
	next int
	data *int
}

// File returns a database with a record for each network. They must not overlap.
func File(built uint64, records map[string]Value) string {
	nodes, data := []node{{}}, ""
	for network, record := range records {
		prefix := netip.MustParsePrefix(network)
		address, length := prefix.Addr().As16(), prefix.Bits()
		if prefix.Addr().Is4() {
			clear(address[:12])
			length += 96
		}
		bit := func(i int) byte { return address[i/8] >> (7 - i%8) & 1 }
		at := 0
		for i := range length - 1 {
			if nodes[at][bit(i)].next == 0 {
				nodes[at][bit(i)].next = len(nodes)
				nodes = append(nodes, node{})
			}
			at = nodes[at][bit(i)].next
		}
		nodes[at][bit(length-1)].data = new(len(data))
		data += string(record)
	}
	const gap = 16
	var tree []byte
	for _, n := range nodes {
		for _, branch := range n {
			target := len(nodes)
			if branch.data != nil {
				target += gap + *branch.data
			} else if branch.next != 0 {
				target = branch.next
			}
			tree = binary.BigEndian.AppendUint32(tree, uint32(target))
		}
	}
	short := func(n uint64) Value { return number(5, 2, n) }
	return string(tree) + strings.Repeat("\x00", gap) + data + "\xab\xcd\xefMaxMind.com" + string(Map(map[string]Value{
		"node_count": Uint32(uint32(len(nodes))), "record_size": short(32), "ip_version": short(6),
		"binary_format_major_version": short(2), "binary_format_minor_version": short(0), "build_epoch": number(9, 8, built),
		"database_type": Text("Test"), "languages": Array(Text("en")), "description": Map(map[string]Value{"en": Text("Test")}),
	}))
}
