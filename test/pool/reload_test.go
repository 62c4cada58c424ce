package pool_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"warmline/test/scenario"
)

func TestPoolsSurviveAReloadAndFailuresDoNot(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it starts anew")
	kept, removed, broken := obliging(t, ""), obliging(t, ""), scenario.Origin(t)
	block := func(third *scenario.Backend) string {
		return fmt.Sprintf(`upstream app { server %s fail_timeout=1h; server %s; server %s; }
			server { listen {{listen}}; location / { proxy_pass http://app; } }`, broken.Addr, kept.Addr, third.Addr)
	}
	p := scenario.Start(t, block(removed), scenario.None)
	c := p.Dial()
	for range 4 {
		c.Get("/").WantStatus(200)
	}
	added := obliging(t, "")
	p.Reload(block(added))
	for range 4 {
		c.Get("/").WantStatus(200)
	}
	for _, backend := range []*scenario.Backend{kept, removed, added} {
		backend.WantConnections(1)
	}
	broken.WantConnections(2)
	waitForOpen(t, removed, 0)
}

// switchable serves "old" at a link, and returns a function that points the link at a server for "new".
func switchable(t *testing.T) (link string, switchOver func()) {
	dir := scenario.Dir(t)
	for _, release := range []string{"old", "new"} {
		scenario.ServeAt(t, "unix:"+dir+"/"+release, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, release)
		})})
		scenario.Must(t, os.Chmod(dir+"/"+release, 0o777))
	}
	scenario.Must(t, os.Symlink("old", dir+"/app"))
	return dir + "/app", func() {
		scenario.Must(t, os.Symlink("new", dir+"/next"))
		scenario.Must(t, os.Rename(dir+"/next", dir+"/app"))
	}
}

const switchedSite = `upstream app { server unix:{{.}}; keepalive 4; }
	server { listen {{listen}}; keepalive_requests 1000000;
		location /block { proxy_pass http://app; }
		location /bare { proxy_pass http://unix:{{.}}; } }`

func TestAReloadFollowsASwitchedSocket(t *testing.T) {
	t.Parallel()
	link, switchOver := switchable(t)
	p := scenario.Start(t, switchedSite, link)
	targets := []string{"/block", "/bare"}
	for _, target := range targets {
		p.Get(target).Want(200, "old")
	}
	switchOver()
	p.Reload(switchedSite)
	for _, target := range targets {
		p.Get(target).Want(200, "new")
	}
}

func TestWithoutABlockASwitchedSocketIsFollowedWithoutAReload(t *testing.T) {
	t.Parallel()
	link, switchOver := switchable(t)
	c := scenario.Start(t, switchedSite, link).Dial()
	c.Get("/bare").Want(200, "old")
	switchOver()
	requests := 0
	scenario.Eventually(t, "the new release", func() bool {
		requests++
		return c.Get("/bare").Body == "new"
	})
	wantAtMost(t, "requests to the old release", requests, 900) // so it was not keepalive_requests
}

func TestReloadsCutNothingAndLeakNothing(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it closes idle clients, and keeps a worker for each reload")
	reloads, tunnels := 1000, 1000
	if scenario.Race || testing.Short() {
		reloads = 50
		tunnels = 50
	}
	echo := scenario.Listen(t, "", func(p *scenario.Peer) {
		p.ReadRequest()
		p.Send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
		_, _ = io.CopyBuffer(struct{ io.Writer }{p}, struct{ io.Reader }{p.Reader}, make([]byte, 16))
	})
	app := obliging(t, "")
	block := func(n int) string {
		return fmt.Sprintf(`upstream app { server %s; keepalive 8; keepalive_requests 100000000; }
			server { listen {{listen}}; keepalive_requests 100000000;
				location / { proxy_pass http://app; }
				location /route%d { return 204; }
				location /ws { proxy_pass http://%s; proxy_read_timeout 1h;
					proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; } }`, app.Addr, n, echo.Addr)
	}
	p := scenario.Config[struct{}]{Main: "worker_processes 2;", Events: "worker_connections 4096;", HTTP: block(0)}.Start(t)
	var sockets []*scenario.Client
	for range tunnels {
		sockets = append(sockets, p.Dial())
		sockets[len(sockets)-1].Get("/ws", "Upgrade: websocket").WantStatus(101)
	}
	load := scenario.StartLoad(t, p.Addr(), 4, func(c *scenario.Client) *scenario.Response {
		r := c.Post("/?sleep=1ms", "order")
		if r.Closes {
			r.Err = io.ErrClosedPipe
		}
		return r
	})
	var afterTenth int
	for n := 1; n <= reloads; n++ {
		p.Reload(block(n))
		if n == 10 {
			afterTenth = p.WorkerMemory("VmRSS")
		}
	}
	load.Stop()
	p.Get(fmt.Sprint("/route", reloads)).WantStatus(204)
	for _, c := range sockets {
		if line, err := c.Send("ping\n").Reader.ReadString('\n'); line != "ping\n" {
			t.Fatalf("a tunnel gave %q, %v", line, err)
		}
	}
	// A POST that has waited for the processor may take a new connection, but reloads open none.
	wantAtMost(t, "connections", int(app.Accepted.Load()), 4+reloads/4)
	t.Logf("%d kB after the tenth reload, %d kB after the last; %d requests on %d connections",
		afterTenth>>10, p.WorkerMemory("VmRSS")>>10, load.Done.Load(), app.Accepted.Load())
	scenario.Eventually(t, "memory within 20%", func() bool { return scenario.Race || p.WorkerMemory("VmRSS") <= afterTenth*12/10 })
}
