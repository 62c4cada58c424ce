package relay

import (
	"warmline/internal/http/httpd"
	"warmline/internal/upstream"
	"warmline/internal/upstream/pool"
)

// At returns the relay that is a location's content, or nil. It is known by [httpd.Builder.Finish].
func (h *Hub) At(loc *httpd.Location) *Relay { return h.relays[loc] }

// Probe sends a request as the location would, but to a group of the caller's
// and past any cache, and writes the response's body to the request. It
// returns the response, unless no header came, and whether the body was whole.
func (rl *Relay) Probe(r *httpd.Request, group *upstream.Group, keep bool) (resp *Response, whole bool) {
	x := exchanges.Get(r)
	x.begin(rl, r)
	defer x.Hangup()
	var res httpd.Result
	x.codec, res = rl.Protocol.Begin(x)
	if res != httpd.Next {
		return nil, false
	}
	x.group = group
	x.block = nil
	if !keep {
		x.Want.Reuse = pool.ReuseNever
	}
	x.Want.Cancel = r
	if x.Fetch() != httpd.Next {
		return nil, false
	}
	x.CopyHeader()
	if x.Response.Status == httpd.StatusSwitchingProtocols || r.SendHeader() != httpd.Next {
		x.SkipBody()
		return &x.Response, true
	}
	x.SendBody()
	return &x.Response, r.Complete()
}
