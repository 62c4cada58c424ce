package gzip

import (
	"bytes"
	"compress/flate"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestBatchesJoinIntoOneStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		level, batches := rapid.IntRange(1, 9).Draw(t, "level"), rapid.IntRange(1, 6).Draw(t, "batches")
		var body, stream []byte
		for i := range batches {
			word := rapid.SampledFrom([]string{"a", "some words ", "\x00\xff\x01"}).Draw(t, "word")
			p := bytes.Repeat([]byte(word), rapid.IntRange(0, 9000).Draw(t, "times"))
			stream = appendDeflated(stream, body[max(len(body)-historySize, 0):], p, level, i == batches-1)
			body = append(body, p...)
		}
		if got, err := io.ReadAll(flate.NewReader(bytes.NewReader(stream))); err != nil || !bytes.Equal(got, body) {
			t.Fatalf("got %d of %d bytes, %v", len(got), len(body), err)
		}
	})
}

func FuzzAcceptEncoding(f *testing.F) {
	for _, seed := range []string{"gzip", "br, GZIP;q=0.5", "gzip;q=1.0001", ";,gzip;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, codings string) {
		if Lists(codings, "gzip") && !strings.Contains(strings.ToLower(codings), "gzip") ||
			!Lists("gzip,"+codings, "gzip") || Lists("gzip;q=0,"+codings, "gzip") {
			t.Fatalf("%q is misread", codings)
		}
	})
}
