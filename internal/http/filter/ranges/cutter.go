package ranges

import (
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

// A cutter passes on the parts of a body that were asked for. Spans that do
// not ascend need the whole body in one write.
type cutter struct {
	httpd.Link
	r     *httpd.Request
	spans []Span
	// done counts the spans that have been sent; offset is that of the next write.
	done         int
	offset, size int64
	// opening and closing are empty unless the response is multipart.
	opening, closing string
	scratch          []byte
}

var cutters = httpd.NewSlot[cutter]()

// Reset implements [session.State].
func (c *cutter) Reset() { *c = cutter{spans: c.spans[:0], scratch: c.scratch[:0]} }

// partHead returns what precedes a part. It is valid until the next call.
func (c *cutter) partHead(span Span) []byte {
	c.scratch = append(c.appendContentRange(append(c.scratch[:0], c.opening...), span), "\r\n\r\n"...)
	return c.scratch
}

// Write implements [httpd.BodyWriter].
func (c *cutter) Write(p []byte, mode httpd.Mode) error {
	return c.cut(int64(len(p)), mode, func(from, to int64) error { return c.Next.Write(p[from:to], httpd.More) })
}

// WriteFile implements [httpd.FileWriter].
func (c *cutter) WriteFile(f loop.File, offset, n int64, mode httpd.Mode) error {
	return c.cut(n, mode, func(from, to int64) error { return c.r.CopyFile(c.Next, f, offset+from, to-from, httpd.More) })
}

// cut has send pass on the wanted parts of the next n bytes.
func (c *cutter) cut(n int64, mode httpd.Mode, send func(from, to int64) error) error {
	base := c.offset
	for c.offset += n; n > 0 && c.done < len(c.spans); c.done++ {
		from, to := c.spans[c.done].Start-base, c.spans[c.done].End-base
		if from >= n || to <= 0 {
			break
		}
		if c.opening != "" && from >= 0 {
			if err := c.Next.Write(c.partHead(c.spans[c.done]), httpd.More); err != nil {
				return err
			}
		}
		if err := send(max(from, 0), min(to, n)); err != nil {
			return err
		}
		if to > n {
			break
		}
	}
	if mode == httpd.Last {
		return c.Next.Write(loop.Bytes(c.closing), mode)
	}
	return c.Next.Write(nil, mode)
}
