package cgi

import (
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/cgi"
)

// HeadEnd returns the length of the header at the start of data, or 0 if its
// end has not arrived. The first scanned bytes were searched before.
func HeadEnd(x *relay.Exchange, data []byte, scanned int) (int, error) {
	end, limit := cgi.HeadEnd(loop.View(data), scanned), int(x.Relay.BufferSize)
	if end > limit || end == 0 && len(data) >= limit {
		return 0, relay.ErrHeaderTooBig
	}
	return end, nil
}

// ParseHead fills in x.Response from a whole header. statusLine allows an HTTP status line.
func ParseHead(x *relay.Exchange, text []byte, statusLine bool) error {
	resp := &x.Response
	head, err := cgi.ParseHead(x.R.Arena.Copy(text), statusLine, &resp.Header)
	if err != nil {
		return relay.InvalidResponse{Message: err.Error()}
	}
	resp.Status = head.Status
	resp.StatusText = head.StatusText
	resp.Length = head.Length
	return nil
}

// Unframed is the part of a [relay.Codec] for protocols that send bodies as
// they are, and end the connection with the response.
type Unframed struct {
	X       *relay.Exchange
	scanned int
}

// Begin readies it for an exchange.
func (u *Unframed) Begin(x *relay.Exchange) {
	u.X = x
	x.Upload.NeedsLength = true
}

// Rewind implements [relay.Codec].
func (u *Unframed) Rewind() { u.scanned = 0 }

// ParseHead implements [relay.Codec].
func (u *Unframed) ParseHead(data []byte) (consumed int, done bool, err error) {
	end, err := HeadEnd(u.X, data, u.scanned)
	u.scanned = len(data)
	if end == 0 {
		return 0, false, err
	}
	u.scanned = 0
	err = ParseHead(u.X, data[:end], true)
	resp := &u.X.Response
	resp.CloseAfter(pool.ClosedUnpooled)
	switch {
	case resp.Status == httpd.StatusNoContent || resp.Status == httpd.StatusNotModified:
		resp.Framing = relay.Bodiless
	case resp.Length >= 0:
		resp.Framing = relay.Counted
	default:
		resp.Framing = relay.UntilClose
	}
	return end, true, err
}

// AppendBody implements [relay.Codec].
func (*Unframed) AppendBody(dst, p []byte, _ bool) []byte { return append(dst, p...) }

// Decode implements [relay.Codec].
func (*Unframed) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	return data, len(data), false, nil
}
