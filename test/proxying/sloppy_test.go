package proxying_test

import (
	"strconv"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// replaying answers a request for /N with the Nth response, and closes.
func replaying(t *testing.T, responses ...string) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		if request := p.ReadRequest(); request != nil {
			n, _ := strconv.Atoi(request.URL.Path[1:])
			p.Send(responses[n])
		}
	})
}

const passAll = `location / { proxy_pass http://app; }`

func TestSloppyResponsesArePassedOn(t *testing.T) {
	const rest = "X-Last: yes\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
	responses := []string{
		"HTTP/2.0 200 OK\r\n" + rest,
		"HTTP/1.10  200\n" + rest,
		"HTTP/1.1 200 OK\r\nX-Cached\r\n" + rest,
		"HTTP/1.1 200 OK\r\nHTTP/1.1 500 Second\r\n" + rest,
		"HTTP/1.1 200 OK\r\nX-Note: a \r\r\r\n" + rest,
		strings.Repeat("HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n", 200) + "HTTP/1.1 200 OK\r\n" + rest,
	}
	p := front(t, replaying(t, responses...), passAll)
	for n := range responses {
		p.Get("/"+strconv.Itoa(n)).Want(200, "ok").WantHeader("X-Last", "yes")
	}
	p.Get("/4").WantHeader("X-Note", "a")
}

func TestResponsesWithoutAClearEndAreRefused(t *testing.T) {
	var responses []string
	for _, lines := range []string{
		"Content-Length", "Transfer-Encoding", "Content-Length : 2", "A: b\r\n Content-Length: 2", "A: b\rContent-Length: 2",
		"\r\r\nContent-Length: 2", "Content-Length: 2\r\nContent-Length: 3", "Content-Length: 2\r\nTransfer-Encoding: chunked",
	} {
		responses = append(responses, "HTTP/1.1 200 OK\r\n"+lines+"\r\n\r\nok")
	}
	p := front(t, replaying(t, responses...), passAll)
	for n := range responses {
		p.Get("/" + strconv.Itoa(n)).WantStatus(502)
	}
}

func TestInterimResponsesMayComeWithoutEnd(t *testing.T) {
	scenario.Differs(t, "it takes the first 102 for the response")
	burst := strings.Repeat("HTTP/1.1 102 Processing\r\nProgress: some\r\n\r\n", 1000)
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		endless := p.ReadRequest().URL.Path == "/endless"
		for p.Send(burst) && endless {
		}
		p.Send(scenario.Answer(200, "done", "Connection: close"))
	})
	p := front(t, backend, passAll)
	leaver := p.Dial().Send(scenario.Request("GET", "/endless", ""))
	scenario.Eventually(t, "the request", func() bool { return len(backend.Requests()) == 1 })
	p.Get("/").Want(200, "done").WantHeader("Progress", "")
	leaver.Close()
	scenario.Eventually(t, "the backend's connections to close", func() bool { return backend.Open() == 0 })
}

func TestSlipsInProxySetHeader(t *testing.T) {
	p := front(t, scenario.Serve(t, describe), `
		location /colon { proxy_pass http://app; proxy_set_header A: ""; proxy_set_header "B c" ""; proxy_set_header D: e; }`)
	p.Get("/colon", "A: 1").WantStatus(200).WantHeader("Got-A", "1").WantHeader("Got-D", ": e")
}

func TestABackendGetsOneHost(t *testing.T) {
	scenario.Differs(t, "it does so only in releases after 1.31.1")
	p := front(t, scenario.Serve(t, describe), `
		location /twice { proxy_pass http://app; proxy_set_header Host $host; proxy_set_header host last:8080; }
		location /empty { proxy_pass http://app; proxy_set_header Host $arg_host; }`)
	p.Get("/twice").WantStatus(200).WantHeader("Got-Host", "last:8080")
	p.Get("/empty").WantStatus(200).WantHeader("Got-Host", "app")
}
