package gzip

import (
	"sync"

	"github.com/klauspost/compress/flate"
)

// An encoder is about a megabyte of tables. It is borrowed for one batch at a
// time, so that a slow client or a quiet stream holds none.
type encoder struct {
	flate *flate.Writer
	out   []byte
}

var encoders [flate.BestCompression + 1]sync.Pool

func (e *encoder) Write(p []byte) (int, error) {
	e.out = append(e.out, p...)
	return len(p), nil
}

// appendDeflated appends the blocks for p, which may refer to the history just
// before it. They end on a byte, so the next batch's blocks can follow.
func appendDeflated(dst, history, p []byte, level int, last bool) []byte {
	e, _ := encoders[level].Get().(*encoder)
	if e == nil {
		e = new(encoder)
		e.flate, _ = flate.NewWriter(e, level) // the level has been checked
	}
	e.out = dst
	e.flate.ResetDict(e, history)
	// Writing to memory cannot fail.
	_, _ = e.flate.Write(p)
	if last {
		_ = e.flate.Close()
	} else {
		_ = e.flate.Flush()
	}
	dst = e.out
	e.out = nil
	encoders[level].Put(e)
	return dst
}

// effort estimates the work of compressing n bytes, in bytes that could be relayed meanwhile.
func effort(n, level int) int {
	const lazyMatchingFrom = 7
	if level >= lazyMatchingFrom {
		return n * 64
	}
	return n * 16
}
