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
	if x.Tee != nil {
		x.readBodyInto(x.Tee)
	}
	x.SkipBody()
}

// readBodyInto reads the body to its end, or until it or w fails. w reports its own failures.
func (x *Exchange) readBodyInto(w httpd.BodyWriter) {
	for {
		payload, err := x.decode()
		if err == nil && x.receiver.state == ended {
			_ = w.Write(payload, httpd.Last)
			return
		}
		if err == nil {
			if refused := w.Write(payload, httpd.More); refused != nil {
				return
			}
			x.R.Task.Spend(len(payload))
			err = x.fill(chunkSize)
		}
		if x.closedAtEnd(err) {
			x.Response.CloseAfter(pool.ClosedByResponse)
			x.complete(0)
			_ = w.Write(nil, httpd.Last)
			return
		}
		if err != nil {
			x.bodyFailure(err)
			return
		}
	}
}
