package serving_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"warmline/test/scenario"
)

var sleepCount = regexp.MustCompile(`(?m)^voluntary_ctxt_switches:\s+(\d+)`)

// sleeps counts how often the threads of a process have gone to sleep.
func sleeps(t *testing.T, pid int) (total int) {
	t.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	scenario.Must(t, err)
	for _, path := range paths {
		status, err := os.ReadFile(path)
		scenario.Must(t, err)
		n, _ := strconv.Atoi(sleepCount.FindStringSubmatch(string(status))[1])
		total += n
	}
	return total
}

// This pins what package loop assumes of Go's scheduler. With the runtime's monitor awake there are three or more.
func TestALoneRequestWakesOneThread(t *testing.T) {
	wantWakes(t, `access_log off; return 204;`, 12)
}

func TestALoneRequestsLineInALogWakesOneMore(t *testing.T) {
	wantWakes(t, `access_log access.log; return 204;`, 24)
}

func wantWakes(t *testing.T, directives string, most int) {
	t.Helper()
	p := server(t, directives, nil)
	c, worker := p.Dial(), p.Worker()
	pace := time.NewTicker(25 * time.Millisecond) // slowly enough for each line to be written by itself
	defer pace.Stop()
	// Start-up and a collection wake others, so one undisturbed round is enough.
	scenario.Eventually(t, fmt.Sprintf("ten requests with at most %d wake-ups", most), func() bool {
		before := sleeps(t, worker)
		for range 10 {
			<-pace.C
			c.Get("/").WantStatus(204)
		}
		return sleeps(t, worker)-before <= most
	})
}
