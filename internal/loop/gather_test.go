package loop

import (
	"testing"
	"time"
)

func TestOnlyAFastAndCrowdedLoopGathers(t *testing.T) {
	for _, c := range []struct {
		name     string
		mostJobs int
		took     time.Duration
		want     bool
	}{
		{"30 clients without pause", 30, time.Millisecond, true},
		{"4 clients without pause", 4, time.Millisecond, false},
		{"many slow requests", 1000, 50 * time.Millisecond, false},
	} {
		l := &Loop{now: c.took}
		l.waiter.events = busyEvents
		l.tasks.mostJobs = c.mostJobs
		if got := l.shouldGather(); got != c.want {
			t.Errorf("%s: gathers is %v", c.name, got)
		}
		if l.shouldGather() {
			t.Errorf("%s: it still gathers once the jobs have ended", c.name)
		}
	}
}
