package status

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// scrapes are the formats that grow with the number of sites, with the path of each in [startSites].
var scrapes = []struct{ name, path string }{
	{"metrics", "/status"},
	{"json", "/status?format=json"},
	{"page", "/status?format=view"},
	{"vts-metrics", "/vts/format/prometheus"},
	{"vts-json", "/vts/format/json"},
}

// startSites starts sites that have each had a request.
func startSites(t testing.TB, sites int) *scenario.Proxy {
	return startSitesWith(t, sites, func(int) string { return "" })
}

// ownBackend gives each site a backend, which is never asked.
func ownBackend(site int) string {
	return fmt.Sprintf("location /app { proxy_pass http://127.1.%d.%d:9; }", site/250, site%250+1)
}

func startSitesWith(t testing.TB, sites int, more func(site int) string) *scenario.Proxy {
	var config strings.Builder
	config.WriteString(`keepalive_requests 100000000; send_timeout 1h; access_log off; vhost_traffic_status_zone;
		server { listen {{listen}} sndbuf=128k;
			location = /status { warmline_status; } location /vts { vhost_traffic_status_display; } location / { return 204; } }`)
	for i := range sites {
		fmt.Fprintf(&config, "server { listen {{listen}}; server_name site%d.test; location / { return 204; } %s }\n", i, more(i))
	}
	p := scenario.Start(t, config.String(), scenario.None)
	visitSites(p, sites)
	return p
}

func visitSites(p *scenario.Proxy, sites int) {
	c := p.Dial()
	defer c.Close()
	for i := range sites {
		c.Get("/", fmt.Sprintf("Host: site%d.test", i)).WantStatus(204)
	}
}

func TestLongReportsAreWhole(t *testing.T) {
	begin(t)
	const sites = 1000
	p := startSites(t, sites)
	c := p.Dial()
	for _, s := range scrapes {
		c.Do("HEAD", s.path, "").WantStatus(200)
		body := c.Get(s.path).WantStatus(200).Body
		isJSON := !strings.HasSuffix(s.name, "metrics")
		if !strings.Contains(body, fmt.Sprintf(`"site%d.test"`, sites-1)) || isJSON && !json.Valid([]byte(body)) {
			t.Errorf("%s ends with %s", s.name, body[len(body)-200:])
		}
	}
}

// Later reports use the memory of earlier ones, but never of one that is still being sent.
func TestSlowScraperGetsTheFiguresOfOneMoment(t *testing.T) {
	begin(t)
	const sites, series = 2000, `warmline_route_duration_seconds_count{site="site`
	p := startSites(t, sites)
	slow := p.Dial().Send(scenario.Request("GET", "/status", ""))
	response, err := slow.ReceiveHead("GET")
	scenario.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	visitSites(p, sites)
	for range 2 {
		if got := total(p.Get("/status").Body, series); got != 2*sites {
			t.Errorf("a later scrape counts %d requests, want %d", got, 2*sites)
		}
	}
	body, err := io.ReadAll(slow.Patiently(response.Body))
	scenario.Must(t, err)
	if got := total(string(body), series); got != sites {
		t.Errorf("the slow scrape counts %d requests, want %d", got, sites)
	}
}

// Garbage starts the collector, which delays the loops.
func TestScrapesLeaveLittleGarbage(t *testing.T) {
	begin(t)
	const sites, bytesEach = 300, 2 << 10
	p := startSitesWith(t, sites, ownBackend)
	heap := func() int { return int(total(p.Get("/status").Body, "warmline_heap_bytes")) }
	var growth []int
	before := heap()
	for range 9 {
		after := heap()
		growth = append(growth, max(after-before, before-after)/sites) // a fall is a collection
		before = after
	}
	slices.Sort(growth)
	if median := growth[len(growth)/2]; median > bytesEach {
		t.Errorf("scrapes allocate %v bytes for each site and its backend, want at most %d", growth, bytesEach)
	}
}
