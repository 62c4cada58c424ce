package fastcgi

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A transcript is all that a decoder has reported.
type transcript struct {
	stdout, stderr string
	ended, failed  bool
	// left is what follows the end.
	left int
}

// decode gives a decoder the stream in parts that end at the cuts.
func decode(stream []byte, cuts ...int) (got transcript) {
	var d Decoder
	at := 0
	for _, end := range append(cuts, len(stream)) {
		for event := Stdout; event != NeedMore; {
			var content []byte
			var n int
			var err error
			event, content, n, err = d.Next(stream[at:end])
			at += n
			switch {
			case err != nil:
				got.failed = true
				return got
			case event == Stdout:
				got.stdout += string(content)
			case event == Stderr:
				got.stderr += string(content) + "|"
			case event == End:
				got.ended = true
				got.left = len(stream) - at
				return got
			}
		}
	}
	return got
}

func appendRecord(dst []byte, kind byte, content string, padding int) []byte {
	dst = append(dst, version, kind, 0, requestID, byte(len(content)>>8), byte(len(content)), byte(padding), 0)
	return append(append(dst, content...), make([]byte, padding)...)
}

func TestAResponseReadsTheSameHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		want := transcript{ended: true}
		padding := rapid.IntRange(0, 9)
		for _, content := range rapid.SliceOfN(rapid.StringN(0, 12, -1), 0, 6).Draw(t, "contents") {
			kind := rapid.SampledFrom([]byte{typeStdout, typeStderr}).Draw(t, "type")
			stream = appendRecord(stream, kind, content, padding.Draw(t, "padding"))
			if kind == typeStdout {
				want.stdout += content
			} else if content != "" {
				want.stderr += content + "|"
			}
		}
		stream = appendRecord(stream, typeEnd, strings.Repeat("\x00", 8), padding.Draw(t, "padding"))
		var everyByte []int
		for cut := range stream {
			if got := decode(stream, cut); got != want {
				t.Fatalf("cut at %d: got %+v, want %+v", cut, got, want)
			}
			if got := decode(stream[:cut]); got.ended || got.failed {
				t.Fatalf("the first %d bytes gave %+v", cut, got)
			}
			everyByte = append(everyByte, cut)
		}
		if got := decode(stream, everyByte...); got != want {
			t.Fatalf("byte by byte: got %+v, want %+v", got, want)
		}
	})
}

func TestABodyIsFramedWhole(t *testing.T) {
	for _, size := range []int{0, 1, 8, 32 << 10, 64<<10 + 1} {
		body := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
		var got []byte
		for stream, length := AppendStdin(nil, body, true), -1; length != 0; {
			length = int(binary.BigEndian.Uint16(stream[4:]))
			got = append(got, stream[headerSize:][:length]...)
			stream = stream[headerSize+length+int(stream[6]):]
			if len(stream)%8 != 0 || length == 0 && len(stream) > 0 {
				t.Fatalf("%d bytes: %d are left after a record of %d", size, len(stream), length)
			}
		}
		if !bytes.Equal(got, body) {
			t.Fatalf("%d bytes became %d others", size, len(got))
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(appendRecord(appendRecord(appendRecord(nil, typeStdout, "ok", 6), typeStderr, "oops", 0), typeEnd, "12345678", 0), uint(9))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint) {
		if whole, parted := decode(stream), decode(stream, int(cut%uint(len(stream)+1))); whole != parted {
			t.Fatalf("whole: %+v; in parts: %+v", whole, parted)
		}
	})
}
