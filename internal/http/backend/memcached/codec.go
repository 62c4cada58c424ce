package memcached

import (
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
	"warmline/internal/wire/memcached"
)

// A codec gets one value.
type codec struct {
	x     *relay.Exchange
	route *route
	key   string // escaped
	value memcached.Value
}

var codecs = httpd.NewSlot[codec]()

// Reset implements [session.State].
func (c *codec) Reset() { *c = codec{} }

// AppendRequest implements [relay.Codec].
func (c *codec) AppendRequest(dst []byte) []byte { return memcached.AppendGet(dst, c.key) }

// AppendBody implements [relay.Codec]. A get has none.
func (c *codec) AppendBody(dst, _ []byte, _ bool) []byte { return dst }

// Rewind implements [relay.Codec].
func (c *codec) Rewind() {}

// ParseHead implements [relay.Codec].
func (c *codec) ParseHead(data []byte) (consumed int, done bool, err error) {
	r, resp, limit := c.x.R, &c.x.Response, int(c.x.Relay.BufferSize)
	reply, n, err := memcached.ParseReply(loop.View(data[:min(len(data), limit)]), c.key)
	switch {
	case err != nil:
		return 0, false, relay.InvalidResponse{Message: err.Error(), Foreign: true}
	case n == 0 && len(data) >= limit:
		return 0, false, relay.ErrHeaderTooBig
	case n == 0:
		return 0, false, nil
	case !reply.Found:
		if r.Loc.ErrorLog.Wants(logging.Info) { // or the argument would be allocated
			r.Logf(logging.Info, `key: "%s" was not found by memcached`, c.key)
		}
		resp.Status = httpd.StatusNotFound
		resp.Length = 0
		resp.Framing = relay.Bodiless
		return n, true, nil
	}
	c.value = memcached.Value(reply.Length)
	if reply.Length == 0 {
		// The header is the whole response, so it waits for the trailer.
		if _, _, whole, err := c.Decode(data[n:]); !whole {
			return 0, false, err
		}
	}
	resp.Status = httpd.StatusOK
	resp.Length = reply.Length
	resp.Framing = relay.Decoded
	if int(reply.Flags)&c.route.gzipFlag != 0 {
		resp.Header.Add(header.ContentEncoding, "gzip")
	}
	if r.Method == "HEAD" {
		resp.CloseAfter(pool.ClosedUnsafe)
	}
	return n, true, nil
}

// Decode implements [relay.Codec].
func (c *codec) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	payload, consumed, done, err = c.value.Decode(data)
	if err != nil {
		err = relay.InvalidResponse{Message: err.Error()}
	}
	return payload, consumed, done, err
}
