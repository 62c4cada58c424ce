// Package ranges answers a Range field with parts of a response.
package ranges

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

type settings struct{ limit int }

// Declare adds the module to a load. Its filter must be the last.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[settings]{{
		Name: "max_ranges", In: conf.AnyLevel,
		Set: conf.Value("number", func(s *settings) *int { return &s.limit }, func(c *conf.Call, arg string) (int, error) {
			n, err := c.Number(arg)
			if n == 0 {
				n = off
			}
			return n, err
		}),
		Doc: "Most byte ranges in one request; one with more gets the whole body. 0 turns ranges off.",
	}})
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.limit != off {
			loc.OnOwnHeader(filter(s))
		}
		return nil
	})
}

// The values of limit that are not a count.
const (
	unlimited = 0
	off       = -1
)

func (s *settings) filter(r *httpd.Request) httpd.Result {
	out := &r.Out
	if !out.AllowRanges || out.Status != httpd.StatusOK || out.Length < 0 || r.Parent != nil {
		return httpd.Next
	}
	if r.Has(header.Range) {
		if list, ok := byteSet(r.In.Get(header.Range)); ok && unchanged(r) {
			if res, answered := s.answer(r, list); answered {
				return res
			}
		}
	}
	out.Header.Add(header.AcceptRanges, "bytes")
	return httpd.Next
}

// unchanged applies If-Range.
func unchanged(r *httpd.Request) bool {
	if !r.Has(header.IfRange) {
		return true
	}
	validator := r.In.Get(header.IfRange)
	if len(validator) > 1 && strings.HasSuffix(validator, `"`) {
		return validator == r.Out.Header.Get(header.ETag)
	}
	since, valid := header.ParseDate(validator)
	modified, known := header.ParseDate(r.Out.Header.Get(header.LastModified))
	return valid && known && since == modified
}

func (s *settings) answer(r *httpd.Request, list string) (res httpd.Result, answered bool) {
	out, c, limit := &r.Out, cutters.Get(r), s.limit
	if out.Streamed {
		limit = 1
	} else if limit == unlimited {
		limit = math.MaxInt
	}
	c.Reset()
	spans, v := parse(c.spans, list, out.Length, limit)
	// Another filter passes the body on in pieces, so there is no going back in it.
	if v == whole || v == partial && r.Filtered() && !ascending(spans) {
		return httpd.Next, false
	}
	out.Header.Delete(header.ContentRange)
	out.StatusText = ""
	if v == unsatisfiable {
		out.Header.Delete(header.ContentEncoding) // the error page has none
		out.Header.Add(header.ContentRange, r.Arena.Join("bytes */", r.Arena.Int(out.Length)))
		return httpd.StatusRangeNotSatisfiable, true
	}
	c.r = r
	c.spans = spans
	c.size = out.Length
	out.Status = httpd.StatusPartialContent
	if len(spans) == 1 {
		out.Header.Add(header.ContentRange, r.Arena.End(c.appendContentRange(r.Arena.Begin(72), spans[0])))
		out.Length = spans[0].End - spans[0].Start
	} else {
		c.beginMultipart()
	}
	r.AddFilter(c)
	return httpd.Next, true
}

func (c *cutter) beginMultipart() {
	r, out := c.r, &c.r.Out
	const tenTo18 = 1_000_000_000_000_000_000
	boundary := r.Arena.Join("0", r.Arena.Int(tenTo18+rand.Int64N(8*tenTo18)))
	var contentType string
	if out.ContentType != "" {
		contentType = r.Arena.Join("Content-Type: ", r.FullContentType(), "\r\n")
	}
	c.opening = r.Arena.Join("\r\n--", boundary, "\r\n", contentType, "Content-Range: ")
	c.closing = r.Arena.Join("\r\n--", boundary, "--\r\n")
	out.ContentType = r.Arena.Join("multipart/byteranges; boundary=", boundary)
	out.Charset = ""
	out.Length = int64(len(c.closing))
	for _, span := range c.spans {
		out.Length += int64(len(c.partHead(span))) + span.End - span.Start
	}
}

func (c *cutter) appendContentRange(dst []byte, span Span) []byte {
	dst = strconv.AppendInt(append(dst, "bytes "...), span.Start, 10)
	dst = strconv.AppendInt(append(dst, '-'), span.End-1, 10)
	return strconv.AppendInt(append(dst, '/'), c.size, 10)
}

// Selected returns the one range that the response, whose header has been sent, was cut to.
func Selected(r *httpd.Request) (Span, bool) {
	if c := cutters.Peek(r); c != nil && len(c.spans) == 1 && r.Out.Status == httpd.StatusPartialContent {
		return c.spans[0], true
	}
	return Span{}, false
}

// Skip tells a response with a [Selected] range that the next bytes written are those at an offset.
func Skip(r *httpd.Request, offset int64) { cutters.Get(r).offset = offset }
