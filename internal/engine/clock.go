package engine

import (
	"time"

	"warmline/internal/loop"
)

// A clock has the current second in the formats that sessions need.
type clock struct {
	validUntil           loop.Instant
	date, local, iso8601 string
}

func (s *Shard) currentClock() *clock {
	c := &s.clock
	if s.Now() >= c.validUntil {
		now := s.Wall()
		c.validUntil = s.After(time.Second - time.Duration(now.Nanosecond()))
		c.date = now.UTC().Format("Mon, 02 Jan 2006 15:04:05 GMT")
		c.local = now.Format("02/Jan/2006:15:04:05 -0700")
		c.iso8601 = now.Format("2006-01-02T15:04:05-07:00")
	}
	return c
}

// Date returns the time as in the Date field.
func (s *Shard) Date() string { return s.currentClock().date }

// LocalTime returns the time as in $time_local.
func (s *Shard) LocalTime() string { return s.currentClock().local }

// ISOTime returns the time as in $time_iso8601.
func (s *Shard) ISOTime() string { return s.currentClock().iso8601 }
