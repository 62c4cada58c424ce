package loop

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Near its capacity a loop can be woken for every event or two. It then spends much of its time
// on waiting and on waking its peers, and they on it. So after a small turn it lets events gather for a moment.
// It does that only while events come fast enough to repay the pause, and so many requests
// are in flight that, on average, each takes much longer anyway.
const (
	// The kernel adds its timer slack, which is 50 µs by default.
	gatherFor = 25 * time.Microsecond
	// gatherEventsGap is the longest mean time between events at which it pauses.
	gatherEventsGap = 25 * time.Microsecond
	gatherJobs      = 16
	smallTurn       = 4
)

// shouldGather judges the window that is ending, and begins to count jobs for the next.
func (l *Loop) shouldGather() bool {
	w, s := &l.waiter, &l.tasks
	crowded := s.mostJobs >= gatherJobs
	s.mostJobs = s.jobs
	return crowded && l.now-w.windowStart <= time.Duration(w.events)*gatherEventsGap
}

func gather() {
	pause := unix.NsecToTimespec(int64(gatherFor))
	_, _, _ = unix.RawSyscall6(unix.SYS_CLOCK_NANOSLEEP, unix.CLOCK_MONOTONIC, 0, uintptr(unsafe.Pointer(&pause)), 0, 0, 0) // a signal only shortens it
}
