package memcached

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type transcript struct {
	reply        Reply
	value        string
	done, failed bool
}

// read takes the reply for the key "k" in parts that end at the cuts.
func read(stream string, cuts ...int) (got transcript) {
	var value Value
	at := 0
	for _, end := range append(cuts, len(stream)) {
		var err error
		if at == 0 {
			got.reply, at, err = ParseReply(stream[:end], "k")
			value = Value(got.reply.Length)
			got.done = at > 0 && !got.reply.Found
		}
		if got.reply.Found {
			var part []byte
			var n int
			part, n, got.done, err = value.Decode([]byte(stream[at:end]))
			got.value += string(part)
			at += n
		}
		if err != nil {
			return transcript{failed: true}
		} else if got.done {
			break
		}
	}
	return got
}

func TestAReplyReadsTheSameHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"x", "\r", "\n", trailer})).Draw(t, "value"), "")
		flags := rapid.Uint32().Draw(t, "flags")
		stream := fmt.Sprintf("VALUE k %d %d\r\n%s%s", flags, len(value), value, trailer)
		want := transcript{reply: Reply{true, flags, int64(len(value))}, value: value, done: true}
		var everyByte []int
		for cut := range len(stream) {
			if got := read(stream, cut); got != want {
				t.Fatalf("cut at %d: got %+v, want %+v", cut, got, want)
			}
			if got := read(stream[:cut]); got.done || got.failed || value != "" && got.value == value {
				t.Fatalf("the first %d bytes gave %+v", cut, got)
			}
			everyByte = append(everyByte, cut)
		}
		if got := read(stream, everyByte...); got != want {
			t.Fatalf("byte by byte: got %+v, want %+v", got, want)
		}
	})
}

func TestAnEscapedKeyIsOneWord(t *testing.T) {
	for b := range 256 {
		key := KeyEscapes.Append(nil, string([]byte{'a', byte(b)}))
		if escaped := len(key) == 4; escaped != (b <= ' ' || b == '%') {
			t.Errorf("byte %#x gives %q", b, key)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add("VALUE k 0 2\r\nok\r\nEND\r\n", uint(14))
	f.Add("END\r\n", uint(4))
	f.Fuzz(func(t *testing.T, stream string, cut uint) {
		whole, parted := read(stream), read(stream, int(cut%uint(len(stream)+1)))
		if whole != parted || whole.done && int64(len(whole.value)) != whole.reply.Length {
			t.Fatalf("whole: %+v; in parts: %+v", whole, parted)
		}
	})
}
