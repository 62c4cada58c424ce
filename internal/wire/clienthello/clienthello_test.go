package clienthello

import (
	"bytes"
	"crypto/tls"
	"net"
	"slices"
	"testing"
)

// helloOf returns the first record of a crypto/tls client.
func helloOf(config *tls.Config) []byte {
	client, server := net.Pipe()
	defer func() { _ = server.Close() }()
	go func() { _ = tls.Client(client, config).Handshake() }()
	record := make([]byte, 16<<10)
	n, _ := server.Read(record)
	return record[:n]
}

// split cuts a record into records of a size.
func split(record []byte, size int) (records []byte) {
	for part := range slices.Chunk(record[recordHeader:], size) {
		records = append(append(append(records, record[:3]...), byte(len(part)>>8), byte(len(part))), part...)
	}
	return records
}

func describe(h Hello) string {
	return h.VersionName() + " " + string(h.ServerName) + " " + string(h.AppendProtocols(nil))
}

func TestAHelloIsReadHoweverItIsCut(t *testing.T) {
	for want, config := range map[string]*tls.Config{
		"TLSv1.3 example.com h2,http/1.1": {ServerName: "example.com", NextProtos: []string{"h2", "http/1.1"}},
		"TLSv1.3  ":                       {InsecureSkipVerify: true},
	} {
		record := helloOf(config)
		for _, size := range []int{1, 3, 100, len(record)} {
			data := split(record, size)
			scratch := make([]byte, len(data))
			if h, err := Parse(append(data, "more"...), scratch); err != nil || describe(h) != want {
				t.Errorf("in records of %d: %q, %v; want %q", size, describe(h), err, want)
			}
			for cut := 0; cut < len(data); cut += 7 {
				if _, err := Parse(data[:cut], scratch); err != ErrIncomplete {
					t.Fatalf("%d of %d bytes: %v", cut, len(data), err)
				}
			}
		}
	}
}

func TestOtherProtocolsAreToldAtOnce(t *testing.T) {
	for _, data := range []string{"GET /", "SSH-2.0", "\x16\x02\x00\xff\xff", "\x16\x03\x01\x00\x01\x02", "\x16\x03\x01\x00\x05\x01\x00\x00\x01\x03"} {
		if _, err := Parse([]byte(data), nil); err != ErrNotHello {
			t.Errorf("%q: %v", data, err)
		}
	}
}

func TestParsingAllocatesNothing(t *testing.T) {
	data := split(helloOf(&tls.Config{ServerName: "example.com"}), 100)
	scratch := make([]byte, len(data))
	if n := testing.AllocsPerRun(10, func() { _, _ = Parse(data, scratch) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// A verdict on some bytes must stand when more arrive, and the bytes must be left as they are for the backend.
func FuzzParse(f *testing.F) {
	record := helloOf(&tls.Config{ServerName: "example.com", NextProtos: []string{"h2"}, CurvePreferences: []tls.CurveID{tls.X25519}})
	f.Add(record, uint16(40))
	f.Add(split(record, 50), uint16(200))
	f.Add([]byte("\x80\x1c\x01\x03\x01"), uint16(5))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		original := bytes.Clone(data)
		whole, wholeErr := Parse(data, nil)
		part, partErr := Parse(data[:min(int(cut), len(data))], nil)
		if partErr != ErrIncomplete && (partErr != wholeErr || describe(part) != describe(whole)) {
			t.Errorf("%d bytes give %q, %v; all give %q, %v", cut, describe(part), partErr, describe(whole), wholeErr)
		}
		if !bytes.Equal(data, original) {
			t.Error("the input was changed")
		}
	})
}
