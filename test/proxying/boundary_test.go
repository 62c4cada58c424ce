package proxying_test

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

const smuggled = "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"

// ambiguousRequest frames a body that is itself a request, in ways that parsers have disagreed on.
func ambiguousRequest(random *rand.Rand) string {
	// The first choice is the plain one, and is taken most often.
	pick := func(choices ...string) string {
		if random.IntN(4) > 0 {
			return choices[0]
		}
		return choices[random.IntN(len(choices))]
	}
	end := func() string { return pick("\r\n", "\r\n", "\r\n", "\n", "\r", "\r\r\n", " \r\n", "\r\n ") }
	field := func(name, value string) string {
		return pick(name, strings.ToLower(name), " "+name, name+" ", name+"\t", strings.Replace(name, "-", "_", 1), "X: y\r"+name, "X: y\n"+name) +
			pick(": ", ":", ":\t", ":\r\n ", ":\v") + value + end()
	}
	size := fmt.Sprintf("%x", len(smuggled))
	body, chunked := smuggled, random.IntN(2) == 0
	if chunked {
		body = pick(size, "0"+size, "0x"+size, size+";a=b", size+";a\nb", size+" ", "+"+size, "1000000000000000"+size, "0\r\n\r\n"+size) + end() +
			smuggled + pick("\r\n", "", "xx") + "0" + end() + pick("", "T: 1\r\n", "Content-Length: 5\r\n", smuggled) + "\r\n"
	}
	n := fmt.Sprint(len(body))
	length := func() string {
		return field("Content-Length", pick(n, "0", "5", "+"+n, "0"+n, n+", "+n, "-1", n+"e0", ""))
	}
	encoding := func() string {
		return field("Transfer-Encoding", pick("chunked", "Chunked", "identity", "chunked, identity", ",chunked", "xchunked", `"chunked"`, ""))
	}
	framing := length()
	if chunked {
		framing = encoding()
	}
	return []string{"POST", "GET", "HEAD", "PUT", "DELETE", "OPTIONS"}[random.IntN(6)] + " " +
		[]string{"/buffered", "/streamed", "/decoded", "/old"}[random.IntN(4)] +
		pick("", "?unread", "%20HTTP/1.1%0d%0aHost:a%0d%0a%0d%0aGET%20/smuggled", "#x", "?a b") + pick(" HTTP/1.1", " HTTP/1.0", "  HTTP/1.1") + end() +
		"Host: a\r\n" + pick("", "Connection: keep-alive\r\n", "Connection: Content-Length, Transfer-Encoding\r\n", "Expect: 100-continue\r\n",
		"Connection: upgrade\r\nUpgrade: h2c\r\n") + framing + pick("", length(), encoding()) + "\r\n" + body
}

// The witnesses note each request's Seen field, and answer /notes with the list.
const nodeWitness = `const notes = []
require("http").createServer((request, response) => {
	if (request.url === "/notes") return response.end(notes.join(" "))
	notes.push(request.headers.seen || "unseen:" + request.url)
	request.url.endsWith("unread") ? response.end() : request.resume().on("end", () => response.end())
}).listen(process.argv[1], "127.0.0.1")`

func goWitness(t *testing.T) string {
	var mu sync.Mutex
	var notes []string
	return scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if r.URL.Path == "/notes" {
			fmt.Fprint(w, strings.Join(notes, " "))
		} else {
			notes = append(notes, cmp.Or(r.Header.Get("Seen"), "unseen:"+r.RequestURI))
		}
		mu.Unlock()
		if r.URL.RawQuery != "unread" {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}).Addr
}

func TestBackendsSeeNoRequestThatTheProxyDidNot(t *testing.T) {
	scenario.Differs(t, "it passes line breaks from variables on")
	t.Run("Go", func(t *testing.T) { wantSameBoundaries(t, goWitness(t)) })
	t.Run("Node", func(t *testing.T) {
		addr := scenario.FreeAddr(t)
		scenario.Run(t, addr, exec.Command(scenario.Need(t, "node"), "-e", nodeWitness, strings.Split(addr, ":")[1]))
		wantSameBoundaries(t, addr)
	})
}

func wantSameBoundaries(t *testing.T, witness string) {
	const connections = 1500
	p := front(t, &scenario.Backend{Addr: witness}, `error_log /dev/null emerg;
		proxy_set_header Seen $connection-$connection_requests; proxy_ignore_client_abort on; proxy_next_upstream off;
		location / { proxy_pass http://app; }
		location /streamed { proxy_pass http://app; proxy_request_buffering off; }
		location /decoded { proxy_pass http://app$uri; }
		location /old { proxy_pass http://app; proxy_http_version 1.0; proxy_request_buffering off; }`)
	random := rand.New(rand.NewPCG(9, 9))
	for range connections {
		c := p.Dial().Send(ambiguousRequest(random) + ambiguousRequest(random))
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, c.Reader)
		c.Close()
	}
	notes, seen := strings.Fields(scenario.Dial(t, witness).Get("/notes").WantStatus(200).Body), map[string]bool{}
	for _, note := range notes {
		if seen[note] || strings.HasPrefix(note, "unseen:") {
			t.Fatalf("the backend found a request of its own: %s", note)
		}
		seen[note] = true
	}
	t.Logf("%d requests passed", len(notes))
	if len(notes) < connections/10 {
		t.Fatal("too few requests passed to show anything")
	}
}
