package h2backend

import (
	"time"

	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
)

// Without an upstream block nginx never reuses a connection, so a backend that
// answers one request and then stops reading works there. HTTP/1 would say so
// in its response. Here such a connection is kept only if it answers a PING.

const trialTime = time.Second

type trial struct {
	needed, begun bool
	timer         loop.Timer
}

func (s *backendConn) onTrial() bool { return s.trial.begun && !s.Ponged }

// awaitsTrial is called when no stream is left, and begins the trial if one is needed.
func (s *backendConn) awaitsTrial() bool {
	if t := &s.trial; t.needed && !t.begun {
		t.begun = true
		t.timer.Init(s.conn.Loop, loop.HandlerFunc(func() {
			s.sharedConn.Retire(pool.ClosedByResponse)
			s.Schedule()
		}))
		t.timer.Set(s.conn.Loop.After(trialTime))
		s.Ping()
	}
	return s.onTrial()
}
