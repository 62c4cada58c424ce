package status

import (
	"io"
	"testing"
	"time"

	"warmline/test/scenario"
)

// Each holds the figures of its moment, so without a bound they could fill the memory.
func TestTheOldestOfManySlowScrapersIsCutOff(t *testing.T) {
	begin(t)
	const kept = 8
	p := startSites(t, 2000)
	var bodies []io.Reader
	for i := range kept + 1 {
		if i >= 2 {
			time.Sleep(1100 * time.Millisecond) // or it would share the figures of the one before
		}
		c := p.Dial().Send(scenario.Request("GET", "/status", ""))
		response, err := c.ReceiveHead("GET") //nolint:bodyclose // the connection is closed
		scenario.Must(t, err)
		bodies = append(bodies, c.Patiently(response.Body))
	}
	if _, err := io.ReadAll(bodies[0]); err != io.ErrUnexpectedEOF {
		t.Errorf("the oldest ended with %v", err)
	}
	for _, i := range []int{1, kept} {
		if _, err := io.ReadAll(bodies[i]); err != nil {
			t.Errorf("scraper %d ended with %v", i, err)
		}
	}
}
