package serving_test

import (
	"fmt"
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

func TestTheStatusesThatAreNginxsOwnMayBeReturned(t *testing.T) {
	var locations string
	for status := 494; status <= 499; status++ {
		locations += fmt.Sprintf("location = /%[1]d { return %[1]d; } location = /%[1]d/text { return %[1]d text; }", status)
	}
	p := server(t, locations, nil)
	for target, want := range map[string]struct {
		status int
		text   string
		closes bool
	}{
		"/494": {400, "Request Header Or Cookie Too Large", false},
		"/495": {400, "The SSL certificate error", true},
		"/496": {400, "No required SSL certificate was sent", true},
		"/497": {400, "The plain HTTP request was sent to HTTPS port", true},
		"/498": {498, "404 Not Found", false},
	} {
		r := p.Get(target).WantStatus(want.status)
		if !strings.Contains(r.Body, want.text) || r.Closes != want.closes {
			t.Errorf("%s: got %q, closes: %v", target, r.Body, r.Closes)
		}
	}
	p.Dial().Send(scenario.Request("GET", "/499", "")).WantClosed()
	c := p.Dial()
	for status := 494; status <= 499; status++ {
		c.Get(fmt.Sprintf("/%d/text", status)).Want(status, "text")
	}
}

func TestAHeaderThatIsTooLargeEndsItsConnection(t *testing.T) {
	p := server(t, `error_page 494 =200 /page; location /page { return 200 page; }`, nil)
	c := p.Dial()
	c.Get("/", "Cookie: "+strings.Repeat("x", 9000)).Want(200, "page")
	c.WantClosed()
}
