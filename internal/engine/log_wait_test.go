package engine

import (
	"testing"

	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A stalledLog's flushes last until resume is closed.
type stalledLog struct {
	logging.Sink
	resume chan struct{}
}

func (s stalledLog) Flush() { <-s.resume }

func TestConnectionsThatEndTogetherAwaitTheirLogsUpToABound(t *testing.T) {
	l, err := loop.New(0)
	if err != nil {
		t.Fatal(err)
	}
	s := &Shard{Loop: l}
	log := stalledLog{resume: make(chan struct{})}
	defer close(log.resume)
	running := 2 * mostLogWaits
	for range running {
		l.Go(loop.JobFunc(func(task *loop.Task) {
			s.AwaitLogs(task, []logging.Sink{log})
			running--
			if running == 0 {
				l.Stop()
			}
		}))
	}
	l.Run()
	if s.logWaits != mostLogWaits {
		t.Errorf("%d connections waited, want %d", s.logWaits, mostLogWaits)
	}
}
