package status

import (
	"fmt"
	"time"
)

// The verdicts here are about warmline's own processes.

func reloadRefused(r *Report) []Verdict {
	last := r.Supervision.LastReload
	if last == nil || len(last.Problems) == 0 {
		return nil
	}
	v := Verdict{
		Kind: ReloadRefused, Severity: Warning,
		Summary:  fmt.Sprintf("The last reload, %v ago, was refused, and an older configuration still runs.", InSeconds(r.Time.Sub(last.Began))),
		Evidence: last.Problems[0],
		Fix:      "Mend it, and run `warmline -s reload`. A restart would fail.",
	}
	if more := len(last.Problems) - 1; more > 0 {
		v.Evidence += fmt.Sprintf("; the error log has %s", count(more, "more problem"))
	}
	return []Verdict{v}
}

func workerCrashed(r *Report) []Verdict {
	const remembered, repeatedWithin = 10 * time.Minute, time.Minute
	crashes := r.Supervision.RecentCrashes
	if len(crashes) == 0 {
		return nil
	}
	last := crashes[len(crashes)-1]
	ago := r.Time.Sub(last.Time)
	if ago > remembered {
		return nil
	}
	v := Verdict{
		Kind: WorkerCrashed, Severity: Warning,
		Summary:  fmt.Sprintf("The worker crashed %v ago, and was replaced.", InSeconds(ago)),
		Evidence: fmt.Sprintf("It exited %s, and its requests were lost. That has happened %s since the start.", last.Cause, count(r.Supervision.Crashes, "time")),
		Fix:      "See the error log. Signal 9 is usually the kernel's, for want of memory.",
	}
	if len(crashes) == CrashesKept && r.Time.Sub(crashes[0].Time) <= repeatedWithin {
		v.Severity = Critical
		v.Summary = "The worker keeps crashing."
	}
	return []Verdict{v}
}

func supervisorGone(r *Report) []Verdict {
	if !r.Supervision.SupervisorGone {
		return nil
	}
	return []Verdict{{
		Kind: SupervisorGone, Severity: Warning,
		Summary:  "The supervisor is gone, and the worker serves on alone.",
		Evidence: "Nothing can reload the configuration, reopen the logs or replace the worker.",
		Fix:      "Start warmline again. It takes over without dropping a request.",
	}}
}
