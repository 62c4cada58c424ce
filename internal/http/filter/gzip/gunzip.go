package gzip

import (
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/klauspost/compress/gzip"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

type gunzipSettings struct {
	on      bool
	buffers conf.Buffers
}

func gunzipDirectives() []conf.Directive[gunzipSettings] {
	type S = gunzipSettings
	return []conf.Directive[S]{{
		Name: "gunzip", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.on }),
		Doc: "Decompresses gzip responses for clients that do not accept them.",
	}, {
		Name: "gunzip_buffers", In: conf.AnyLevel, Default: "32 4k",
		Set: conf.BufferSet(func(s *S) *conf.Buffers { return &s.buffers }),
		Doc: "How much is decompressed at a time, between 4k and 32k.",
	}}
}

// Decompress adds the filter for gunzip. It precedes every filter that reads the body.
func (m *Module) Decompress() {
	m.b.EachLocation(func(loc *httpd.Location) error {
		own, s := m.gunzip.At(loc.Scope), m.settings.At(loc.Scope)
		if !own.on {
			return nil
		}
		batch := batchSize(own.buffers, 4<<10, 32<<10)
		loc.OnHeader(func(r *httpd.Request) httpd.Result {
			if !header.EqualFold(r.Out.Header.Get(header.ContentEncoding), "gzip") {
				return httpd.Next
			}
			negotiations.Get(r)
			if !s.accepts(r) {
				r.Out.Header.Delete(header.ContentEncoding)
				recode(r)
				d := decompressors.Get(r)
				d.r = r
				d.batch = batch
				r.AddFilter(d)
			}
			return httpd.Next
		})
		return nil
	})
}

// A decompressor runs a gzip reader, which pulls its input, on a coroutine of
// its own. That yields what it has made, or nothing when it needs more input.
type decompressor struct {
	httpd.Link
	r     *httpd.Request
	batch int
	out   loop.Buffer

	input []byte
	last  bool
	err   error

	next  func() ([]byte, bool)
	stop  func()
	yield func([]byte) bool
}

var (
	decompressors = httpd.NewSlot[decompressor]()
	readers       = sync.Pool{New: func() any { return new(gzip.Reader) }}
	errAbandoned  = errors.New("the response was abandoned")
)

// Reset implements [session.State].
func (d *decompressor) Reset() {
	if d.stop != nil {
		d.stop()
		d.out.Release(d.r.Loop)
	}
	*d = decompressor{}
}

// Write implements [httpd.BodyWriter].
func (d *decompressor) Write(p []byte, mode httpd.Mode) error {
	if d.next == nil {
		d.next, d.stop = iter.Pull(d.inflate)
	}
	d.input = p
	d.last = mode == httpd.Last
	for made, _ := d.next(); made != nil; made, _ = d.next() {
		if err := d.Next.Write(made, httpd.More); err != nil {
			return err
		}
		d.r.Task.Spend(effort(len(made), 1) / 2)
	}
	if d.err != nil && d.err != io.EOF {
		d.r.Logf(logging.Error, "inflate() failed: %v", d.err)
		return d.err
	}
	return d.Next.Write(nil, mode)
}

func (d *decompressor) inflate(yield func([]byte) bool) {
	reader := readers.Get().(*gzip.Reader)
	defer readers.Put(reader)
	d.yield = yield
	room := d.out.Room(d.r.Loop, d.batch)
	for d.err = reader.Reset(d); d.err == nil; {
		var n int
		n, d.err = reader.Read(room)
		if n > 0 && !yield(room[:n]) {
			return
		}
	}
}

// Read gives the gzip reader its input.
func (d *decompressor) Read(p []byte) (int, error) {
	for len(d.input) == 0 {
		if d.last {
			return 0, io.EOF
		}
		if !d.yield(nil) {
			return 0, errAbandoned
		}
	}
	n := copy(p, d.input)
	d.input = d.input[n:]
	return n, nil
}
