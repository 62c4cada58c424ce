package status

import (
	"io"
	"net/http"
	"testing"
	"time"

	"warmline/test/scenario"
)

// Each holds the figures of its moment, so without a bound they could fill the memory.
func TestTheOldestOfManySlowScrapersIsCutOff(t *testing.T) {
	begin(t)
	const kept = 8
	p := startSites(t, 2000)
	var clients []*scenario.Client
	var responses []*http.Response
	for i := range kept + 1 {
		if i >= 2 {
			time.Sleep(1100 * time.Millisecond) // or it would share the figures of the one before
		}
		c := p.Dial().Send(scenario.Request("GET", "/status", ""))
		response, err := c.ReceiveHead("GET") //nolint:bodyclose // the connection is closed
		scenario.Must(t, err)
		clients = append(clients, c)
		responses = append(responses, response)
	}
	if _, err := io.ReadAll(clients[0].Patiently(responses[0].Body)); err != io.ErrUnexpectedEOF {
		t.Errorf("the oldest ended with %v", err)
	}
	for _, i := range []int{1, kept} {
		if _, err := io.ReadAll(clients[i].Patiently(responses[i].Body)); err != nil {
			t.Errorf("scraper %d ended with %v", i, err)
		}
	}
}
