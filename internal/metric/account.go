package metric

import (
	"syscall"
	"time"
)

// CacheResults are the values of $upstream_cache_status, in the order of [Counts.Cache].
var CacheResults = [...]string{"MISS", "BYPASS", "EXPIRED", "STALE", "UPDATING", "REVALIDATED", "HIT"}

// HandshakeResults are the ways in which a TLS handshake ends, in the order of [Counts.Handshakes].
var HandshakeResults = [...]string{"full", "resumed", "failed"}

// Counts are the figures of a location that only rise.
type Counts struct {
	Received, Sent int64
	Responses      Codes
	Duration       Histogram
	Cache          [len(CacheResults)]int64
	// Unstored counts the responses that a cache failed to write.
	Unstored                            int64
	RefusedRequests, RefusedConnections int64
	Handshakes                          [len(HandshakeResults)]int64
}

// Add adds other counts.
func (c *Counts) Add(other *Counts) {
	c.Received += other.Received
	c.Sent += other.Sent
	c.Responses.Add(&other.Responses, 1)
	c.Duration.Add(&other.Duration, 1)
	AddEach(c.Cache[:], other.Cache[:], 1)
	c.Unstored += other.Unstored
	c.RefusedRequests += other.RefusedRequests
	c.RefusedConnections += other.RefusedConnections
	AddEach(c.Handshakes[:], other.Handshakes[:], 1)
}

// A Source is what kept a request from being served.
type Source uint8

// The sources.
const (
	Own Source = iota // nothing else is known to have
	Backend
	RequestLimit
	ConnectionLimit
)

// A Culprit is a source, with the name of its upstream or zone.
type Culprit struct {
	Source Source
	Name   string
}

// A Failure is a request that was not served.
type Failure struct {
	Culprit
	Status int
	At     time.Duration
}

// A DiskFailure is the latest of a cache's failures to write, which began at Since.
type DiskFailure struct {
	Folder    string
	Errno     syscall.Errno
	Since, At time.Duration
}

// A Sheet is what one loop has counted for an [Account]. Collecting it empties the counts.
type Sheet struct {
	Account *Account
	used    time.Duration
	// Upstream is the one that a request was last passed to.
	Upstream string
	Tally    Tally
	Counts
	Times Spread
	// Failures has the latest with each outcome that a request can have.
	Failures [Limited + 1]Failure
	Disk     DiskFailure
}

// CountUnstored records that a cache could not write a response.
func (s *Sheet) CountUnstored(folder string, errno syscall.Errno, now time.Duration) {
	s.Unstored++
	if s.Disk.Folder != folder || now-s.Disk.At > sheetLife {
		s.Disk.Since = now
	}
	s.Disk = DiskFailure{Folder: folder, Errno: errno, Since: s.Disk.Since, At: now}
}

// A Ledger has each loop's sheets. A loop holds one only for an account that it
// has used lately, so memory follows the traffic and not the size of the configuration.
type Ledger [][]*Sheet

// sheetLife is how long an unused sheet is kept. It is longer than a report's window.
const sheetLife = 70 * time.Second

// An Account is where the loops count for one location.
type Account struct {
	// Keeper takes what is collected.
	Keeper interface {
		Take(s *Sheet, now time.Duration)
	}
	ledger Ledger
	sheets []*Sheet
}

// NewAccount returns an account, which costs a loop nothing until it is used there.
func (l Ledger) NewAccount() *Account { return &Account{ledger: l, sheets: make([]*Sheet, len(l))} }

// On returns a loop's sheet, for that loop to write on before it next waits.
func (a *Account) On(loopID int, now time.Duration) *Sheet {
	s := a.sheets[loopID]
	if s == nil {
		s = &Sheet{Account: a}
		a.sheets[loopID] = s
		a.ledger[loopID] = append(a.ledger[loopID], s)
	}
	s.used = now
	return s
}

// Collect runs on a loop. It moves that loop's sheets, from the one numbered next on,
// into a batch, and returns the part that it filled and where to go on.
func (l Ledger) Collect(loopID, next int, batch []Sheet, now time.Duration) (filled []Sheet, after int) {
	n := 0
	for ; n < len(batch) && next < len(l[loopID]); n++ {
		open := l[loopID]
		s := open[next]
		batch[n] = *s
		if now-s.used > sheetLife {
			s.Account.sheets[loopID] = nil
			last := len(open) - 1
			open[next] = open[last]
			open[last] = nil
			l[loopID] = open[:last]
			continue
		}
		s.Counts = Counts{}
		s.Times = Spread{}
		s.Tally.total = Outcomes{}
		next++
	}
	return batch[:n], next
}
