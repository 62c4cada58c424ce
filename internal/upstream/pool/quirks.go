package pool

import (
	"sync/atomic"
	"time"

	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A Residue is what an exchange may have left on a connection although it looked complete.
type Residue uint8

// The kinds of residue.
const (
	NoResidue Residue = iota
	// RequestBody follows a request with a body, which the backend may have
	// left unread and would then take for the start of the next request.
	RequestBody
	// ResponseBody follows a response that must have no body, such as that to
	// a HEAD. Some backends send one all the same.
	ResponseBody
)

// A Quirk is a way in which a backend was seen to make reuse unsafe.
type Quirk uint8

// The quirks.
const (
	LeavesBodies    Quirk = iota // it answers without reading a request's body, and goes on
	BodyAfterHead                // it sends a body where none is allowed
	SendsExtraBytes              // it sends more than a response calls for
	ClosesSilently               // it closes after each response, and does not say so
	quirkKinds
)

func (q Quirk) String() string {
	return [quirkKinds]string{"leaves_bodies", "body_after_head", "extra_bytes", "closes_silently"}[q]
}

var quirkWarnings = [quirkKinds]string{
	"seems to leave request bodies unread; a connection that carried one is not reused",
	"sends a body after HEAD, 204 or 304; a connection that carried one is not reused",
	"sends more than its responses call for; without an upstream block, connections to it are not reused",
	"closes connections after one response without saying so; requests that cannot be sent twice get a new one",
}

const (
	// quirkMemory is how long a quirk stands without new evidence.
	quirkMemory = 10 * time.Minute
	// silentCloses is how many connections in a row must end after one response for
	// ClosesSilently. Fewer may be a crash, or requests that are fatal to their handler.
	silentCloses = 5
	// silentTrial is how long connections must stay open for ClosesSilently to
	// be dropped, and silentSample how many a loop keeps meanwhile to find out.
	silentTrial  = time.Second
	silentSample = 4
)

// quirks is what is known of a backend's quirks. All loops use it without a
// lock; those that race may count a close twice or not at all, which is harmless.
type quirks struct {
	// until is when each quirk is forgotten. ClosesSilently has no such time.
	until [ClosesSilently]atomic.Int64
	// readsBodies tells that the backend has understood a request that followed a body.
	readsBodies atomic.Bool
	// closesInARow counts connections that ended after one response, since one was last reused.
	closesInARow atomic.Int32
	// trialStart is when a request was first kept off a connection after the last of those closes, or 0.
	trialStart atomic.Int64
	// warned is when each quirk was last logged.
	warned [quirkKinds]atomic.Int64
}

func (s *server) has(q Quirk, now loop.Instant) bool {
	if q == ClosesSilently {
		return s.quirks.closesInARow.Load() >= silentCloses
	}
	return int64(now) < s.quirks.until[q].Load()
}

func (s *server) noteQuirk(q Quirk, now loop.Instant) {
	if q != ClosesSilently {
		s.quirks.until[q].Store(int64(now + quirkMemory))
	}
	if last := loop.Instant(s.quirks.warned[q].Load()); last == 0 || now-last > quirkMemory {
		s.quirks.warned[q].Store(int64(now))
		s.manager.log().Printf(logging.Warn, "upstream server %s %s", s.addr, quirkWarnings[q])
	}
}

// sawCloseAfterOne notes that a connection ended, at an idle age, without having served a second request.
func (s *server) sawCloseAfterOne(age time.Duration, now loop.Instant) {
	known := s.has(ClosesSilently, now)
	switch {
	case known && age < silentTrial:
		s.quirks.trialStart.Store(0)
	case !known && age < presumedSafe:
		s.quirks.trialStart.Store(0)
		if s.quirks.closesInARow.Add(1) == silentCloses {
			s.noteQuirk(ClosesSilently, now)
		}
	}
}

// sawReuse notes that a used connection has answered.
func (s *server) sawReuse() {
	if s.quirks.closesInARow.Load() != 0 {
		s.quirks.closesInARow.Store(0)
	}
}

// mayCloseSilently is asked for each request that could not be sent again. It
// drops the quirk once such requests have gone without reuse for silentTrial,
// and no connection was closed meanwhile.
func (s *server) mayCloseSilently(now loop.Instant) bool {
	if !s.has(ClosesSilently, now) {
		return false
	}
	s.quirks.trialStart.CompareAndSwap(0, int64(now))
	if start := loop.Instant(s.quirks.trialStart.Load()); start == 0 || now-start < silentTrial {
		return true
	}
	s.quirks.closesInARow.Store(0)
	return false
}

// unsafeToKeep tells that the backend's quirks rule out another request on the connection.
func (c *Conn) unsafeToKeep(now loop.Instant) bool {
	s := c.dest.server
	switch c.Residue {
	case RequestBody:
		return s.has(LeavesBodies, now)
	case ResponseBody:
		return s.has(BodyAfterHead, now)
	}
	return false
}

// SawStrayBytes tells the pool that bytes arrived which belong to no response.
// It learns from the connection's Residue what they were.
func (c *Conn) SawStrayBytes() {
	quirk := SendsExtraBytes
	switch c.Residue {
	case RequestBody:
		quirk = LeavesBodies // they are its complaint about the body
	case ResponseBody:
		quirk = BodyAfterHead
	}
	c.dest.server.noteQuirk(quirk, c.Loop.Now())
}

// ReadsBodies tells that the backend has understood a request that followed a body on its connection.
func (d *Dest) ReadsBodies() bool { return d.server.quirks.readsBodies.Load() }

// SawBodyRead is called when the backend has understood such a request.
func (d *Dest) SawBodyRead() {
	if !d.ReadsBodies() {
		d.server.quirks.readsBodies.Store(true)
	}
}

// SawBodyLeft is called when the backend has not, or when no second answer could clear it.
// A wrong suspicion costs only connections, while a missed one fails request after request.
func (d *Dest) SawBodyLeft(now loop.Instant) {
	d.server.quirks.readsBodies.Store(false)
	d.server.noteQuirk(LeavesBodies, now)
}
