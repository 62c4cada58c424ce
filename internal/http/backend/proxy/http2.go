package proxy

import (
	"strings"

	"warmline/internal/http/backend/h2backend"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An http2Codec sends the request that HTTP/1 would, so that every directive means the same for both.
type http2Codec struct {
	h2backend.Codec
	plain *codec
}

var http2Codecs = httpd.NewSlot[http2Codec]()

// forVersion returns the codec for the location's version of HTTP.
func (c *codec) forVersion() relay.Codec {
	if c.route.version != http1.Version2 {
		return c
	}
	return c.overHTTP2()
}

func (c *codec) overHTTP2() relay.Codec {
	h := http2Codecs.Get(c.x.R)
	h.plain = c
	h.Begin(c.x, c.route.passTrailers)
	return h
}

// AppendRequest implements [relay.Codec].
func (h *http2Codec) AppendRequest(dst []byte) []byte {
	c := h.plain
	r := c.x.R
	_, fields, _ := http1.CutLine(r.Arena.End(c.AppendRequest(r.Arena.Begin(r.HeadSize + 384))))
	dst = h.AppendStart(dst, c.method, findHost(fields), c.x.URI)
	for {
		line, rest, _ := http1.CutLine(fields)
		fields = rest
		if line == "" {
			return h.EndHead(dst, rest)
		}
		var f header.Field
		if _, err := http1.ParseField(line, &f); err != nil {
			r.Logf(logging.Error, "invalid header line for the upstream: %.64q", line)
			r.Fail()
		} else if f.ID != header.Host {
			dst = h.AppendField(dst, f)
		}
	}
}

// findHost returns the value of Host among the lines of a header.
func findHost(fields string) string {
	for line := range strings.SplitSeq(fields, "\r\n") {
		if line == "" {
			break
		}
		if header.HasPrefixFold(line, "Host: ") {
			return line[len("Host: "):]
		}
	}
	return ""
}

// AppendURL implements [relay.Locator].
func (h *http2Codec) AppendURL(dst []byte) []byte { return h.plain.AppendURL(dst) }
