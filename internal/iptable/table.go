// Package iptable maps IP addresses to small values, from lists of networks or ranges that may overlap.
//
// Overlaps are settled when a table is built, which leaves runs of addresses
// with one value each. A lookup is a binary search among them.
package iptable

import "net/netip"

// A Value is whatever the caller numbers.
type Value uint32

// None is the value of an address that no entry covers.
const None Value = 0

// A Table may be used from any goroutine.
type Table struct {
	v4 runs[ipv4]
	v6 runs[ipv6]
}

// Find takes a valid address. One that is IPv4-mapped counts as IPv4.
func (t *Table) Find(ip netip.Addr) Value {
	if ip.Is4() || ip.Is4In6() {
		return t.v4.find(toIPv4(ip))
	}
	return t.v6.find(toIPv6(ip))
}

// runs has the addresses at which the value changes, in order, and the value from each on.
type runs[A address[A]] struct {
	starts []A
	values []Value
}

func (r *runs[A]) find(a A) Value {
	low, high := 0, len(r.starts)
	for low < high {
		if middle := (low + high) / 2; r.starts[middle].compare(a) <= 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == 0 {
		return None
	}
	return r.values[low-1]
}

// set gives a value to the addresses from start on. No earlier call had a higher start.
func (r *runs[A]) set(start A, value Value) {
	count := len(r.starts)
	if count > 0 && r.starts[count-1] == start {
		count--
		r.starts = r.starts[:count]
		r.values = r.values[:count]
	}
	if count == 0 || r.values[count-1] != value {
		r.starts = append(r.starts, start)
		r.values = append(r.values, value)
	}
}
