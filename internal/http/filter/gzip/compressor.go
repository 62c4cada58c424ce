package gzip

import (
	"encoding/binary"
	"hash/crc32"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

const (
	// preamble is a gzip header without a name or a time.
	preamble = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"
	// historySize is how far a batch may refer back into the one before.
	historySize = 4 << 10
	// offloadFrom is the effort, about a third of a millisecond's, from which a batch is compressed off the loop.
	offloadFrom = 512 << 10
)

// A compressor collects a body into batches, and passes each on compressed.
type compressor struct {
	httpd.Batcher
	r            *httpd.Request
	level, batch int
	history      loop.Buffer
	checksum     uint32
	// read and written count the bytes before and after.
	read, written int64
	ended         bool
}

var compressors = httpd.NewSlot[compressor]()

func (c *compressor) begin(r *httpd.Request, s *settings) {
	c.r = r
	c.level = s.level
	c.batch = batchSize(s.buffers, 32<<10, 512<<10)
}

// Reset implements [session.State].
func (c *compressor) Reset() {
	c.Release(c.r.Loop)
	c.history.Release(c.r.Loop)
	*c = compressor{}
}

// Write implements [httpd.BodyWriter].
func (c *compressor) Write(p []byte, mode httpd.Mode) error {
	return c.Collect(c.r.Loop, c.batch, p, mode, c.send)
}

// send compresses one batch.
func (c *compressor) send(p []byte, mode httpd.Mode) error {
	l := c.r.Loop
	var out loop.Buffer
	defer out.Release(l)
	c.ended = mode == httpd.Last
	const framing = 128
	out.End(l, c.appendBatch(out.Begin(l, len(p)+framing), p))
	c.written += int64(out.Len())
	if !c.ended {
		c.history.Append(l, p[max(len(p)-historySize, 0):])
		c.history.Consume(max(c.history.Len()-historySize, 0))
	}
	c.Release(l)
	if !c.ended {
		out.Shrink(l) // a slow client may keep it for long
	}
	return c.Next.Write(out.Bytes(), mode)
}

func (c *compressor) appendBatch(dst, p []byte) []byte {
	if c.written == 0 {
		dst = append(dst, preamble...)
	}
	if work := effort(len(p), c.level); work >= offloadFrom {
		dst = c.appendOffLoop(dst, p)
	} else {
		dst = appendDeflated(dst, c.history.Bytes(), p, c.level, c.ended)
		c.r.Task.Spend(work)
	}
	c.read += int64(len(p))
	c.checksum = crc32.Update(c.checksum, crc32.IEEETable, p)
	if c.ended {
		dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(dst, c.checksum), uint32(c.read))
	}
	return dst
}

func (c *compressor) appendOffLoop(dst, p []byte) []byte {
	loop.Computing.RunAlways(c.r.Task, func() { dst = appendDeflated(dst, c.history.Bytes(), p, c.level, c.ended) })
	return dst
}
