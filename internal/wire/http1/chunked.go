package http1

import (
	"errors"
	"strconv"

	"warmline/internal/wire/escape"
)

// ErrChunk is any break in chunked framing.
var ErrChunk = errors.New("invalid chunked body")

// maxChunkOverhead limits a chunk's size line, and the trailer.
const maxChunkOverhead = 32 << 10

type chunkState uint8

const (
	beforeSize chunkState = iota
	inSize
	inExtension
	inData
	afterData
	beforeTrailerLine
	inTrailerLine
	finished
)

// A Dechunker decodes a chunked body that arrives in pieces. The zero value is ready.
type Dechunker struct {
	// Trailer collects the trailer's lines if KeepTrailer is set.
	Trailer     []byte
	KeepTrailer bool

	state    chunkState
	sawCR    bool
	left     int64
	overhead int
}

// Reset makes d ready for another body, keeping its memory.
func (d *Dechunker) Reset() { *d = Dechunker{Trailer: d.Trailer[:0]} }

// Done tells whether the body has ended.
func (d *Dechunker) Done() bool { return d.state == finished }

// Announced returns how much of the current chunk is still to come.
func (d *Dechunker) Announced() int64 { return d.left }

// Decode moves payload from src to dst until either is used up or the body
// ends. dst may be src itself.
func (d *Dechunker) Decode(dst, src []byte) (written, consumed int, err error) {
	for consumed < len(src) && d.state != finished {
		if d.state != inData {
			if !d.frame(src[consumed]) {
				return written, consumed, ErrChunk
			}
			consumed++
			continue
		}
		n := copy(dst[written:], src[consumed:consumed+int(min(d.left, int64(len(src)-consumed)))])
		if n == 0 {
			break
		}
		written += n
		consumed += n
		d.left -= int64(n)
		if d.left == 0 {
			d.state = afterData
			d.overhead = 0
		}
	}
	return written, consumed, nil
}

// frame takes one byte that is not payload. Lines must end in CRLF: servers
// disagree on a bare LF, which is how requests get smuggled.
func (d *Dechunker) frame(c byte) bool {
	d.overhead++
	if d.overhead > maxChunkOverhead || d.sawCR != (c == '\n') || c == 0 {
		return false
	}
	if d.KeepTrailer && d.state >= beforeTrailerLine {
		d.Trailer = append(d.Trailer, c)
	}
	d.sawCR = c == '\r'
	if d.sawCR {
		return d.state != beforeSize
	}
	if c == '\n' {
		d.endLine()
		return true
	}
	switch digit, isDigit := escape.Unhex(c); {
	case d.state <= inSize && isDigit:
		d.state = inSize
		d.left = d.left<<4 | int64(digit)
		return d.left < 1<<58
	case d.state == inSize:
		d.state = inExtension
		return c == ';' || c == ' ' || c == '\t'
	case d.state == beforeTrailerLine:
		d.state = inTrailerLine
	}
	return d.state == inExtension || d.state == inTrailerLine
}

func (d *Dechunker) endLine() {
	switch {
	case d.state == afterData:
		d.state = beforeSize
	case d.state == beforeTrailerLine:
		d.state = finished
	case d.left > 0:
		d.state = inData
	default:
		d.state = beforeTrailerLine
	}
}

// AppendChunkSize appends the line that begins a chunk of n bytes.
func AppendChunkSize(dst []byte, n int64) []byte {
	return append(strconv.AppendInt(dst, n, 16), '\r', '\n')
}
