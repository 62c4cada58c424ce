package h3

import (
	"time"

	"github.com/quic-go/quic-go"

	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/wire/http3"
)

// Closing a QUIC connection discards what the client has not received, and quic-go does not tell
// whether there is any. But it sends that again until it is acknowledged. So a connection
// is closed once the client has answered, and several probe timeouts have passed without a packet.

const (
	// lastID in a GOAWAY asks for no new requests, without refusing those that are on their way.
	lastID quic.StreamID = http3.MaxNumber - 3
	never                = lastID + 1
	// A departure is cut short when the client has said nothing for mostUnanswered, and after longestDeparture.
	mostUnanswered   = 5 * time.Second
	longestDeparture = 30 * time.Second
)

// A departure is the state of a connection's orderly end.
type departure struct {
	// firstRefused is the ID in the last GOAWAY, or never.
	firstRefused quic.StreamID
	// lastCall, if set, is until when the requests that crossed the first GOAWAY may come.
	lastCall loop.Instant
	// restingSince is when the last request ended, and heard when the client was last seen to send.
	restingSince, heard loop.Instant
	// sent and received count packets, as of the last look.
	sent, received uint64
	unanswered     bool
	toldClosed     bool
}

// OnReload implements [engine.Owner].
func (c *conn) OnReload() {
	switch {
	case !c.admission.Granted() || c.failure != nil:
	case c.firstServer() == nil:
		c.goAway(c.next)
	case c.ListenerClosed() && c.firstRefused == never:
		c.lastCall = c.Loop.After(max(c.Shard.Grace(), c.quietPeriod()))
		c.goAway(lastID)
	}
}

// goAway lets the requests before id finish, and takes no others.
func (c *conn) goAway(id quic.StreamID) {
	if id >= c.firstRefused {
		return
	}
	c.firstRefused = id
	c.side.control.write(http3.AppendFrame(nil, http3.GoAway, uint64(id)))
	if len(c.streams) == 0 {
		c.rest()
	}
}

// rest is for a connection that has no requests.
func (c *conn) rest() {
	l := c.Loop
	c.Enter(engine.Idle)
	c.SparedUntil = l.After(c.quietPeriod())
	if c.firstRefused == never {
		core := c.firstServer().Core // otherwise there has been a GOAWAY
		c.SparedUntil = max(c.SparedUntil, l.After(core.KeepaliveMinTimeout))
		c.Timer.Set(l.After(core.KeepaliveTimeout))
		return
	}
	stats := c.quic.ConnectionStats()
	c.sent = stats.PacketsSent
	c.received = stats.PacketsReceived
	c.restingSince = l.Now()
	c.heard = l.Now()
	c.unanswered = true
	c.Timer.Set(max(c.lastCall, c.SparedUntil))
}

// quietPeriod is four probe timeouts (RFC 9002).
func (c *conn) quietPeriod() time.Duration {
	const ackDelay = 25 * time.Millisecond
	stats := c.quic.ConnectionStats()
	return min(4*(stats.SmoothedRTT+4*stats.MeanDeviation+ackDelay), mostUnanswered)
}

// OnEvent is called by the timer, which runs while there are no requests.
func (c *conn) OnEvent() {
	switch {
	case !c.admission.Granted():
		c.End()
	case c.firstRefused == never:
		c.goAway(c.next)
	case c.isQuiet():
		// The client ends when this has been sent, so that a worker does not exit before.
		c.closeTransport(http3.NoError, "")
	default:
		c.Timer.Set(c.Loop.After(c.quietPeriod()))
	}
}

func (c *conn) isQuiet() bool {
	stats, now := c.quic.ConnectionStats(), c.Loop.Now()
	hasSent := stats.PacketsSent != c.sent
	if stats.PacketsReceived != c.received {
		c.heard = now
		c.unanswered = false
	} else if hasSent {
		c.unanswered = true
	}
	c.sent = stats.PacketsSent
	c.received = stats.PacketsReceived
	return !hasSent && !c.unanswered || now-c.heard >= mostUnanswered || now-c.restingSince >= longestDeparture
}
