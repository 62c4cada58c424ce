package serving_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestThePageFor401AsksForAuthorization(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `server { listen {{listen}}; return 401; }`, scenario.None)
	if body := p.Get("/").WantStatus(401).Body; strings.Count(body, ">401 Authorization Required<") != 2 {
		t.Errorf("got %q", body)
	}
}
