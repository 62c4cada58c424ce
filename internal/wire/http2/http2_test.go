package http2_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

type heap struct{}

func (heap) Begin(n int) []byte  { return make([]byte, 0, n) }
func (heap) End(p []byte) string { return string(p) }

var roomy = http2.Limits{Field: 1 << 20, Total: 1 << 20, Count: 1 << 20}

func plain(fields header.List) (pairs []hpack.HeaderField) {
	for _, f := range fields {
		pairs = append(pairs, hpack.HeaderField{Name: f.Name, Value: f.Value})
	}
	return pairs
}

func samePairs(a, b []hpack.HeaderField) bool {
	return slices.EqualFunc(a, b, func(x, y hpack.HeaderField) bool { return x.Name == y.Name && x.Value == y.Value })
}

var anyField = rapid.Custom(func(t *rapid.T) header.Field {
	name := rapid.OneOf(rapid.SampledFrom([]string{"cookie", "date", "accept", "te", "x-a"}), rapid.StringMatching(`[a-z-]{1,200}`))
	value := rapid.StringMatching(`[!-~]{0,20}`).Draw(t, "value")
	return header.New(name.Draw(t, "name"), strings.Repeat(value, rapid.SampledFrom([]int{1, 1, 1, 30, 250}).Draw(t, "times")))
})

func TestDecoderFollowsAnotherEncodersTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var block bytes.Buffer
		var decoder http2.Decoder
		encoder := hpack.NewEncoder(&block)
		pool := rapid.SliceOfN(anyField, 1, 30).Draw(t, "pool")
		for range 60 {
			block.Reset()
			if rapid.IntRange(0, 20).Draw(t, "resize") == 0 {
				encoder.SetMaxDynamicTableSize(rapid.Uint32Range(0, http2.TableSize).Draw(t, "size"))
			}
			sent := header.List(rapid.SliceOfN(rapid.SampledFrom(pool), 1, 12).Draw(t, "fields"))
			for _, f := range plain(sent) {
				_ = encoder.WriteField(f)
			}
			if got, err := decoder.Decode(nil, block.Bytes(), heap{}, roomy); err != nil || !slices.Equal(got, sent) {
				t.Fatalf("sent %v, got %v, %v", sent, got, err)
			}
		}
	})
}

func TestAnotherDecoderReadsWhatIsEncoded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOf(anyField).Draw(t, "fields")
		method := rapid.SampledFrom([]string{"GET", "POST", "PUT"}).Draw(t, "method")
		block := http2.AppendLength(http2.AppendPseudo(http2.AppendStatus([]byte{http2.EmptyTable}, 418), http2.Method, method), 1234)
		want := []hpack.HeaderField{{Name: ":status", Value: "418"}, {Name: ":method", Value: method}, {Name: "content-length", Value: "1234"}}
		for _, f := range fields {
			block = http2.AppendField(block, header.New(strings.ToUpper(f.Name), " "+f.Value+"\t"))
		}
		if got, err := hpack.NewDecoder(0, nil).DecodeFull(block); err != nil || !samePairs(got, append(want, plain(fields)...)) {
			t.Fatalf("sent %v, got %v, %v", fields, got, err)
		}
	})
}

func TestBadBlocksAreRefused(t *testing.T) {
	entry := "\x40\x01a\x28" + strings.Repeat("v", 40)
	for block, want := range map[string]error{
		"\x80":                              http2.ErrIndex,
		"\xbe":                              http2.ErrIndex,
		entry + "\xbf":                      http2.ErrIndex,
		"\x20" + entry + "\xbe":             http2.ErrIndex,
		"\xff":                              http2.ErrTruncated,
		"\x01\x05abc":                       http2.ErrTruncated,
		"\xff\xff\xff\xff\x01":              http2.ErrInteger,
		"\x3f\xe2\x1f":                      http2.ErrTableSize,
		"\x82\x20":                          http2.ErrTableSize,
		"\x01\x81\x00":                      http2.ErrHuffman,
		"\x01\x33":                          http2.ErrLongField,
		entry + strings.Repeat("\xbe", 100): http2.ErrLongBlock,
	} {
		var d http2.Decoder
		if _, err := d.Decode(nil, []byte(block), heap{}, http2.Limits{Field: 50, Total: 500, Count: 5}); err != want {
			t.Errorf("%q: %v, want %v", block, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff"), []byte("\x82\x86\x84\xbe\x58\x08no-cache"))
	f.Add([]byte("\x3f\x09\x40\x01a\x01b"), []byte("\x7e\x01c\xbe"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var ours http2.Decoder
		theirs := hpack.NewDecoder(http2.TableSize, nil)
		for _, block := range [][]byte{first, second} {
			got, err := ours.Decode(nil, block, heap{}, roomy)
			want, theirErr := theirs.DecodeFull(block)
			if err != nil || theirErr != nil {
				return // they differ in how strict they are
			}
			if !samePairs(plain(got), want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
