package charset

import (
	"encoding/hex"
	"strconv"
	"unicode/utf8"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A table converts one way.
type table struct {
	// Either bytes has the text for each byte, or runes has the byte for each character of UTF-8.
	bytes       [256]string
	runes       map[rune]byte
	keepsLength bool
}

func newTable(keepsLength bool) *table {
	t := &table{keepsLength: keepsLength}
	for i := range t.bytes {
		t.bytes[i] = "?"
		if i < utf8.RuneSelf {
			t.bytes[i] = string(rune(i))
		}
	}
	return t
}

func (m *module) addMap(_ *settings, c *conf.Call) error {
	way := route{header.Lower(c.Args[0]), header.Lower(c.Args[1])}
	switch {
	case way.from == way.to:
		return c.Errorf(`"charset_map" between the same charsets "%s" and "%s"`, c.Args[0], c.Args[1])
	case way.from == "utf-8":
		return c.Errorf(`"charset_map" with "utf-8" charset should be given in the second column`)
	case m.tables[way] != nil:
		return c.Errorf(`duplicate "charset_map" between "%s" and "%s"`, c.Args[0], c.Args[1]).Hint("one table serves both ways")
	}
	wide := way.to == "utf-8"
	forth, back := newTable(!wide), newTable(!wide)
	if wide {
		back.runes = map[rune]byte{}
	}
	m.tables[way] = forth
	m.tables[route{way.to, way.from}] = back
	m.named[way.from] = true
	m.named[way.to] = true
	for _, n := range c.Block {
		if len(n.Args) != 1 || n.IsBlock {
			return n.Errorf("invalid parameters number").Hint("write two codes in hexadecimal, such as: C0 FE;")
		}
		from, fromErr := hex.DecodeString(n.Name)
		to, toErr := hex.DecodeString(n.Args[0])
		char, size := utf8.DecodeRune(to)
		switch {
		case fromErr != nil || len(from) != 1:
			return n.Errorf(`invalid value "%s"`, n.Name).Hint("write one byte in hexadecimal")
		case toErr != nil || len(to) == 0 || !wide && len(to) != 1 || wide && (size != len(to) || !utf8.Valid(to)):
			return n.Errorf(`invalid value "%s"`, n.Args[0]).Hint("write one character of %s in hexadecimal", c.Args[1])
		case wide:
			back.runes[char] = from[0]
		default:
			back.bytes[to[0]] = string(from)
		}
		forth.bytes[from[0]] = string(to)
	}
	return nil
}

// appendConverted returns what it leaves of p: the start of a character, unless p is the last of its text.
func (t *table) appendConverted(dst, p []byte, last bool) (converted, rest []byte) {
	if t.runes == nil {
		for _, c := range p {
			dst = append(dst, t.bytes[c]...)
		}
		return dst, nil
	}
	for len(p) > 0 && (last || utf8.FullRune(p)) {
		char, size := utf8.DecodeRune(p)
		if size == 1 {
			dst = append(dst, t.bytes[p[0]]...)
		} else if c, ok := t.runes[char]; ok {
			dst = append(dst, c)
		} else {
			dst = append(strconv.AppendInt(append(dst, "&#"...), int64(char), 10), ';')
		}
		p = p[size:]
	}
	return dst, p
}

type converter struct {
	httpd.Link
	r     *httpd.Request
	table *table
	// held is a character that a write has cut.
	held []byte
}

var converters = httpd.NewSlot[converter]()

func (w *converter) Reset() { *w = converter{held: w.held[:0]} }

func convert(r *httpd.Request, t *table) {
	if !t.keepsLength {
		r.Out.ClearLength()
	}
	w := converters.Get(r)
	w.r = r
	w.table = t
	r.AddFilter(w)
}

func (w *converter) Write(p []byte, mode httpd.Mode) error {
	const step, mostGrowth = 16 << 10, 4
	l := w.r.Loop
	var in, out loop.Buffer
	defer in.Release(l)
	defer out.Release(l)
	for {
		piece, pieceMode := p[:min(len(p), step)], httpd.More
		p = p[len(piece):]
		if len(p) == 0 {
			pieceMode = mode
		}
		if len(w.held) > 0 {
			piece = append(append(in.Begin(l, len(w.held)+len(piece)), w.held...), piece...)
		}
		converted, rest := w.table.appendConverted(out.Begin(l, mostGrowth*len(piece)+1), piece, pieceMode == httpd.Last)
		w.held = append(w.held[:0], rest...)
		if err := w.Next.Write(converted, pieceMode); err != nil || len(p) == 0 {
			return err
		}
		w.r.Task.Spend(len(converted))
	}
}
