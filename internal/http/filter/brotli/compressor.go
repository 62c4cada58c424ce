package brotli

import (
	"errors"
	"runtime"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
)

const (
	// batchSize is how much of a body is compressed at a time. With its framing it fills a buffer of 128k.
	batchSize = 128<<10 - framing
	framing   = 256
	// offloadFrom is the effort, about a third of a millisecond's, from which a batch is compressed off the loop.
	offloadFrom = 512 << 10
)

// threads are for the levels that are not forgetful, as a batch at level 11 takes over a tenth of a second.
var threads = loop.Threads{Limit: max(runtime.GOMAXPROCS(0), 2)}

// A compressor collects a body into batches, and passes each on compressed.
//
// An encoder is megabytes of tables. A body of one batch only borrows one. A longer body holds one
// while [heldLimit] allows; otherwise it is compressed at a forgetful level, and borrows one for each batch.
type compressor struct {
	httpd.Batcher
	r      *httpd.Request
	recipe recipe
	// length is the body's, or 0 if that is not known.
	length  int64
	encoder *encoder
	// holds tells that the encoder stays between batches.
	holds bool
	// read and written count the bytes before and after.
	read, written int64
	ended         bool
}

var compressors = httpd.NewSlot[compressor]()

func (c *compressor) begin(r *httpd.Request, wanted recipe, length int64) {
	c.r = r
	c.recipe = wanted.fitted(length)
	c.length = max(length, 0)
}

// Reset implements [session.State].
func (c *compressor) Reset() {
	c.Release(c.r.Loop)
	c.letGo()
	*c = compressor{}
}

func (c *compressor) letGo() {
	if c.encoder != nil {
		c.encoder.release()
		c.encoder = nil
	}
	if c.holds {
		c.recipe.unreserve()
		c.holds = false
	}
}

// Write implements [httpd.BodyWriter].
func (c *compressor) Write(p []byte, mode httpd.Mode) error {
	return c.Collect(c.r.Loop, batchSize, p, mode, c.send)
}

// send compresses one batch.
func (c *compressor) send(p []byte, mode httpd.Mode) error {
	l := c.r.Loop
	c.ended = mode == httpd.Last
	if c.written == 0 {
		c.plan(len(p))
	}
	var out loop.Buffer
	defer out.Release(l)
	blocks, err := c.compress(out.Begin(l, len(p)+framing), p)
	if err != nil {
		return err
	}
	out.End(l, blocks)
	c.read += int64(len(p))
	c.written += int64(out.Len())
	c.Release(l)
	if !c.ended {
		out.Shrink(l) // a slow client may keep it for long
	}
	return c.Next.Write(out.Bytes(), mode)
}

// plan settles the recipe, given the size of the first batch.
func (c *compressor) plan(n int) {
	if c.ended {
		c.length = int64(n)
		c.recipe = c.recipe.fitted(c.length)
		return
	}
	c.holds = !c.recipe.forgetful() && c.recipe.reserve()
	if !c.holds {
		c.recipe = c.recipe.cheapened()
	}
}

func (c *compressor) compress(dst, p []byte) ([]byte, error) {
	work := c.recipe.effort(len(p))
	if work >= offloadFrom {
		return c.compressOffLoop(dst, p)
	}
	dst = c.appendBatch(dst, p)
	c.r.Task.Spend(work)
	return dst, nil
}

func (c *compressor) compressOffLoop(dst, p []byte) ([]byte, error) {
	task, work := c.r.Task, func() { dst = c.appendBatch(dst, p) }
	var err error
	switch {
	case c.recipe.forgetful():
		loop.Computing.RunAlways(task, work)
	case c.written == 0:
		err = threads.RunUnlessBehind(task, work)
	default:
		err = threads.Run(task, work)
	}
	switch {
	case err == nil:
	case errors.Is(err, loop.ErrAbandoned):
		return nil, session.ErrClientGone
	case c.written == 0: // the threads are behind, and the header has promised Brotli
		c.letGo()
		c.recipe = c.recipe.cheapened()
		loop.Computing.RunAlways(task, work)
	default:
		threads.RunAlways(task, work)
	}
	return dst, nil
}

// appendBatch may run off the loop.
func (c *compressor) appendBatch(dst, p []byte) []byte {
	if c.encoder == nil {
		c.encoder = takeEncoder(c.recipe, c.length)
		if c.written > 0 {
			c.encoder.skipStreamHeader(dst)
		}
	}
	dst = c.encoder.appendBatch(dst, p, c.ended)
	if c.ended || !c.holds {
		c.letGo()
	}
	return dst
}
