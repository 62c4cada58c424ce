package http3

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/quic-go/qpack"
	"pgregory.net/rapid"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

var limits = http2.Limits{Field: 1024, Total: 4096, Count: 128}

func unhex(s string) []byte {
	p, _ := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	return p
}

func decode(d *Decoder, p []byte) (header.List, error) {
	section, err := d.Open(p)
	if err != nil || d.Blocks(section) {
		return nil, err
	}
	return d.Decode(nil, section, heap{}, limits)
}

func decodeWithOther(t interface{ Fatal(...any) }, section []byte) (fields header.List) {
	next := qpack.NewDecoder().Decode(section)
	for {
		f, err := next()
		if err == io.EOF {
			return fields
		}
		if err != nil {
			t.Fatal(err)
		}
		fields = append(fields, header.New(f.Name, f.Value))
	}
}

func TestStaticTableAgreesWithAnotherImplementation(t *testing.T) {
	section := BeginSection(nil)
	for i := range uint64(99) {
		section = http2.AppendInteger(section, staticIndexedLine, 6, i)
	}
	if theirs := decodeWithOther(t, section); !slices.Equal(theirs, staticTable) {
		t.Errorf("got %v, want %v", staticTable, theirs)
	}
}

func TestSectionsAgreeWithAnotherImplementation(t *testing.T) {
	names := rapid.OneOf(rapid.StringMatching(`[a-z-]{1,20}`), rapid.SampledFrom([]string{"cookie", "date", "content-type", "server", "vary"}))
	rapid.Check(t, func(t *rapid.T) {
		var fields header.List
		var theirs bytes.Buffer
		ours, encoder := BeginSection(nil), qpack.NewEncoder(&theirs)
		for range rapid.IntRange(1, 8).Draw(t, "count") {
			f := header.New(names.Draw(t, "name"), rapid.StringMatching(`[!-~]{0,200}`).Draw(t, "value"))
			fields = append(fields, f)
			ours = AppendField(ours, f)
			_ = encoder.WriteField(qpack.HeaderField{Name: f.Name, Value: f.Value})
		}
		if got := decodeWithOther(t, ours); !slices.Equal(got, fields) {
			t.Fatalf("they read %v", got)
		}
		if got, err := decode(new(Decoder), theirs.Bytes()); err != nil || !slices.Equal(got, fields) {
			t.Fatalf("we read %v, %v", got, err)
		}
	})
}

// The bytes are those of RFC 9204, appendix B.
func TestDynamicTable(t *testing.T) {
	d := new(Decoder)
	update := func(instructions string) {
		for _, b := range unhex(instructions) {
			if err := d.Update([]byte{b}, limits.Field); err != nil {
				t.Fatal(err)
			}
		}
	}
	want := func(section string, values ...string) {
		t.Helper()
		fields, err := decode(d, unhex(section))
		if err != nil || !slices.EqualFunc(fields, values, func(f header.Field, want string) bool { return f.Name+"="+f.Value == want }) {
			t.Fatalf("got %v, %v", fields, err)
		}
	}
	first, _ := d.Open(unhex("0381 10 11"))
	if !d.Blocks(first) {
		t.Fatal("a section does not wait for its entries")
	}
	update("3fbd01 c00f7777772e6578616d706c652e636f6d c10c2f73616d706c652f70617468")
	want("0381 10 11", ":authority=www.example.com", ":path=/sample/path")
	feedback := d.AppendDecoded(nil, 4, first)
	update("4a637573746f6d2d6b65790c637573746f6d2d76616c7565")
	feedback = d.AppendAbandoned(d.AppendInserted(feedback), 8)
	if !bytes.Equal(feedback, unhex("84 01 48")) {
		t.Errorf("the decoder stream has %x", feedback)
	}
	update("02")
	want("0500 80 c1 81", ":authority=www.example.com", ":path=/", "custom-key=custom-value")
	update("810d637573746f6d2d76616c756532")
	want("0600 80", "custom-key=custom-value2")
	if _, err := decode(d, unhex("0381 10")); err == nil {
		t.Error("an evicted entry was found")
	}
}

