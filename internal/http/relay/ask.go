package relay

import (
	"warmline/internal/http/httpd"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// At returns the relay that is a location's content, or nil. It is known by [httpd.Builder.Finish].
func (h *Hub) At(loc *httpd.Location) *Relay { return h.relays[loc] }

// Ask sends an [httpd.OwnRequest] as the location would, but to the caller's
// target, past any cache, and with no more reuse than is given. It returns the
// response, unless no header came, and whether body was given all of its body.
func (rl *Relay) Ask(r *httpd.Request, target upstreams.Target, reuse pool.Reuse, body httpd.BodyWriter) (resp *Response, whole bool) {
	x := exchanges.Get(r)
	defer x.Close()
	if res := x.begin(rl, r); res != httpd.Next {
		return nil, false
	}
	x.to.Target = target
	x.Want.Reuse = max(x.Want.Reuse, reuse)
	if res := x.Fetch(); res != httpd.Next {
		return nil, false
	}
	x.CopyHeader() // for the $sent_http_* variables
	if x.Response.Status == httpd.StatusSwitchingProtocols {
		return &x.Response, true
	}
	x.readBodyInto(body)
	return &x.Response, x.receiver.state == ended
}
