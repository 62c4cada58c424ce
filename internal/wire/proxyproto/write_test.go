package proxyproto

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"testing"
)

func between(source, destination string) *Header {
	from, _ := netip.ParseAddrPort(source)
	to, _ := netip.ParseAddrPort(destination)
	return &Header{Source: from, Destination: to}
}

func TestTextHeadersHaveOneFamily(t *testing.T) {
	for want, h := range map[string]*Header{
		"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n":          between("192.0.2.1:1", "192.0.2.2:2"),
		"PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 2\r\n": between("[2001:db8::1]:1", "192.0.2.2:2"),
		"PROXY UNKNOWN\r\n":                               between("192.0.2.1:1", ""),
	} {
		if got := string(h.AppendText(nil)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBinaryHeadersAreReadBack(t *testing.T) {
	secured := &TLS{ServerName: "example.com", Version: "TLSv1.3", HasCertificate: true, CommonName: "alice", Verify: 7}
	for _, h := range []*Header{between("192.0.2.1:1", "192.0.2.2:2"), between("[2001:db8::1]:1", "[::1]:2")} {
		data := h.AppendBinary([]byte("x"), Stream, secured)[1:]
		got, size, err := Parse(data)
		if err != nil || size != len(data) || got.Source != h.Source || got.Destination != h.Destination {
			t.Fatalf("%v, %d of %d bytes, %v", got, size, len(data), err)
		}
		name, _ := got.TLVs.Find(0x02)
		verify, inner, _ := got.TLVs.SSL()
		if commonName, _ := inner.Find(0x22); name != "example.com" || verify != 7 || commonName != "alice" {
			t.Errorf("name %q, verify %d, common name %q", name, verify, commonName)
		}
		sum := binary.BigEndian.Uint32(data[size-4:])
		clear(data[size-4:])
		if want := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)); sum != want {
			t.Errorf("checksum %x, want %x", sum, want)
		}
	}
}
