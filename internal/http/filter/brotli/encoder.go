package brotli

import (
	"math/bits"
	"sync"
	"sync/atomic"

	brrr "github.com/molecule-man/go-brrr"
)

const (
	maxLevel                     = 11
	minWindowBits, maxWindowBits = 10, 24
	// Up to maxForgetfulLevel, no batch refers to another or to Brotli's dictionary, and the window is 256k.
	maxForgetfulLevel, forgetfulWindowBits = 1, 18
)

// A recipe is what an encoder is made for.
type recipe struct{ level, windowBits int }

// forgetful tells that each batch of a body may be compressed by another encoder.
func (r recipe) forgetful() bool { return r.level <= maxForgetfulLevel }

// cheapened returns a forgetful recipe.
func (r recipe) cheapened() recipe {
	return recipe{min(r.level, maxForgetfulLevel), forgetfulWindowBits}
}

// fitted returns the recipe with no larger a window than a body of a length needs. That may be -1.
func (r recipe) fitted(length int64) recipe {
	const smallestWorthHaving = 16
	if r.forgetful() {
		return r.cheapened()
	}
	if length > 0 {
		r.windowBits = min(r.windowBits, max(bits.Len64(uint64(length-1)), smallestWorthHaving))
	}
	return r
}

// memorySize estimates an encoder's memory, from measurements.
func (r recipe) memorySize() int64 {
	tableMiB := [maxLevel + 1]int64{2, 2, 2, 2, 2, 3, 4, 10, 18, 36, 32, 32}
	windows := int64(2)
	if r.level >= 10 {
		windows = 10
	}
	return tableMiB[r.level]<<20 + windows<<r.windowBits
}

// effort estimates the work of compressing n bytes, in bytes that could be relayed meanwhile.
func (r recipe) effort(n int) int {
	const largeTablesFrom = 7
	if r.level >= largeTablesFrom {
		return offloadFrom // clearing the tables may take that long
	}
	return n * [largeTablesFrom]int{4, 6, 10, 12, 18, 26, 30}[r.level]
}

// heldLimit is the most memory of the encoders that responses hold between batches.
const heldLimit = 128 << 20

var heldMemory atomic.Int64

// reserve tells whether one more encoder may be held. If so, unreserve must follow.
func (r recipe) reserve() bool {
	if total := heldMemory.Add(r.memorySize()); total > heldLimit && total > r.memorySize() {
		r.unreserve()
		return false
	}
	return true
}

func (r recipe) unreserve() { heldMemory.Add(-r.memorySize()) }

// An encoder appends a Brotli stream to memory, which cannot fail.
type encoder struct {
	recipe recipe
	stream *brrr.Writer
	out    []byte
}

var encoders [maxLevel + 1][maxWindowBits + 1]sync.Pool

// takeEncoder returns an encoder at the start of a stream. sizeHint is 0 if the size is not known.
func takeEncoder(r recipe, sizeHint int64) *encoder {
	e, _ := encoders[r.level][r.windowBits].Get().(*encoder)
	if e == nil {
		e = &encoder{recipe: r}
		e.stream, _ = brrr.NewWriterOptions(e, r.level, brrr.WriterOptions{LGWin: r.windowBits}) // both have been checked
	}
	e.stream.ResetWithSizeHint(e, uint(sizeHint))
	return e
}

func (e *encoder) release() { encoders[e.recipe.level][e.recipe.windowBits].Put(e) }

func (e *encoder) Write(p []byte) (int, error) {
	e.out = append(e.out, p...)
	return len(p), nil
}

// appendBatch appends the blocks for p. They end on a byte, and a client can decode all of p from them.
func (e *encoder) appendBatch(dst, p []byte, last bool) []byte {
	e.out = dst
	_, _ = e.stream.Write(p)
	if last {
		_ = e.stream.Close()
	} else {
		_ = e.stream.Flush()
	}
	dst = e.out
	e.out = nil
	return dst
}

var filler = []byte{0}

// skipStreamHeader readies a forgetful encoder to continue another's stream. It overwrites the room of scratch.
func (e *encoder) skipStreamHeader(scratch []byte) { e.appendBatch(scratch, filler, false) }
