package vts

import (
	"io"
	"iter"
	"maps"
	"slices"

	"warmline/internal/metric"
	"warmline/internal/status"
)

var none metric.Labels

// series are servers or backends, with their labels.
type series = iter.Seq2[*counts, metric.Labels]

// WritePrometheus writes a report as the module's metrics.
func (o *Options) WritePrometheus(r *status.Report, out io.Writer) {
	d := arrange(r, o)
	defer d.release()
	t := &metric.Text{Out: out, Prefix: "nginx_vts_"}
	d.writeMain(t)
	writeTraffic(t, "server_", d.serverSeries)
	t.Family("server_cache_total", "Requests, by what a cache did.")
	for _, z := range d.servers {
		for result, n := range z.cache {
			t.Count(z.labels(), "status", cacheNames[result], n)
		}
	}
	writeTraffic(t, "upstream_", d.backendSeries)
	writeTimes(t, "upstream_response_seconds", d.backendSeries)
}

func (z *serverZone) labels() metric.Labels { return none.With("host", z.name) }

func (d *display) serverSeries(yield func(*counts, metric.Labels) bool) {
	for i := range d.servers {
		if z := &d.servers[i]; !yield(&z.counts, z.labels()) {
			return
		}
	}
}

func (d *display) backendSeries(yield func(*counts, metric.Labels) bool) {
	for _, z := range d.groups {
		for i := range z.servers {
			if b := &z.servers[i]; !yield(&b.counts, none.With("upstream", z.name).With("backend", b.Address)) {
				return
			}
		}
	}
}

func (d *display) writeMain(t *metric.Text) {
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

func writeTraffic(t *metric.Text, prefix string, all series) {
	t.Family(prefix+"bytes_total", "Bytes of requests (in) and of responses (out).")
	for s, labels := range all {
		t.Count(labels, "direction", "in", s.in)
		t.Count(labels, "direction", "out", s.out)
	}
	t.Family(prefix+"requests_total", "Requests, by the class of their status.")
	for s, labels := range all {
		for class, n := range s.byClass {
			t.Count(labels, "code", classNames[class], n)
		}
	}
	writeTimes(t, prefix+"request_seconds", all)
}

func writeTimes(t *metric.Text, name string, all series) {
	t.Family(name+"_total", "Durations, added up.")
	for s, labels := range all {
		t.Sample(labels, float64(s.spent))
	}
	t.Family(name, "The mean duration in the last minute.")
	for s, labels := range all {
		t.Sample(labels, float64(s.mean))
	}
}
