package status

import (
	"testing"
	"time"

	"warmline/internal/metric"
)

func TestSeverityFollowsWhatClientsGet(t *testing.T) {
	type counts = metric.Outcomes
	const served, failed, gaveUp = metric.Served, metric.ServerError, metric.GaveUp
	steady := func(c counts) Service { return Service{Latest: c, Windowed: c} }
	for name, c := range map[string]struct {
		service Service
		want    Severity
	}{
		"nothing":                     {Service{}, OK},
		"one in a thousand fails":     {steady(counts{served: 99_900, failed: 100}), OK},
		"one in fifty fails":          {steady(counts{served: 980, failed: 20}), Warning},
		"a third fail":                {steady(counts{served: 20, failed: 10}), Critical},
		"a tenth leave early":         {steady(counts{served: 900, gaveUp: 100}), OK},
		"a third leave early":         {steady(counts{served: 600, gaveUp: 300}), Warning},
		"most leave early":            {steady(counts{served: 10, gaveUp: 30}), Critical},
		"the only one failed":         {steady(counts{failed: 1}), Warning},
		"one of a few failed":         {steady(counts{served: 5, failed: 1}), OK},
		"an outage after a busy time": {Service{Latest: counts{failed: 8}, Windowed: counts{served: 1e6, failed: 8}, Streak: 3}, Critical},
		"a slow outage after one":     {Service{Latest: counts{failed: 1}, Windowed: counts{served: 1e6, failed: 3}, Streak: 3}, Warning},
		"a hang after one":            {Service{Windowed: counts{served: 1e6}, Hanging: 8}, Critical},
		"an outage on a quiet site":   {Service{Windowed: counts{failed: 4}, Streak: 3}, Critical},
		"a first sign of recovery":    {Service{Latest: counts{served: 1}, Windowed: counts{served: 1, failed: 900}}, Warning},
		"a recovery":                  {Service{Latest: counts{served: 50}, Windowed: counts{served: 50, failed: 900}}, OK},
	} {
		if got := c.service.assess(30).severity; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestLongPollsAreNoHang(t *testing.T) {
	const quick, polls = 20 * time.Millisecond, 25 * time.Second
	if !Hangs(3, 6*time.Second, quick) || Hangs(1, time.Minute, quick) || Hangs(300, 24*time.Second, polls) {
		t.Error("a hang is several requests that wait far longer than usual")
	}
}
