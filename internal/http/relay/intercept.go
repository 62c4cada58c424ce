package relay

import (
	"warmline/internal/http/httpd"
	"warmline/internal/upstream/pool"
)

// What follows is for an [Interceptor].

// Pass does what the relay would do without an interceptor.
func (x *Exchange) Pass() httpd.Result {
	if res := x.Fetch(); res != httpd.Next {
		return res
	}
	return x.Deliver()
}

// A Locator is a Codec whose request has a URL.
type Locator interface {
	AppendURL(dst []byte) []byte
}

// URL returns what the backend is asked for. The protocol's codec must be a [Locator].
func (x *Exchange) URL() string {
	return x.R.Arena.End(x.codec.(Locator).AppendURL(x.R.Arena.Begin(len(x.R.Target) + 64)))
}

// FinishTee reads the body for Tee alone, if that is set, when the client is to have none of it.
func (x *Exchange) FinishTee() {
	for x.Tee != nil {
		payload, err := x.decode()
		if err == nil && x.ended {
			_ = x.Tee.Write(payload, httpd.Last) // its failures are its own to report
			break
		}
		if err == nil && x.Tee.Write(payload, httpd.More) != nil {
			break
		}
		x.R.Task.Spend(len(payload))
		if err == nil {
			err = x.fill(chunkSize)
		}
		if x.closedAtEnd(err) {
			x.Response.Spoil(pool.ClosedByResponse)
			x.complete(0)
			_ = x.Tee.Write(nil, httpd.Last)
			break
		}
		if err != nil {
			x.bodyFailure(err)
			break
		}
	}
	x.SkipBody()
}
