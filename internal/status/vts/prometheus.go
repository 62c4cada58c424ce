package vts

import (
	"maps"
	"slices"

	"warmline/internal/metric"
)

const none metric.Labels = ""

// A series is a server or a backend, with its labels.
type series struct {
	*counts
	labels metric.Labels
}

// Prometheus returns the module's metrics.
func (d *Display) Prometheus() []byte {
	t := &metric.Text{Prefix: "nginx_vts_"}
	d.writeMain(t)

	var servers, backends []series
	for _, z := range d.servers {
		servers = append(servers, series{&z.counts, none.With("host", z.name)})
	}
	writeTraffic(t, "server_", servers)
	t.Family("server_cache_total", "Requests, by what a cache did.")
	for i, z := range d.servers {
		for result, n := range z.cache {
			t.Count(servers[i].labels, "status", cacheNames[result], n)
		}
	}

	for _, z := range d.groups {
		for i := range z.servers {
			backends = append(backends, series{&z.servers[i].counts, none.With("upstream", z.name).With("backend", z.servers[i].Address)})
		}
	}
	writeTraffic(t, "upstream_", backends)
	writeTimes(t, "upstream_response_seconds", backends)
	return t.Bytes
}

func (d *Display) writeMain(t *metric.Text) {
	t.Family("info", "Always 1; the labels tell the machine and the versions.")
	t.Sample(none.With("hostname", d.hostName).With("module_version", moduleVersion).With("version", d.report.Version), 1)
	t.Family("start_time_seconds", "When the worker started, since the Unix epoch.")
	t.Sample(none, float64(d.report.Started.UnixMilli())/1e3)
	t.Family("main_connections", "Client connections and requests, as in stub_status.")
	connections := d.connections()
	for _, name := range slices.Sorted(maps.Keys(connections)) {
		t.Count(none, "status", name, connections[name])
	}
	t.Family("main_shm_usage_bytes", "The zone's size as configured. None of it is used.")
	t.Count(none, "shared", "max_size", d.ZoneSize)
	t.Count(none, "shared", "used_size", 0)
	t.Count(none, "shared", "used_node", 0)
}

func writeTraffic(t *metric.Text, prefix string, all []series) {
	t.Family(prefix+"bytes_total", "Bytes of requests (in) and of responses (out).")
	for _, s := range all {
		t.Count(s.labels, "direction", "in", s.in)
		t.Count(s.labels, "direction", "out", s.out)
	}
	t.Family(prefix+"requests_total", "Requests, by the class of their status.")
	for _, s := range all {
		for class, n := range s.byClass {
			t.Count(s.labels, "code", classNames[class], n)
		}
	}
	writeTimes(t, prefix+"request_seconds", all)
}

func writeTimes(t *metric.Text, name string, all []series) {
	t.Family(name+"_total", "Durations, added up.")
	for _, s := range all {
		t.Sample(s.labels, float64(s.spent))
	}
	t.Family(name, "The mean duration in the last minute.")
	for _, s := range all {
		t.Sample(s.labels, float64(s.mean))
	}
}
