package h2backend

import (
	"fmt"

	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// A Codec is all of a [relay.Codec] but AppendRequest, which a protocol that
// embeds it writes with [Codec.AppendStart], [Codec.AppendField] and [Codec.EndHead].
type Codec struct {
	stream stream
	// blockSize and headSize are what AppendRequest made, without and with a body of its own.
	blockSize, headSize int
	method              string
	passTrailer         bool
}

// Begin makes the exchange ask the pool for a stream.
func (c *Codec) Begin(x *relay.Exchange, passTrailer bool) {
	c.stream.x = x
	c.stream.passesCancel = false
	c.passTrailer = passTrailer
	x.Want.Stream = &c.stream
}

// PassCancel hands a backend's CANCEL on to an HTTP/2 client. It is how a
// gRPC server ends a call whose deadline has passed, which is no fault of the server's.
func (c *Codec) PassCancel() { c.stream.passesCancel = true }

// Reset implements [session.State].
func (c *Codec) Reset() {
	s := &c.stream
	if s.session != nil {
		s.x.Close()
	}
	*c = Codec{stream: stream{fields: s.fields[:0], heads: s.heads[:0]}}
}

// AppendStart appends the pseudo-headers. An empty authority is left out.
func (c *Codec) AppendStart(dst []byte, method, authority, path string) []byte {
	scheme := "http"
	c.method = method
	if c.stream.x.Want.Key.TLS != "" {
		scheme = "https"
	}
	dst = http2.AppendPseudo(http2.AppendPseudo(dst, http2.Method, method), http2.Scheme, scheme)
	dst = http2.AppendPseudo(dst, http2.Path, path)
	if authority == "" {
		return dst
	}
	return http2.AppendPseudo(dst, http2.Authority, authority)
}

// AppendField appends a field, unless HTTP/2 forbids it.
func (c *Codec) AppendField(dst []byte, f header.Field) []byte {
	switch {
	case http2.ConnectionSpecific.Has(f.ID):
		return dst
	case f.ID == header.TE:
		if !header.HasToken(f.Value, "trailers") {
			return dst
		}
		f.Value = "trailers"
	case f.ID == header.Authorization || f.ID == header.ProxyAuthorization:
		if relay.AuthenticatesConnection(http2.TrimValue(f.Value)) {
			c.stream.x.Want.Reuse = pool.ReuseNever
		}
	}
	return http2.AppendField(dst, f)
}

// EndHead follows the last field of block. It appends a body that replaces the client's.
func (c *Codec) EndHead(block []byte, body string) []byte {
	upload := &c.stream.x.Upload
	upload.Framed = true
	upload.Personal = false
	c.blockSize = len(block)
	c.headSize = len(block) + len(body)
	return append(block, body...)
}

// Rewind implements [relay.Codec].
func (c *Codec) Rewind() {
	c.stream.block = c.blockSize
	c.stream.unsent = c.headSize
}

// AppendBody implements [relay.Codec]. The stream does the framing, as its windows allow.
func (c *Codec) AppendBody(dst, p []byte, last bool) []byte {
	c.stream.expect(len(p), last)
	return append(dst, p...)
}

// ParseHead implements [relay.Codec]. The data is all body.
func (c *Codec) ParseHead([]byte) (consumed int, done bool, err error) {
	s, resp := &c.stream, &c.stream.x.Response
	if s.taken == len(s.heads) {
		return 0, false, nil
	}
	h := s.heads[s.taken]
	s.taken++
	s.x.CountReceived(h.size)
	resp.Status = h.status
	resp.Header = appendEndToEnd(resp.Header, s.fields[h.from:h.to])
	if h.status < httpd.StatusOK {
		return 0, true, nil
	}
	for i := range resp.Header {
		if f := &resp.Header[i]; f.ID == header.ContentLength {
			length, ok := header.ParseLength(f.Value)
			if !ok || resp.Length >= 0 {
				return 0, false, relay.InvalidResponse{Message: fmt.Sprintf(`invalid or duplicate "Content-Length" header: "%s"`, f.Value)}
			}
			resp.Length = length
		}
	}
	switch {
	case c.method == "HEAD" && s.x.R.Method != "HEAD":
		resp.Length = 0 // proxy_method asked for no body, but the client expects one
	case c.method == "HEAD" || h.status == httpd.StatusNoContent || h.status == httpd.StatusNotModified:
	case h.end && resp.Length <= 0:
		resp.Length = 0
	default:
		resp.Framing = relay.Decoded
		resp.ExpectTrailer = c.passTrailer && resp.Length < 0
	}
	return 0, true, nil
}

func appendEndToEnd(dst, fields header.List) header.List {
	for _, f := range fields {
		if !http2.ConnectionSpecific.Has(f.ID) {
			dst = append(dst, f)
		}
	}
	return dst
}

// Decode implements [relay.Codec].
func (c *Codec) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	s, resp := &c.stream, &c.stream.x.Response
	if resp.Length >= 0 && s.Received > resp.Length {
		return nil, 0, false, relay.InvalidResponse{Message: "response body larger than indicated content length"}
	}
	done = s.GotEnd() && s.Unread() == 0
	if done && c.passTrailer {
		resp.Trailer = appendEndToEnd(resp.Trailer, s.trailer)
	}
	return data, len(data), done, nil
}
