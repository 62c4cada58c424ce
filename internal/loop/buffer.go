package loop

import "math/bits"

const (
	smallestClass = 9 // 512 bytes
	largestClass  = 20
)

type block struct{ bytes []byte }

// A bufferPool has a free list for each power of two.
type bufferPool [largestClass - smallestClass + 1]Spares[block]

func classOf(size int) int { return max(bits.Len(uint(size-1)), smallestClass) }

func (l *Loop) takeBlock(size int) *block {
	class := classOf(size)
	if class <= largestClass {
		if b := l.buffers[class-smallestClass].Take(); b != nil {
			return b
		}
		l.ExpectSurplus()
	}
	return &block{make([]byte, 1<<class)}
}

func (l *Loop) putBlock(b *block) {
	overwriteReleased(b.bytes)
	if class := classOf(len(b.bytes)); class <= largestClass {
		l.buffers[class-smallestClass].Put(b)
	}
}

// A Buffer is a queue of bytes in memory borrowed from a loop. The zero Buffer
// is empty and holds no memory. Releasing it whenever it is empty lets all
// connections share a few blocks that stay in the processor's cache.
type Buffer struct {
	block      *block
	start, end int
}

// Len returns the number of bytes queued.
func (b *Buffer) Len() int { return b.end - b.start }

// Bytes returns the queued bytes. They stay valid, even if consumed, until the
// next Room, Append or Release.
func (b *Buffer) Bytes() []byte {
	if b.block == nil {
		return nil
	}
	return b.block.bytes[b.start:b.end]
}

// Room returns at least n bytes of space after the queue. [Buffer.Grew] adds what was put there.
func (b *Buffer) Room(l *Loop, n int) []byte {
	if b.block == nil || len(b.block.bytes)-b.end < n {
		b.relocate(l, n)
	}
	return b.block.bytes[b.end:]
}

func (b *Buffer) relocate(l *Loop, n int) {
	queued, old := b.Bytes(), b.block
	// Sliding only when that frees as much as it moves keeps the cost linear.
	if old == nil || len(queued)+n > len(old.bytes) || b.start < len(queued) {
		b.block = l.takeBlock(max(len(queued)+n, len(queued)*3/2, 1))
	}
	b.start, b.end = 0, copy(b.block.bytes, queued)
	if old != nil && old != b.block {
		l.putBlock(old)
	}
}

// Grew adds the first n bytes of the last Room to the queue.
func (b *Buffer) Grew(n int) { b.end += n }

// Append adds p to the queue.
func (b *Buffer) Append(l *Loop, p []byte) {
	if len(p) > 0 {
		b.Grew(copy(b.Room(l, len(p)), p))
	}
}

// Begin returns an empty slice with room for n bytes, to append to and pass to End.
func (b *Buffer) Begin(l *Loop, n int) []byte { return b.Room(l, n)[:0] }

// End adds what was appended to the slice from Begin, even if it outgrew the room.
func (b *Buffer) End(l *Loop, p []byte) {
	if cap(p) == len(b.block.bytes)-b.end {
		b.Grew(len(p))
	} else {
		b.Append(l, p)
	}
}

// Consume drops the first n bytes.
func (b *Buffer) Consume(n int) {
	b.start += n
	if b.start == b.end {
		b.start = 0
		b.end = 0
	}
}

// Release empties the buffer and gives its memory back.
func (b *Buffer) Release(l *Loop) {
	if b.block != nil {
		l.putBlock(b.block)
		*b = Buffer{}
	}
}

// Shrink gives back the memory that the queued bytes do not need, before a long wait.
func (b *Buffer) Shrink(l *Loop) {
	if b.Len() == 0 {
		b.Release(l)
	} else if classOf(b.Len())+1 < classOf(len(b.block.bytes)) {
		var smaller Buffer
		smaller.Append(l, b.Bytes())
		b.Release(l)
		*b = smaller
	}
}
