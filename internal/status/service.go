package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"warmline/internal/metric"
)

// Service is how requests have fared: all the clients', or those sent to a server or an upstream.
type Service struct {
	// Outcomes counts since the start, and is derived by [Report.Complete].
	Outcomes Breakdown `json:"outcomes"`

	// Ever, Windowed and Latest cover all time, the report's window, and the last few seconds.
	Ever, Windowed, Latest metric.Outcomes `json:"-"`
	// Streak counts the failures since a request was last served, up to [metric.LongestStreak].
	Streak int `json:"-"`
	// Since is when the latest spell of failures began.
	Since time.Time `json:"-"`
	// Hanging counts the requests that wait while answers have stopped.
	Hanging int64 `json:"hanging"`
}

// The outcomes that each side can have.
var (
	clientOutcomes = namesOfSome(metric.Served, metric.ServerError, metric.Cut, metric.GaveUp, metric.Limited, metric.Dropped)
	serverOutcomes = namesOfSome(metric.Served, metric.ServerError, metric.Cut, metric.GaveUp, metric.Limited, metric.Unreachable, metric.NoAnswer)
)

func (s *Service) add(other *Service) {
	s.Ever.Add(&other.Ever, 1)
	s.Windowed.Add(&other.Windowed, 1)
	s.Latest.Add(&other.Latest, 1)
	s.Hanging += other.Hanging
}

func (s *Service) derive(possible []string) { s.Outcomes = Breakdown{possible, s.Ever[:]} }

// fewest is how many requests it takes to say anything about a share of them.
const fewest = 3

// UsualQuantile is the share of a server's answers that come within its usual time.
const UsualQuantile = 0.9

// Hangs tells whether answers have stopped: several requests wait, and no header
// has come for much longer than is usual, which for long polls is itself long.
func Hangs(waiting int64, silence, usual time.Duration) bool {
	const leastSilence = 5 * time.Second
	return waiting >= fewest && silence >= max(leastSilence, 2*usual)
}

// A finding is the severity that some requests call for, and those requests.
type finding struct {
	severity Severity
	outcomes metric.Outcomes
	hanging  int64
	span     span
}

// A span is the time that a finding covers: a report's window, or fewSeconds.
type span Seconds

const fewSeconds span = -1

func (s span) String() string {
	if s == fewSeconds {
		return "few seconds"
	}
	return Seconds(s).String()
}

// assess judges by the last seconds where they had requests, so that neither an outage nor its end is averaged away.
func (s *Service) assess(window Seconds) finding {
	latest := newFinding(s.Latest, s.Hanging, fewSeconds)
	longer := newFinding(s.Windowed, s.Hanging, span(window))
	busy := latest.total() >= fewest
	switch {
	case busy && (latest.severity != OK || latest.unserved() == 0):
		return latest
	case longer.severity == Critical && (busy || s.Streak == 0):
		longer.severity = Warning // it is getting better
	case longer.severity == OK && s.Streak == metric.LongestStreak && s.Windowed.Unserved() > 0 && !busy:
		longer.severity = Warning // all the latest failed, though they are few
	}
	return longer
}

func newFinding(outcomes metric.Outcomes, hanging int64, span span) finding {
	f := finding{severity: OK, outcomes: outcomes, hanging: hanging, span: span}
	total, unserved := f.total(), f.unserved()
	// Some clients always leave early, and limits are meant to refuse some.
	failed := unserved - outcomes[metric.GaveUp] - outcomes[metric.Limited]
	atLeast := func(n, least, percent int64) bool { return n >= least && n*100 >= total*percent }
	switch {
	case atLeast(failed, 5, 25), atLeast(unserved, fewest, 50):
		f.severity = Critical
	case atLeast(failed, leastEvidence, 1), atLeast(failed, fewest, 5), atLeast(unserved, fewest, 25), atLeast(failed, 1, 100):
		f.severity = Warning
	}
	return f
}

// commonest returns the outcome that most of the unserved had, or Served if none has ended so.
func (f *finding) commonest() metric.Outcome {
	unserved := f.outcomes
	unserved[metric.Served] = 0
	return metric.Outcome(slices.Index(unserved[:], slices.Max(unserved[:])))
}

// during returns the outcomes in the span of a finding.
func (s *Service) during(f *finding) *metric.Outcomes {
	if f.span == fewSeconds {
		return &s.Latest
	}
	return &s.Windowed
}

// only returns the service as if all outcomes but some were served.
func (s *Service) only(kept ...metric.Outcome) *Service {
	filter := func(all *metric.Outcomes) (some metric.Outcomes) {
		some[metric.Served] = all.Total()
		for _, o := range kept {
			some[o] = all[o]
			some[metric.Served] -= all[o]
		}
		return some
	}
	return &Service{Windowed: filter(&s.Windowed), Latest: filter(&s.Latest), Streak: s.Streak}
}

func (f *finding) total() int64    { return f.outcomes.Total() + f.hanging }
func (f *finding) unserved() int64 { return f.outcomes.Unserved() + f.hanging }

var outcomeWords = [metric.OutcomeCount]string{
	metric.ServerError: "got a 5xx",
	metric.Cut:         "had the response cut off",
	metric.GaveUp:      "waited until the client gave up",
	metric.Limited:     "met a limit",
	metric.Dropped:     "had the connection dropped",
	metric.Unreachable: "could not connect",
	metric.NoAnswer:    "got no valid answer",
}

// evidence says what became of the requests, which noun names.
func (f *finding) evidence(noun string) string {
	var parts []string
	for o, words := range outcomeWords {
		if n := f.outcomes[o]; n > 0 && words != "" {
			parts = append(parts, fmt.Sprint(n, " ", words))
		}
	}
	if f.hanging > 0 {
		parts = append(parts, fmt.Sprint(f.hanging, " are still waiting"))
	}
	if parts == nil {
		return fmt.Sprintf("None has failed in the last %s, but none has shown since that it works.", f.span)
	}
	return fmt.Sprintf("Of %s in the last %s, %s.", count(f.total(), noun), f.span, strings.Join(parts, ", "))
}
