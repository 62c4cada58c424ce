package slice

import (
	"errors"
	"fmt"

	"warmline/internal/http/filter/ranges"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A joiner passes the first slice on, and at its end fetches the others.
type joiner struct {
	httpd.Link
	r    *httpd.Request
	bare *httpd.Location
	// whole and tag are what every slice must agree on.
	whole int64
	tag   string
	// part is the slice that is passing, of which left bytes are still to come.
	part Part
	left int64
	// wanted is what the client gets of the whole.
	wanted ranges.Span
	// following tells that the first slice is over.
	following bool
	err       error
}

var (
	joiners   = httpd.NewSlot[joiner]()
	errLength = errors.New("unexpected length of slice response")
)

// Reset implements [session.State].
func (j *joiner) Reset() { *j = joiner{} }

// join makes the first slice's header that of the whole response.
func join(r *httpd.Request, bare *httpd.Location, size int64) httpd.Result {
	out := &r.Out
	if r.Parent != nil || Of(r).size != size || out.Status != httpd.StatusPartialContent {
		return httpd.Next
	}
	j := joiners.Get(r)
	*j = joiner{r: r, bare: bare, part: Of(r), tag: out.Header.Get(header.ETag)}
	if j.ReceiveHead(r) != nil {
		return httpd.Abort
	}
	out.Status = httpd.StatusOK
	out.StatusText = ""
	out.Length = j.whole
	out.AllowRanges = true
	out.Streamed = true
	out.Header.Delete(header.ContentRange)
	out.Header.Delete(header.AcceptRanges)
	r.AddFilter(j)
	return httpd.Next
}

// ReceiveHead checks that a response is the slice that was asked for, of the same body as the first.
func (j *joiner) ReceiveHead(of *httpd.Request) error {
	out := &of.Out
	span, whole, ok := parseContentRange(out.Header.Get(header.ContentRange))
	switch {
	case out.Status != httpd.StatusPartialContent:
		return j.fail(fmt.Errorf("unexpected status code %d in slice response", out.Status))
	case j.tag != "" && out.Header.Get(header.ETag) != j.tag:
		return j.fail(errors.New("etag mismatch in slice response"))
	case !ok:
		return j.fail(errors.New("invalid range in slice response"))
	case span.Start != j.part.start || span.End != min(span.Start+j.part.size, whole) || j.whole != 0 && whole != j.whole:
		return j.fail(fmt.Errorf("unexpected range in slice response: %d-%d/%d", span.Start, span.End, whole))
	}
	j.whole = whole
	j.left = span.End - span.Start
	return nil
}

func (j *joiner) fail(err error) error {
	if j.err == nil {
		j.err = err
		j.r.Logf(logging.Error, "%v", err)
	}
	return j.err
}

// admit accounts for the next n bytes, and tells whether to pass them on.
func (j *joiner) admit(n int64) bool {
	if j.wanted.End == 0 {
		var cut bool
		j.wanted, cut = ranges.Selected(j.r)
		if cut {
			ranges.Skip(j.r, j.part.start)
		} else {
			j.wanted = ranges.Span{End: j.whole}
		}
	}
	j.left -= n
	if j.left < 0 {
		_ = j.fail(errLength)
	}
	// Where a filter has ruled the client's range out, the slice fetched for it is not the first.
	return j.err == nil && (j.following || j.part.start <= j.wanted.Start)
}

// Write implements [httpd.BodyWriter]. Only the first slice ends with the Last mode.
func (j *joiner) Write(p []byte, mode httpd.Mode) error {
	if j.admit(int64(len(p))) {
		j.err = j.Next.Write(p, unended(mode))
	}
	return j.proceed(mode)
}

// WriteFile implements [httpd.FileWriter].
func (j *joiner) WriteFile(f loop.File, offset, n int64, mode httpd.Mode) error {
	if j.admit(n) {
		j.err = j.r.CopyFile(j.Next, f, offset, n, unended(mode))
	}
	return j.proceed(mode)
}

func unended(mode httpd.Mode) httpd.Mode {
	if mode == httpd.Last {
		return httpd.More
	}
	return mode
}

func (j *joiner) proceed(mode httpd.Mode) error {
	if mode != httpd.Last || j.err != nil {
		return j.err
	}
	size := j.part.size
	next := j.wanted.Start - j.wanted.Start%size
	if next == j.part.start {
		next += size
	} else if next > 0 {
		ranges.Skip(j.r, next)
	}
	for j.following = true; j.err == nil && j.left == 0 && next < j.wanted.End; next += size {
		j.fetch(Part{next, size})
	}
	if j.err == nil && j.left != 0 {
		_ = j.fail(errLength)
	}
	if j.err != nil {
		j.r.Outbox.Retract()
		return j.err
	}
	return j.Next.Write(nil, httpd.Last)
}

// fetch passes one more slice on. It waits for the client first, so that no more is fetched than that takes.
func (j *joiner) fetch(part Part) {
	const worthAPacket = 1460
	r := j.r
	if part.size >= worthAPacket {
		j.err = j.Next.Write(nil, httpd.Flush)
	}
	j.err = errors.Join(j.err, r.Outbox.AwaitSent(), r.Cancelled())
	if j.err != nil {
		return
	}
	sub := r.Repeat(j.bare, j) // a main request is never too deep
	defer sub.Release()
	j.part = part
	part.Assign(sub)
	if !sub.Run() && j.err == nil {
		j.err = errLength // the cause has been logged
	}
	const overhead = 4 << 10
	r.Task.Spend(overhead + int(min(part.size, 1<<20)))
}
