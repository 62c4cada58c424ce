package fastcgi

import (
	"strings"

	"warmline/internal/http/backend/cgi"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/fastcgi"
)

// A codec speaks FastCGI for one request.
type codec struct {
	x     *relay.Exchange
	route *route

	decoder fastcgi.Decoder
	// head gathers a header that comes in parts.
	head         []byte
	heard        bool
	stdoutClosed bool
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() { *c = codec{} }

// AppendRequest implements [relay.Codec].
func (c *codec) AppendRequest(dst []byte) []byte {
	x, r := c.x, c.x.R
	dst = fastcgi.BeginRequest(dst, c.route.keepConn)
	start := len(dst)
	dst = c.route.AppendParams(dst, x, fastcgi.AppendParam)
	if size := len(dst) - start; size > fastcgi.MaxContent {
		r.Logf(logging.Error, "fastcgi request record is too big: %d", size)
		r.Fail()
		return dst
	}
	dst = fastcgi.EndParams(dst, start)
	x.Upload.Framed = x.Upload.HasBody
	if !x.Upload.HasBody {
		dst = fastcgi.AppendStdin(dst, nil, true)
	}
	return dst
}

// AppendBody implements [relay.Codec].
func (c *codec) AppendBody(dst, p []byte, last bool) []byte { return fastcgi.AppendStdin(dst, p, last) }

// Rewind implements [relay.Codec].
func (c *codec) Rewind() { *c = codec{x: c.x, route: c.route} }

// ParseHead implements [relay.Codec].
func (c *codec) ParseHead(data []byte) (consumed int, done bool, err error) {
	for !done && err == nil {
		event, content, n, malformed := c.decoder.Next(data[consumed:])
		if malformed != nil {
			return 0, false, relay.InvalidResponse{Message: malformed.Error(), Foreign: !c.heard}
		}
		consumed += n
		c.heard = c.heard || n > 0
		switch event {
		case fastcgi.NeedMore:
			return consumed, false, nil
		case fastcgi.Stdout:
			var body int
			body, done, err = c.addToHead(content)
			c.decoder.Unread(body)
			consumed -= body
		case fastcgi.Stderr:
			c.logStderr(content)
			err = c.catch(loop.View(content))
		default:
			err = relay.InvalidResponse{Message: "no complete header: it prematurely closed FastCGI stdout"}
		}
	}
	return consumed, done, err
}

// addToHead takes a part of the output, and returns how much of it is past the header.
func (c *codec) addToHead(part []byte) (body int, done bool, err error) {
	x, text, scanned := c.x, part, len(c.head)
	if scanned > 0 {
		c.head = append(c.head, part[:min(len(part), cap(c.head)-scanned)]...)
		text = c.head
	}
	end, err := cgi.HeadEnd(x, text, scanned)
	if end == 0 {
		if err == nil && scanned == 0 {
			c.head = append(x.R.Arena.Begin(int(x.Relay.BufferSize)), part...)
		}
		return 0, false, err
	}
	err = cgi.ParseHead(x, text[:end], false)
	if err == nil && x.Response.Status < httpd.StatusOK {
		err = relay.InvalidResponse{Message: "an interim status, which FastCGI does not have"}
	}
	x.Response.Framing = relay.Decoded
	x.Response.MayClose = x.Response.Length >= 0
	if method := x.R.Method; !c.route.keepConn {
		x.Response.CloseAfter(pool.ClosedUnpooled)
	} else if method == "HEAD" || method == "GET" && x.Upload.HasBody {
		x.Response.CloseAfter(pool.ClosedUnsafe)
	}
	return len(part) - (end - scanned), true, err
}

func (c *codec) logStderr(text []byte) {
	c.x.R.Logf(logging.Error, `FastCGI sent in stderr: "%s"`, strings.TrimRight(loop.View(text), "\r\n. "))
}

func (c *codec) catch(stderr string) error {
	for _, text := range c.route.caught {
		if strings.Contains(stderr, text) {
			return relay.InvalidResponse{Message: "error output that fastcgi_catch_stderr names"}
		}
	}
	return nil
}

// Decode implements [relay.Codec]. It closes the gaps between the parts of the output in place.
func (c *codec) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	for {
		event, content, n, err := c.decoder.Next(data[consumed:])
		if err != nil {
			return nil, 0, false, relay.InvalidResponse{Message: err.Error()}
		}
		consumed += n
		switch event {
		case fastcgi.Stdout:
			if c.stdoutClosed {
				return nil, 0, false, relay.InvalidResponse{Message: "FastCGI output after its end"}
			} else if payload == nil {
				payload = content
			} else {
				payload = append(payload, content...)
			}
		case fastcgi.Stderr:
			c.logStderr(content)
		case fastcgi.StdoutClosed:
			c.stdoutClosed = true
			c.x.Response.MayClose = true
		case fastcgi.End:
			return payload, consumed, true, nil
		case fastcgi.NeedMore:
			return payload, consumed, false, nil
		}
	}
}
