package loop

import (
	"strconv"
	"unsafe"
)

// View returns p as a string without copying. The string changes if p does.
func View(p []byte) string { return unsafe.String(unsafe.SliceData(p), len(p)) }

// Bytes returns s as a slice without copying. The slice must not be written to.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

const arenaBlock = 2048

// An Arena makes strings that live until Reset, without the collector. Whatever
// must outlive that, such as a map key, needs strings.Clone.
type Arena struct {
	loop   *Loop
	free   []byte
	blocks []*block
}

// Init ties the arena to the loop that it borrows memory from.
func (a *Arena) Init(l *Loop) { a.loop = l }

// Begin returns an empty slice with room for at least n bytes, to append to
// and pass to End. Other strings may be made in between.
func (a *Arena) Begin(n int) []byte {
	if cap(a.free) < n {
		b := a.loop.takeBlock(max(n, arenaBlock))
		a.blocks = append(a.blocks, b)
		return b.bytes[:0]
	}
	room := a.free
	a.free = nil
	return room
}

// End turns the slice from Begin into a string.
func (a *Arena) End(p []byte) string {
	if rest := p[len(p):]; cap(rest) > cap(a.free) {
		a.free = rest
	}
	return View(p)
}

// Copy returns p as a string.
func (a *Arena) Copy(p []byte) string { return a.End(append(a.Begin(len(p)), p...)) }

// Join concatenates strings.
func (a *Arena) Join(parts ...string) string {
	n := 0
	for _, part := range parts {
		n += len(part)
	}
	p := a.Begin(n)
	for _, part := range parts {
		p = append(p, part...)
	}
	return a.End(p)
}

// Int formats a number.
func (a *Arena) Int(n int64) string { return a.End(strconv.AppendInt(a.Begin(20), n, 10)) }

// Lower returns s with ASCII letters in lower case.
func (a *Arena) Lower(s string) string {
	for i := range len(s) {
		if s[i]-'A' < 26 {
			p := append(a.Begin(len(s)), s...)
			for j, c := range p {
				if c-'A' < 26 {
					p[j] = c | 0x20
				}
			}
			return a.End(p)
		}
	}
	return s
}

// UsedBy is [Uses] for the arena's first n bytes.
func (a *Arena) UsedBy(t *Task, n int) {
	if len(a.blocks) > 0 {
		UsesAll(t, a.blocks[0].bytes[:0:min(n, arenaBlock)])
	}
}

// Reset ends the life of every string made.
func (a *Arena) Reset() {
	for i, b := range a.blocks {
		a.loop.putBlock(b)
		a.blocks[i] = nil
	}
	a.free = nil
	a.blocks = a.blocks[:0]
}
