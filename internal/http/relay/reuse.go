package relay

import (
	"errors"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/upstream/pool"
)

// What follows decides which requests may reuse a connection, and what to make of it when one fails.

// plain tells a request that leaves nothing on a connection and loses nothing by being sent twice.
func (u *Upload) plain() bool {
	return (u.Method == "GET" || u.Method == "OPTIONS") && !u.HasBody && !u.Unreplayable
}

// chooseReuse tells the pool how far the request may reuse connections.
func (x *Exchange) chooseReuse() {
	cases := x.Relay.NextUpstream.On
	x.Want.Replayable = cases&Off == 0 && !x.R.Body.Streaming() && (!x.Upload.Unreplayable || cases&NonIdempotent != 0)
	if x.InBlock() || x.Want.Reuse != pool.ReuseFreely {
		return
	}
	// Here nginx would not pool, so reuse is allowed only where a retry hides
	// its failures. No retry gets past a FastCGI process that is still at work.
	if cases&Off != 0 {
		x.Want.Reuse = pool.ReuseNever
	} else if !x.Upload.plain() || x.Want.Key.Exclusive {
		x.Want.Reuse = pool.ReuseIfPortsShort
	}
}

// residue returns what the finished exchange may have left on its connection.
func (x *Exchange) residue() pool.Residue {
	switch status := x.Response.Status; {
	case x.conn.Shared():
		return pool.NoResidue
	case x.Upload.HasBody:
		return pool.RequestBody
	case x.Upload.Method == "HEAD" || status == httpd.StatusNoContent || status == httpd.StatusNotModified:
		return pool.ResponseBody
	}
	return pool.NoResidue
}

// personal tells that the connection is, or will be, its client's alone.
func (x *Exchange) personal() bool { return x.Upload.Personal || x.Want.Key.Owner != 0 }

// bodyWasRefused tells that the backend turned a request with a body away, perhaps without reading that.
func (x *Exchange) bodyWasRefused() bool {
	return x.conn.Residue == pool.RequestBody && x.Response.Status >= 300 && !x.personal()
}

var (
	errCrossed408 = errors.New("upstream sent 408 on a reused connection")
	errLeftover   = errors.New("upstream may have taken the previous request's body for a request")
)

// checkAnswer returns an error if the header that came on a reused connection may not be about this request.
func (x *Exchange) checkAnswer() error {
	resp := &x.Response
	if resp.Status == httpd.StatusRequestTimeout && x.conn.CrossedRequest() {
		return errCrossed408 // some servers send one when their idle timeout runs out
	}
	if x.conn.Residue != pool.RequestBody || x.Want.Key.Owner != 0 {
		return nil
	}
	// A server that cannot parse a request says so, often quoting it, and closes.
	closes := resp.Closes && resp.Reason != pool.ClosedUnsafe
	dest := x.conn.Dest()
	switch {
	case !closes || !refusesUnrun(resp.Status) && resp.Status != httpd.StatusBadRequest && resp.Status != httpd.StatusNotAllowed:
		dest.SawBodyRead()
		return nil
	case refusesUnrun(resp.Status) || x.mayResendStale() || !dest.ReadsBodies():
		return errLeftover
	}
	return nil // the application's own, which could not be fetched again
}

// refusesUnrun tells the statuses with which a server turns a request away before an application has seen it.
func refusesUnrun(status int) bool {
	const uriTooLong, headerTooLarge, notImplemented, versionNotSupported = 414, 431, 501, 505
	return status == uriTooLong || status == headerTooLarge || status == notImplemented || status == versionNotSupported
}

// wasStale tells whether a reused connection that failed before any response had ended before the backend read the request.
func (x *Exchange) wasStale(err error) bool {
	// A late reset is how a server that is shutting down ends connections which
	// it no longer reads. A crash can look the same, so only a plain request may assume that.
	return err == errDeadPath || x.conn.CrossedRequest() || x.Upload.plain() && x.conn.WasReset(err)
}

func (x *Exchange) mayResendStale() bool { return !x.Relay.NextUpstream.IsOff() && x.mayResend() }

var errDeadPath = errors.New("the network has stopped carrying the connection")

const (
	// pathCheckInterval is how often a request on a reused connection is checked for acknowledgement.
	pathCheckInterval = time.Second
	// After so many retransmissions in a row the path is taken for dead. A request
	// that cannot be sent again gains nothing by that, so it outlasts a longer outage.
	deadAfter, deadAfterUnreplayable = 2, 6
)

// checkPath looks out for a firewall that has forgotten the connection, until the request is acknowledged.
func (x *Exchange) checkPath() error {
	pending, retransmissions := x.conn.Unacknowledged()
	if retransmissions >= deadAfterUnreplayable || retransmissions >= deadAfter && x.mayResendStale() {
		return errDeadPath
	}
	x.receiver.nextPathCheck = 0
	if pending || x.sender.busy() {
		x.receiver.nextPathCheck = x.R.Loop.After(pathCheckInterval)
	}
	return nil
}
