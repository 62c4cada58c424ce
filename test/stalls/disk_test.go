package stalls_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

const onSlowDisk = `
	proxy_cache_path {{.slow}}/cache keys_zone=c:1m;
	log_format short $uri;
	server {
		listen {{listen}} backlog=1024;
		root {{.slow}};
		sendfile on;
		access_log off;
		location /local/ { root {{dir}}; }
		location /linked/ { root {{dir}}; }
		location /tried { try_files /file =404; }
		location /unlinked { disable_symlinks on; alias {{.slow}}/file; }
		location /folder/ { autoindex on; }
		location /real { return 200 $realpath_root; }
		location /guarded { auth_basic a; auth_basic_user_file {{.slow}}/users; alias {{dir}}/local/a; }
		location /logged { root {{dir}}; access_log {{.slow}}/$server_port.log short; return 200; }
		location /upload { client_body_temp_path {{.slow}}/bodies; proxy_pass http://{{.backend}}; }
		location /cached { proxy_cache c; proxy_cache_valid 1h; proxy_pass http://{{.backend}}; }
		location /stored { proxy_store {{.slow}}/stored; proxy_temp_path {{.slow}}/spill; proxy_pass http://{{.backend}}; }
	}`

var large = strings.Repeat("0123456789", 20_000)

// startOnSlowDisk has one loop, so that whatever blocks it shows.
func startOnSlowDisk(t *testing.T, d *slowDisk, events string) *scenario.Proxy {
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			_, _ = w.Write(body)
		} else {
			_, _ = io.WriteString(w, large)
		}
	})
	scenario.Must(t, os.Mkdir(d.Behind+"/folder", 0o755))
	scenario.Must(t, os.WriteFile(d.Behind+"/file", []byte(large), 0o644))
	scenario.Must(t, os.WriteFile(d.Behind+"/users", []byte("a:{PLAIN}b\n"), 0o644))
	p := config{
		Main: "worker_processes 1;", Events: events, HTTP: onSlowDisk, Files: map[string]string{"local/a": "a"},
		Data: map[string]string{"slow": d.Dir, "backend": backend.Addr},
	}.Start(t)
	scenario.Must(t, os.Symlink(d.Dir, p.Path("linked")))
	return p
}

// wantOthersServed includes a request that needs a thread of the local disk.
func wantOthersServed(p *scenario.Proxy) {
	p.Get("/local/a").Want(200, "a")
	p.Get(fmt.Sprintf("/local/%d", time.Now().UnixNano())).WantStatus(404)
}

func TestNoCallToAStalledDiskHoldsUpOtherRequests(t *testing.T) {
	t.Parallel()
	d := mountSlowDisk(t, 0)
	p := startOnSlowDisk(t, d, "")
	for _, c := range []struct {
		target, body string
		calls        []call
	}{
		{"/file", "", []call{stats, opens, reads, closes}},
		{"/linked/file", "", []call{opens, reads}},
		{"/tried", "", []call{stats}},
		{"/unlinked", "", []call{opens}},
		{"/folder/", "", []call{opens}},
		{"/real", "", []call{stats}},
		{"/guarded", "", []call{stats}},
		{"/logged", "", []call{opens, writes, closes}},
		{"/upload", large, []call{opens, writes, reads, closes}},
		{"/cached", "", []call{opens, reads}},
		{"/stored", "", []call{writes, renames}},
	} {
		request := scenario.Request("GET", c.target, "", "Authorization: Basic YTpi")
		if c.body != "" {
			request = scenario.Request("POST", c.target, c.body)
		}
		client := p.Dial()
		want := client.Send(request).Receive("GET").WantStatus(200).Body // the kernel now knows the names
		for _, kind := range c.calls {
			t.Log(c.target, kind)
			d.stall(kind)
			answer := make(chan *scenario.Response, 1)
			go func() { answer <- client.Send(request).Receive("GET") }()
			d.awaitCall()
			wantOthersServed(p)
			d.resume()
			(<-answer).Want(200, want)
			scenario.Eventually(t, "the disk to catch up", func() bool { return d.held.Load() == 0 })
		}
	}
}

func TestResponseThatWaitsInATemporaryFileOnAStalledDisk(t *testing.T) {
	t.Parallel()
	d := mountSlowDisk(t, 0)
	body := strings.Repeat(large, 5)
	backend := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	p := config{Main: "worker_processes 1;", Files: map[string]string{"local/a": "a"}, Data: map[string]string{"slow": d.Dir, "backend": backend.Addr}, HTTP: `
		server { listen {{listen}} sndbuf=16k; location = / { proxy_temp_path {{.slow}}/spill; proxy_pass http://{{.backend}}; } }`}.Start(t)
	d.stall(reads)
	client := p.Dial().Send(scenario.Request("GET", "/", ""))
	p.WaitFor("error.log", "buffered to a temporary file")
	answer := make(chan *scenario.Response, 1)
	go func() { answer <- client.Receive("GET") }()
	d.awaitCall()
	wantOthersServed(p)
	d.resume()
	(<-answer).Want(200, body)
}

func TestRequestsForAStalledDiskShareItsThreadsAndLeaveWithTheirClients(t *testing.T) {
	t.Parallel()
	const clients, diskThreads = 300, 32
	d := mountSlowDisk(t, time.Hour)
	p := startOnSlowDisk(t, d, "")
	pid := p.Worker()
	descriptors := func() int {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return len(open)
	}
	wantOthersServed(p)
	before := descriptors()
	d.stall(lookups)
	var waiting []*scenario.Client
	for i := range clients { // through a link, which hides the disk from the path's text
		waiting = append(waiting, p.Dial().Send(scenario.Request("GET", fmt.Sprintf("/linked/%d", i), "")))
	}
	d.awaitCall()
	wantOthersServed(p)
	if n := threads(t, pid); n > threadLimit {
		t.Errorf("%d threads for %d requests", n, clients)
	}
	for _, c := range waiting[1:] {
		c.Close()
	}
	scenario.Eventually(t, "queued requests to be dropped", func() bool { return descriptors() <= before+diskThreads+2 })
	d.resume()
	waiting[0].Receive("GET").WantStatus(404)
}

func TestRequestsForAStalledDiskLeaveConnectionsForOthers(t *testing.T) {
	t.Parallel()
	d := mountSlowDisk(t, time.Hour)
	p := startOnSlowDisk(t, d, "worker_connections 200;")
	d.stall(everything)
	const clients = 190 // the disk has 32 threads, and 150 may wait for them
	statuses := make(chan int, clients)
	for range clients {
		c := p.Dial().Send(scenario.Request("GET", "/tried", "", "Connection: close"))
		go func() { statuses <- c.Receive("GET").Status }()
	}
	if status := <-statuses; status != 503 {
		t.Errorf("the first answer is %d, want 503", status)
	}
	wantOthersServed(p)
	d.resume()
	counts := map[int]int{}
	for range clients - 1 {
		counts[<-statuses]++
	}
	if counts[200] < 32 || counts[200]+counts[503] != clients-1 { // try_files must not take a refusal for a missing file
		t.Errorf("statuses: %v", counts)
	}
}
