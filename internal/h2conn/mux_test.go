package h2conn

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

// A peer feeds a server's session from memory, and is its owner too.
type peer struct {
	Session
	conn       loop.Conn
	input      []byte
	piece      int
	output     bytes.Buffer
	seen       []string
	ownStreams []*Stream
}

func (p *peer) TryRead(b []byte) (int, error) {
	n := copy(b[:min(len(b), p.piece)], p.input)
	p.input = p.input[n:]
	return n, nil
}

func (p *peer) TryWrite(a, _ []byte) (int, error) { return p.output.Write(a) }
func (p *peer) Buffered() bool                    { return len(p.input) > 0 }
func (p *peer) Flush() error                      { return nil }
func (p *peer) CloseWrite()                       {}
func (p *peer) Close()                            {}
func (p *peer) OnGoAway(uint32, http2.Code)       {}
func (p *peer) OnTurnEnd()                        {}

func (p *peer) OnHead(h Head, block []byte) error {
	p.seen = append(p.seen, fmt.Sprintf("%d %v %q", h.ID, h.End, block))
	if h.New {
		p.ownStreams = append(p.ownStreams, new(Stream))
		p.Add(p.ownStreams[len(p.ownStreams)-1], h.ID, loop.HandlerFunc(func() {}))
	}
	return nil
}

var theLoop = sync.OnceValue(func() *loop.Loop {
	l, err := loop.New(0)
	if err != nil {
		panic(err)
	}
	go l.Run()
	return l
})

// receive returns all that a session makes of frames that arrive in pieces of a size.
func receive(frames []byte, piece int) (seen []string, err error) {
	p := &peer{input: append([]byte(http2.Preface), frames...), piece: piece}
	theLoop().Call(func() { seen, err = p.run() })
	return seen, err
}

func (p *peer) run() (seen []string, err error) {
	defer p.Release()
	p.conn.Virtualize(theLoop(), p)
	p.Start(&p.conn, p, Options{Server: true, Streams: 9, StreamWindow: 1 << 16, Window: 1 << 24, Block: 1 << 10}, new(loop.Buffer))
	for p.Buffered() && p.Err() == nil {
		p.OnEvent()
		p.flush()
	}
	for _, st := range p.ownStreams {
		body := make([]byte, st.Unread())
		n, err := st.TryRead(body)
		p.seen = append(p.seen, fmt.Sprintf("%q %v", body[:n], err == io.EOF))
		st.Close(http2.Cancel)
	}
	if p.Len() != 0 || p.Open() != 0 || len(p.waiting) != 0 {
		panic("a closed stream is still counted")
	}
	return p.seen, p.Err()
}

func frame(t http2.Type, flags http2.Flags, id uint32, payload string) []byte {
	return append(http2.Frame{Length: len(payload), Type: t, Flags: flags, Stream: id}.Append(nil), payload...)
}

var conversation = slices.Concat(
	http2.AppendSettings(nil, http2.Setting{ID: http2.SettingInitialWindow, Value: 9}),
	frame(http2.Headers, http2.Padded|http2.HasPriority, 1, "\x02\x80\x00\x00\x00\x10he\x00\x00"),
	frame(http2.Continuation, http2.EndHeaders, 1, "ad"),
	frame(http2.Ping, 0, 0, "12345678"),
	frame(http2.Data, http2.Padded, 1, "\x03bo\x00\x00\x00"),
	frame(0xee, 0, 0, "ignored"),
	frame(http2.Headers, http2.EndHeaders, 3, "x"),
	http2.AppendWords(nil, http2.Reset, 3, 8),
	http2.AppendWords(nil, http2.WindowUpdate, 1, 5),
	frame(http2.Data, http2.EndStream, 1, "dy"),
	frame(http2.GoAway, 0, 0, "\x00\x00\x00\x00\x00\x00\x00\x00why"),
)

func TestFramesMayBeSplitAnywhere(t *testing.T) {
	want := []string{`1 false "head"`, `3 false "x"`, `"body" true`, `"" false`}
	for piece := 1; piece <= len(conversation); piece++ {
		if got, err := receive(conversation, piece); err != nil || !slices.Equal(got, want) {
			t.Fatalf("in pieces of %d: %q, %v", piece, got, err)
		}
	}
}

func FuzzSession(f *testing.F) {
	f.Add(conversation, uint8(3))
	f.Fuzz(func(t *testing.T, frames []byte, piece uint8) {
		whole, wholeErr := receive(frames, len(frames)+100)
		split, splitErr := receive(frames, int(piece)+1)
		if !slices.Equal(whole, split) || (wholeErr == nil) != (splitErr == nil) {
			t.Fatalf("whole: %q, %v; split: %q, %v", whole, wholeErr, split, splitErr)
		}
	})
}

func TestPrioritiesStayATree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p priorities
		ids := rapid.Uint32Range(1, 8)
		for range 50 {
			id, parent := ids.Draw(t, "id"), ids.Draw(t, "parent")
			if id == parent {
				p.remove(id)
				continue
			}
			p.ensure(id)
			p.move(id, parent, rapid.Uint8().Draw(t, "weight"), rapid.Bool().Draw(t, "exclusive"))
			for _, n := range p.nodes {
				for steps, up := 0, p.find(n.parent); up != nil; steps, up = steps+1, p.find(up.parent) {
					if steps > len(p.nodes) {
						t.Fatalf("a cycle: %v", p.nodes)
					}
				}
			}
			if p.find(parent) != nil && p.rank(parent) >= p.rank(id) {
				t.Fatalf("%d does not come before %d: %v", parent, id, p.nodes)
			}
		}
	})
}

func TestGuardBearsABurstAndThenOneFrameInTenMilliseconds(t *testing.T) {
	var g guard
	now := time.Hour
	if !g.owe(mostDebt, now) {
		t.Fatal("the burst was refused")
	}
	for range 1000 {
		now += 10 * time.Millisecond
		if !g.owe(1, now) {
			t.Fatal("a slow trickle was refused")
		}
	}
	if g.owe(1, now) {
		t.Fatal("one more was borne")
	}
}
