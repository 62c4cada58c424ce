// Package slice fetches a large response as a series of ranges, so that each can be cached by itself.
package slice

import (
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/filter/ranges"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

type settings struct{ size int64 }

// A Part is the slice that a request asks its backend for. The zero Part is none.
type Part struct{ start, size int64 }

var parts = httpd.NewSlot[Part]()

// Reset implements [session.State].
func (p *Part) Reset() { *p = Part{} }

// Of returns a request's part.
func Of(r *httpd.Request) Part {
	if p := parts.Peek(r); p != nil {
		return *p
	}
	return Part{}
}

// Assign makes the part a subrequest's $slice_range.
func (p Part) Assign(sub *httpd.Request) { *parts.Get(sub) = p }

// Declare adds the module to a load. Its filter must be the first.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_slice_module", []conf.Directive[settings]{{
		Name: "slice", In: conf.AnyLevel, Default: "0",
		Set: conf.Value("size", func(s *settings) *int64 { return &s.size }, func(c *conf.Call, arg string) (int64, error) {
			size, err := c.Size(arg)
			return min(size, maxOffset), err
		}),
		Doc: "Asks the backend for ranges of this size, one after another, through `$slice_range`; 0 is off.",
	}})
	b.Variable("slice_range", httpd.Optional(func(r *httpd.Request) string {
		if size := section.At(r.Loc.Scope).size; r.Parent == nil && !r.HeaderSent() && size != Of(r).size {
			*parts.Get(r) = firstPart(r, size)
		}
		return Of(r).text(r)
	}))
	b.EachLocation(func(loc *httpd.Location) error {
		if size := section.At(loc.Scope).size; size > 0 {
			bare := loc.WithoutFilters()
			loc.OnHeader(func(r *httpd.Request) httpd.Result { return join(r, bare, size) })
		}
		return nil
	})
}

// maxOffset keeps sums of offsets from overflowing.
const maxOffset = 1 << 60

// firstPart returns the part in which the client's range starts, if that can be told without the response.
func firstPart(r *httpd.Request, size int64) Part {
	field := r.In.Get(header.Range)
	offset, known := ranges.FirstOffset(field)
	if size == 0 || !known || offset > maxOffset || r.Has(header.IfRange) || strings.Contains(field, ",") {
		return Part{0, size}
	}
	return Part{offset - offset%size, size}
}

func (p Part) text(r *httpd.Request) string {
	if p.size == 0 {
		return ""
	}
	text := strconv.AppendInt(append(r.Arena.Begin(48), "bytes="...), p.start, 10)
	return r.Arena.End(strconv.AppendInt(append(text, '-'), p.start+p.size-1, 10))
}

// parseContentRange reads "bytes 0-99/1000". It fails without the whole length.
func parseContentRange(value string) (span ranges.Span, whole int64, ok bool) {
	value, inBytes := strings.CutPrefix(value, "bytes ")
	first, rest, _ := strings.Cut(value, "-")
	last, length, _ := strings.Cut(rest, "/")
	start, startOK := header.ParseLength(strings.Trim(first, " "))
	end, endOK := header.ParseLength(strings.Trim(last, " "))
	whole, wholeOK := header.ParseLength(strings.Trim(length, " "))
	return ranges.Span{Start: start, End: end + 1}, whole, inBytes && startOK && endOK && wholeOK && start <= end && end < whole
}
