package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestVTSFormatsHaveTheSameCounts(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/absent" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	p := scenario.Start(t, `vhost_traffic_status_zone shared:figures:2m;
		upstream app { server {{.Addr}} weight=3; }
		server { listen {{listen}}; server_name a.test;
			location / { proxy_pass http://app; }
			location /direct { proxy_pass http://{{.Addr}}; }
			location /metrics { vhost_traffic_status_display; vhost_traffic_status_display_format prometheus; vhost_traffic_status off; }
			location /page { vhost_traffic_status_display; vhost_traffic_status_display_format html; vhost_traffic_status_bypass_stats on; } }`, backend)
	c := p.Dial()
	for _, path := range []string{"/", "/", "/absent", "/direct", "/metrics"} {
		c.Get(path)
	}
	metrics := c.Get("/metrics").Body
	for prefix, want := range map[string]int64{
		`nginx_vts_server_requests_total{host="a.test",code="2xx"}`:                                    3,
		`nginx_vts_server_requests_total{host="*"`:                                                     4,
		`nginx_vts_upstream_requests_total{upstream="app",backend="` + backend.Addr + `",code="4xx"}`:  1,
		`nginx_vts_upstream_requests_total{upstream="::nogroups",backend="` + backend.Addr + `",code=`: 1,
		`nginx_vts_main_connections{status="requests"}`:                                                6,
	} {
		if got := total(metrics, prefix); got != want {
			t.Errorf("%s is %d, want %d", prefix, got, want)
		}
	}
	promtool(t, metrics, "check", "metrics")

	type zone struct {
		Server                           string
		RequestCounter, OutBytes, Weight int64
		Responses                        map[string]int64
	}
	var doc struct {
		ServerZones   map[string]zone
		UpstreamZones map[string][]zone
	}
	text := c.Get("/page/format/json").WantHeader("Content-Type", "application/json").Body
	scenario.Must(t, json.Unmarshal([]byte(text), &doc))
	own, app := doc.ServerZones["a.test"], doc.UpstreamZones["app"][0]
	if own.RequestCounter != 4 || own.Responses["4xx"] != 1 || own.OutBytes != total(metrics, `nginx_vts_server_bytes_total{host="a.test",direction="out"}`) ||
		fmt.Sprint(app.Server, app.RequestCounter, app.Weight) != backend.Addr+"3 3" {
		t.Error(text)
	}
	c.Get("/page", "Accept: text/html").WantHeader("Content-Type", "text/html; charset=utf-8")
	p.Get("/metrics/format/html").WantStatus(501)
	p.Get("/metrics/control?cmd=reset&group=*").WantStatus(501)
}

func TestVTSRefusalsNameTheDirective(t *testing.T) {
	begin(t)
	for config, want := range map[string]string{
		"vhost_traffic_status_filter_by_set_key $uri a;":              "named only by the configuration",
		"vhost_traffic_status_limit_traffic in:1G;":                   "vhost_traffic_status_limit_traffic",
		"vhost_traffic_status_zone big;":                              "shared:name:size",
		"server { listen {{listen}}; vhost_traffic_status_display; }": "has no zone",
	} {
		out, err := scenario.Config[struct{}]{HTTP: config}.Write(t).Command("-t").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s gives %v: %s", config, err, out)
		}
	}
}
