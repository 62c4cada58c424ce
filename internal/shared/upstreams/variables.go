package upstreams

import (
	"cmp"
	"strconv"
	"time"

	"warmline/internal/session"
)

// A Finder returns a session's attempts, or nil if it was not passed on.
type Finder func(*session.Session) *Attempts

func declareCommonVariables(b *session.Builder, find Finder) {
	b.Variable("upstream_addr", find.each(func(dst []byte, a *Attempt) []byte { return append(dst, a.Address...) }))
	b.Variable("upstream_connect_time", find.seconds(func(a *Attempt) time.Duration { return a.Connected }))
	b.Variable("upstream_bytes_received", find.number(func(a *Attempt) int64 { return a.Received }))
	b.Variable("upstream_bytes_sent", find.number(func(a *Attempt) int64 { return a.Sent }))
}

// DeclareSessionVariables defines the variables that tell of a stream session's attempts.
func DeclareSessionVariables(b *session.Builder, find Finder) {
	declareCommonVariables(b, find)
	b.Variable("upstream_first_byte_time", find.seconds(func(a *Attempt) time.Duration { return a.Answered }))
	b.Variable("upstream_session_time", find.seconds(func(a *Attempt) time.Duration { return a.Ended }))
}

// DeclareVariables defines the variables that tell of a request's attempts.
func DeclareVariables(b *session.Builder, find Finder) {
	declareCommonVariables(b, find)
	b.Variable("upstream_status", find.number(func(a *Attempt) int64 { return positive(a.Status) }))
	b.Variable("upstream_header_time", find.seconds(func(a *Attempt) time.Duration { return a.Answered }))
	b.Variable("upstream_response_time", find.seconds(func(a *Attempt) time.Duration { return a.Ended }))
	b.Variable("upstream_response_length", find.number(func(a *Attempt) int64 { return a.Length }))
	b.Variable("upstream_connection_requests", find.number(func(a *Attempt) int64 { return positive(a.ConnectionRequests) }))
	b.Variable("upstream_connection_reused", find.number(func(a *Attempt) int64 {
		switch {
		case a.Reused:
			return 1
		case a.Connected < 0:
			return -1
		}
		return 0
	}))
	b.Variable("upstream_retry_reason", find.each(func(dst []byte, a *Attempt) []byte {
		return append(dst, cmp.Or(a.RetryReason, "-")...)
	}))
	b.Variable("upstream_last_addr", session.Optional(func(s *session.Session) string {
		if a := find(s); a.begun() && !a.Current().noServer {
			return a.Current().Address
		}
		return ""
	}))
	b.Variable("upstream_queue_time", session.Optional(func(s *session.Session) string {
		if a := find(s); a.begun() {
			return s.Seconds(a.Queued)
		}
		return ""
	}))
}

func (a *Attempts) begun() bool { return a != nil && len(a.Record) > 0 }

// each makes a variable with one value for each server tried: commas between
// those of one target, and colons where an internal redirect led to another.
func (find Finder) each(appendValue func(dst []byte, a *Attempt) []byte) session.Getter {
	return func(s *session.Session) (string, bool) {
		attempts := find(s)
		if !attempts.begun() {
			return "", false
		}
		text := s.Arena.Begin(64)
		for i := range attempts.Record {
			a := &attempts.Record[i]
			if i > 0 && a.startsGroup {
				text = append(text, " : "...)
			} else if i > 0 {
				text = append(text, ", "...)
			}
			text = appendValue(text, a)
		}
		return s.Arena.End(text), true
	}
}

// seconds shows a time, or "-" for a negative one.
func (find Finder) seconds(field func(*Attempt) time.Duration) session.Getter {
	return find.each(func(dst []byte, a *Attempt) []byte {
		if field(a) < 0 {
			return append(dst, '-')
		}
		return session.AppendSeconds(dst, field(a))
	})
}

// number shows a number, or "-" for a negative one.
func (find Finder) number(field func(*Attempt) int64) session.Getter {
	return find.each(func(dst []byte, a *Attempt) []byte {
		if field(a) < 0 {
			return append(dst, '-')
		}
		return strconv.AppendInt(dst, field(a), 10)
	})
}

func positive(n int) int64 {
	if n == 0 {
		return -1
	}
	return int64(n)
}
