package status

import "time"

// Supervision is what the supervisor has told the worker about the server as a whole.
type Supervision struct {
	// LastReload is nil until there has been one.
	LastReload     *Reload `json:"last_reload,omitempty"`
	RefusedReloads int     `json:"refused_reloads"`
	Crashes        int     `json:"worker_crashes"`
	// RecentCrashes are the last [CrashesKept], oldest first.
	RecentCrashes []Crash `json:"recent_crashes,omitempty"`
	// SupervisorGone tells that the worker serves on alone.
	SupervisorGone bool `json:"supervisor_gone"`
}

// A Reload is a finished attempt to take a new configuration.
type Reload struct {
	Began time.Time `json:"began"`
	// Problems are why it was refused. There are none if it was applied.
	Problems []string `json:"problems,omitempty"`
}

// A Crash is the end of a worker that nobody had asked to stop.
type Crash struct {
	Time time.Time `json:"time"`
	// Cause follows "exited", as in "on signal 9".
	Cause string `json:"cause"`
}

// CrashesKept is the length of [Supervision.RecentCrashes].
const CrashesKept = 3

// AddCrash records a crash.
func (s *Supervision) AddCrash(c Crash) {
	s.Crashes++
	older := s.RecentCrashes[max(0, len(s.RecentCrashes)-CrashesKept+1):]
	s.RecentCrashes = append(older, c)
}

// AddReload records a reload.
func (s *Supervision) AddReload(r Reload) {
	s.LastReload = &r
	if len(r.Problems) > 0 {
		s.RefusedReloads++
	}
}
