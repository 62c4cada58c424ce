package proxy

import (
	"fmt"
	"strings"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

func invalid(format string, args ...any) error {
	return relay.InvalidResponse{Message: fmt.Sprintf(format, args...)}
}

var errNotHTTP error = relay.InvalidResponse{Message: http1.ErrStatusLine.Error(), Foreign: true}

// Rewind implements [relay.Codec].
func (c *codec) Rewind() {
	c.scanned = 0
	c.hinted = 0
	c.dechunker.Reset()
}

// ParseHead implements [relay.Codec].
func (c *codec) ParseHead(data []byte) (consumed int, done bool, err error) {
	text := loop.View(data)
	if !http1.MayBeResponse(text) {
		return 0, false, errNotHTTP
	}
	end := http1.HeadEnd(text, c.scanned)
	limit := int(c.x.Relay.BufferSize)
	if end > limit || end == 0 && len(data) >= limit {
		return 0, false, relay.ErrHeaderTooBig
	}
	if end == 0 {
		c.scanned = len(data)
		return 0, false, nil
	}
	c.scanned = 0
	return end, true, c.takeHead(text[:end])
}

// takeHead fills in the response from a head that is still in the input buffer.
func (c *codec) takeHead(head string) error {
	resp := &c.x.Response
	first, fields, _ := http1.CutLine(head)
	var status http1.StatusLine
	if http1.ParseStatusLine(first, &status) != nil {
		return errNotHTTP
	}
	if status.Code < httpd.StatusOK && !c.keepsInterim(status.Code, len(head)) {
		resp.Status = statusProcessing
		return nil
	}
	resp.Status = status.Code
	resp.StatusText = ""
	if status.Text == "200 OK" {
		resp.StatusText = "200 OK" // which needs no copy
	} else if len(status.Text) > len("200") {
		resp.StatusText = c.x.R.Arena.Copy(loop.Bytes(status.Text))
	}
	if http1.ParseResponseFields(c.x.R.Arena.Copy(loop.Bytes(fields)), &resp.Header) != nil {
		return invalid("invalid header")
	}
	if resp.Status < httpd.StatusOK {
		return nil
	}
	return c.findFraming(status.Version)
}

const (
	// statusProcessing stands for any interim response that the client will not see.
	statusProcessing = 102
	statusEarlyHints = 103
)

// keepsInterim tells whether a 1xx response is of any use. The others take no memory, so a backend
// may send them without end. As in nginx, early hints are used until together they fill proxy_buffer_size.
func (c *codec) keepsInterim(status, size int) bool {
	if status == statusEarlyHints {
		c.hinted += int64(size)
		return c.hinted <= c.x.Relay.BufferSize
	}
	return status == httpd.StatusSwitchingProtocols
}

func (c *codec) findFraming(version http1.Version) error {
	resp := &c.x.Response
	keep, chunked := version == http1.Version11, false
	closes := false
	for i := range resp.Header {
		switch f := &resp.Header[i]; f.ID {
		case header.ContentLength:
			length, ok := header.ParseLength(f.Value)
			if !ok || resp.Length >= 0 {
				return invalid(`invalid or duplicate "Content-Length" header: "%s"`, f.Value)
			}
			resp.Length = length
		case header.TransferEncoding:
			if chunked || !header.EqualFold(f.Value, "chunked") {
				return invalid(`unknown or duplicate "Transfer-Encoding": "%s"`, f.Value)
			}
			chunked = true
		case header.Connection:
			if header.EqualFold(f.Value, "keep-alive") {
				keep = true
			} else {
				keep = keep || header.HasToken(f.Value, "keep-alive")
				closes = closes || header.IndexFold(f.Value, "close") >= 0 // "Closed" too, as in nginx
			}
		case header.KeepAlive:
			c.x.Conn().Announce(parseKeepAlive(f.Value))
		}
	}
	switch {
	case chunked && resp.Length >= 0:
		return invalid(`"Content-Length" and "Transfer-Encoding" headers at the same time ` +
			`(if the backend cannot be fixed, "proxy_http_version 1.0" keeps it from chunking)`)
	case c.method == "HEAD" || resp.Status == httpd.StatusNoContent || resp.Status == httpd.StatusNotModified:
		c.skipBody()
	case chunked:
		resp.Framing = relay.Decoded
		resp.ExpectTrailer = c.route.passTrailers
		c.dechunker.KeepTrailer = c.route.passTrailers
	case resp.Length >= 0:
		resp.Framing = relay.Counted
	default:
		resp.Framing = relay.UntilClose
	}
	if backendKeeps := keep && !closes && (!chunked || version == http1.Version11); !backendKeeps || c.asksClose || c.unsafe {
		c.decideReuse(backendKeeps)
	}
	return nil
}

func (c *codec) skipBody() {
	resp := &c.x.Response
	resp.Framing = relay.Bodiless
	if c.method == "HEAD" && c.x.R.Method != "HEAD" {
		resp.Length = 0 // proxy_method asked for no body, but the client expects one
	}
}

func (c *codec) decideReuse(backendKeeps bool) {
	switch resp := &c.x.Response; {
	case c.asksClose:
		resp.CloseAfter(pool.ClosedAsked)
		c.x.Conn().NoteCloseCauses(c.route.plan.closeCauses)
	case !backendKeeps && c.x.Conn().Requests > 1:
		resp.CloseAfter(pool.ClosedBackendLimit)
	case !backendKeeps:
		resp.CloseAfter(pool.ClosedByResponse)
	case c.unsafe:
		resp.CloseAfter(pool.ClosedUnsafe)
	}
}

// parseKeepAlive reads "timeout=5, max=100". What is missing is -1.
func parseKeepAlive(value string) (timeout time.Duration, most int) {
	timeout = -1
	most = -1
	for item := range strings.SplitSeq(value, ",") {
		name, text, _ := strings.Cut(strings.Trim(item, " \t"), "=")
		switch n, ok := header.ParseLength(text); {
		case !ok:
		case header.EqualFold(name, "timeout"):
			timeout = time.Duration(min(n, 1<<30)) * time.Second
		case header.EqualFold(name, "max"):
			most = int(n)
		}
	}
	return timeout, most
}

// Decode implements [relay.Codec].
func (c *codec) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	d := &c.dechunker
	n, consumed, err := d.Decode(data, data)
	if err != nil {
		return nil, 0, false, invalid("invalid chunked response")
	}
	if d.Done() && d.KeepTrailer && http1.ParseResponseFields(c.x.R.Arena.Copy(d.Trailer), &c.x.Response.Trailer) != nil {
		return nil, 0, false, invalid("invalid trailer")
	}
	return data[:n], consumed, d.Done(), nil
}