func TestInsertCountWrapsAround(t *testing.T) {
	d := new(Decoder)
	_ = d.Update(unhex("3fe11f"), limits.Field)
	for i := range 1000 {
		value := string(rune('a' + i%26))
		_ = d.Update([]byte("\xc5\x01"+value), limits.Field)
		section := append(http2.AppendInteger(nil, 0, 8, uint64((i+1)%256+1)), 0, 0x80)
		if fields, err := decode(d, section); err != nil || fields.Get(header.Cookie) != value {
			t.Fatalf("entry %d: %v, %v", i, fields, err)
		}
	}
}

// readRequest gives a reader its bytes in pieces of a size.
func readRequest(p []byte, size int) (parts [Body + 1]string, mayEnd bool, err error) {
	var r RequestReader
	for len(p) > 0 {
		part, n, err := r.Read(p[:min(len(p), size)])
		if err != nil {
			return parts, false, err
		}
		if part != Framing {
			parts[part] += string(p[:n])
		}
		p = p[n:]
	}
	return parts, r.MayEnd(), nil
}

func TestRequestFramesMayBeCutAnywhere(t *testing.T) {
	stream := "\x21\x01?" + "\x01\x04head" + "\x00\x40\x02bo" + "\x00\x00" + "\x40\x40\x01?" + "\x00\x02dy" + "\x01\x07trailer"
	for size := 1; size <= len(stream); size++ {
		if parts, mayEnd, err := readRequest([]byte(stream), size); parts[Head] != "head" || parts[Body] != "body" || !mayEnd || err != nil {
			t.Errorf("pieces of %d: %q, %v, %v", size, parts, mayEnd, err)
		}
	}
	if _, _, err := readRequest([]byte(stream+"\x00\x01!"), 99); err == nil {
		t.Error("a body may follow the trailer")
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01\x04head\x00\x40\x02bo\x01\x00"))
	f.Add([]byte("\x04\x04\x01\x00\x07\x10\x07\x01\x00"))
	f.Fuzz(func(t *testing.T, p []byte) {
		whole, wholeMayEnd, wholeErr := readRequest(p, len(p))
		if cut, mayEnd, err := readRequest(p, 1); cut != whole || mayEnd != wholeMayEnd || err != wholeErr {
			t.Errorf("byte by byte: %q, %v; at once: %q, %v", cut, err, whole, wholeErr)
		}
		var control ControlReader
		var err error
		for i := 0; i < len(p) && err == nil; i++ {
			err = control.Read(p[i : i+1])
		}
		if atOnce := new(ControlReader).Read(p); atOnce != err {
			t.Errorf("the control stream byte by byte: %v; at once: %v", err, atOnce)
		}
	})
}

func FuzzDecoder(f *testing.F) {
	f.Add(unhex("3fbd01 c00f7777772e6578616d706c652e636f6d c10c2f73616d706c652f70617468 01"), unhex("0381 10 11 51 01 2f 21 61 81 1f"))
	f.Fuzz(func(t *testing.T, instructions, section []byte) {
		var whole, cut Decoder
		var err error
		for i := 0; i < len(instructions) && err == nil; i++ {
			err = cut.Update(instructions[i:i+1], limits.Field)
		}
		if wholeErr := whole.Update(instructions, limits.Field); (err == nil) != (wholeErr == nil) || !slices.Equal(whole.table.entries, cut.table.entries) {
			t.Fatalf("byte by byte: %v, %v; at once: %v, %v", cut.table.entries, err, whole.table.entries, wholeErr)
		}
		fields, _ := decode(&whole, section)
		total := 0
		for _, f := range fields {
			total += len(f.Name) + len(f.Value)
		}
		if total > limits.Total || len(fields) > limits.Count || whole.table.size > TableCapacity {
			t.Errorf("%d fields of %d bytes, and a table of %d", len(fields), total, whole.table.size)
		}
	})
}
