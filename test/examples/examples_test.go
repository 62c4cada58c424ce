// The examples run as they are, except that their addresses are moved to free ones.
package examples_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

var address = regexp.MustCompile(`(127\.0\.0\.1|localhost):(\d+)|unix:[^;]+`)

// start runs an example. Each backend answers with the port that it has there, or "unix", unless handle takes the request.
func start(t *testing.T, name string, handle func(http.ResponseWriter, *http.Request) bool) (*scenario.Proxy, map[string]*scenario.Backend) {
	t.Helper()
	t.Parallel()
	text, err := os.ReadFile("../../examples/" + name + "/nginx.conf")
	scenario.Must(t, err)
	_, block, _ := strings.Cut(string(text), "\nhttp {")
	backends := map[string]*scenario.Backend{}
	block = address.ReplaceAllStringFunc(strings.TrimSuffix(block, "}\n"), func(written string) string {
		host, port, _ := strings.Cut(written, ":")
		addr := ""
		if host == "unix" {
			port = "unix"
			addr = "unix:" + scenario.Dir(t) + "/s"
		} else if port == "8080" {
			return "{{listen}}"
		}
		if backends[port] == nil {
			backends[port] = scenario.ServeAt(t, addr, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if handle == nil || !handle(w, r) {
					fmt.Fprint(w, port)
				}
			})})
		}
		if host == "unix" {
			scenario.Must(t, os.Chmod(strings.TrimPrefix(addr, "unix:"), 0o666))
		}
		return strings.Replace(backends[port].Addr, "127.0.0.1", host, 1)
	})
	files := map[string]string{}
	for name, from := range map[string]string{"mime.types": "conf/mime.types", "static/site.css": "examples/client-side/static/site.css"} {
		content, err := os.ReadFile("../../" + from)
		scenario.Must(t, err)
		files[name] = string(content)
	}
	p := scenario.Config[struct{}]{HTTP: strings.ReplaceAll(block, "../../conf/", ""), Files: files}.Start(t)

	// The file itself must load too.
	p.WriteFile("examples/this/nginx.conf", string(text))
	p.WriteFile("conf/mime.types", files["mime.types"])
	if out, err := p.Command("-t", "-c", "examples/this/nginx.conf").CombinedOutput(); err != nil && scenario.Nginx == "" {
		t.Fatalf("%s", out)
	}
	return p, backends
}

func tally(c *scenario.Client, target string, n int) map[string]int {
	counts := map[string]int{}
	for range n {
		counts[c.Get(target).WantStatus(200).Body]++
	}
	return counts
}

func wantEvenReuse(t *testing.T, p *scenario.Proxy, backends map[string]*scenario.Backend, servers int) {
	t.Helper()
	counts := tally(p.Dial(), "/", 5*servers)
	for port, n := range counts {
		backends[port].WantConnections(1)
		if n != 5 {
			t.Fatalf("requests by server: %v, want 5 each", counts)
		}
	}
}

func TestAPIGateway(t *testing.T) {
	p, backends := start(t, "api-gateway", nil)
	wantEvenReuse(t, p, backends, 10)
}

func TestMixed(t *testing.T) {
	p, backends := start(t, "mixed", nil)
	wantEvenReuse(t, p, backends, 2)
	if page := p.Get("/nginx_status").WantStatus(200).Body; !strings.Contains(page, " 2 2 11 \n") {
		t.Fatalf("status page: %q", page)
	}
}

func TestPush(t *testing.T) {
	p, _ := start(t, "push", func(w http.ResponseWriter, r *http.Request) bool {
		control := http.NewResponseController(w)
		if r.URL.Path == "/events" {
			fmt.Fprint(w, "data: one\n\n")
			_ = control.Flush()
			<-r.Context().Done()
		} else if conn, buffered, err := control.Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: %s\r\nConnection: upgrade\r\n\r\n", r.Header.Get("Upgrade"))
			_, _ = io.Copy(conn, buffered)
		}
		return true
	})
	socket := p.Dial()
	socket.Get("/ws", "Upgrade: websocket", "Connection: upgrade").WantStatus(101).WantHeader("Upgrade", "websocket")
	if echo, err := socket.Send("ping\n").Reader.ReadString('\n'); echo != "ping\n" {
		t.Fatalf("echo: %q, %v", echo, err)
	}
	events, err := p.Dial().Send(scenario.Request("GET", "/events", "")).ReceiveHead("GET") //nolint:bodyclose // it never ends
	scenario.Must(t, err)
	first := make([]byte, len("data: one\n\n"))
	if _, err := io.ReadFull(events.Body, first); string(first) != "data: one\n\n" {
		t.Fatalf("event: %q, %v", first, err)
	}
}

func TestUpload(t *testing.T) {
	begun := make(chan struct{})
	p, _ := start(t, "upload", func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == "POST" {
			close(begun)
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n)
		}
		return r.Method == "POST"
	})
	const half = 4 << 20
	upload := p.Dial().Send(
		fmt.Sprintf("POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", 2*half, strings.Repeat("x", half)))
	<-begun
	p.Get("/").Want(200, "9001")
	upload.Send(strings.Repeat("x", half)).Receive("POST").Want(200, fmt.Sprint(2*half))
}

func TestClientSide(t *testing.T) {
	p, backends := start(t, "client-side", nil)
	c := p.Dial()
	c.Get("/static/site.css").WantStatus(200).WantHeader("Content-Type", "text/css").WantHeader("Keep-Alive", "timeout=65")
	tally(c, "/", 998)
	if !c.Get("/").Closes {
		t.Fatal("the thousandth response should close the connection")
	}
	backends["9001"].WantConnections(1)
}

func TestLargePool(t *testing.T) {
	p, backends := start(t, "large-pool", nil)
	wantEvenReuse(t, p, backends, 7)
	c := p.Dial()
	if counts := tally(c, "/weighted", 8); counts["9001"] != 6 || counts["unix"] != 2 {
		t.Fatalf("weighted: %v", counts)
	}
	if counts := tally(c, "/sessions", 4); len(counts) != 1 {
		t.Fatalf("ip_hash: %v", counts)
	}
	backends["9001"].Stop()
	backends["unix"].Stop()
	c.Get("/weighted").Want(200, "9003")
}
