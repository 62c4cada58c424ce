package status

import (
	"io"
	"maps"
	"slices"
	"strings"

	"warmline/internal/metric"
	"warmline/internal/upstream/pool"
)

// WritePrometheus writes the report in Prometheus's text format. Every label's value comes from the configuration.
func (r *Report) WritePrometheus(out io.Writer) {
	e := exposition{Report: r, Text: metric.Text{Out: out, Prefix: "warmline_"}}
	e.process()
	e.clients()
	e.verdicts()
	e.acme()
	e.routeCounters()
	e.tls()
	e.serverStates()
	e.serverCounters()
	e.ports()
	for _, c := range r.Counters {
		e.byLabel(c.Name, c.Help, c.Label, c.Values)
	}
}

type exposition struct {
	metric.Text
	*Report
}

type labelled struct {
	*Server
	labels metric.Labels
}

var none metric.Labels

func (e *exposition) servers(yield func(labelled) bool) {
	for i := range e.Upstreams {
		u := &e.Upstreams[i]
		labels := none.With("upstream", u.Name)
		for j := range u.Servers {
			if !yield(labelled{&u.Servers[j], labels.With("server", u.Servers[j].Address)}) {
				return
			}
		}
	}
}

func (e *exposition) single(name, help string, value float64) {
	e.Family(name, help)
	e.Sample(none, value)
}

func (e *exposition) byLabel(name, help, label string, values map[string]int64) {
	e.Family(name, help)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if label == "" {
			e.Sample(none, float64(values[key]))
		} else {
			e.Sample(none.With(label, key), float64(values[key]))
		}
	}
}

func (e *exposition) process() {
	e.Family("build_info", "Always 1; the label tells the version.")
	e.Sample(none.With("version", e.Version), 1)
	e.single("start_time_seconds", "When the worker started, since the Unix epoch.", float64(e.Started.Unix()))
	e.single("reloads_total", "Configurations that the worker has taken after its first.", float64(e.Reloads))
	e.single("refused_reloads_total", "Reloads that were refused since the supervisor started.", float64(e.Supervision.RefusedReloads))
	e.single("worker_crashes_total", "Workers that have crashed since the supervisor started.", float64(e.Supervision.Crashes))
	e.single("goroutines", "Goroutines in the worker, one for each request in flight among them.", float64(e.Goroutines))
	e.single("memory_limit_bytes", "What the garbage collector tries to stay under; 0 without a limit.", float64(e.MemoryLimit))
	e.single("resident_memory_bytes", "Memory that the worker occupies.", float64(e.Memory.Resident))
	e.single("heap_bytes", "Memory in objects, with those that the collector has yet to free.", float64(e.Memory.Heap))
	e.single("open_fds", "Descriptors that the worker holds.", float64(e.Descriptors.Open))
	e.single("max_fds", "Descriptors that the worker may hold.", float64(e.Descriptors.Limit))
	e.single("open_sockets", "Sockets that count against worker_connections.", float64(e.Descriptors.Sockets))
	e.single("max_sockets", "worker_connections, for all loops together.", float64(e.Descriptors.SocketLimit))
}

func (e *exposition) clients() {
	c := &e.Clients
	e.byLabel("client_connections", "Open client connections.", "state",
		map[string]int64{"reading": c.Reading, "writing": c.Writing, "waiting": c.Waiting, "streaming": c.Streaming})
	e.single("client_connections_accepted_total", "Client connections accepted.", float64(c.Accepted))
	e.single("client_connections_handled_total", "Client connections accepted and not dropped for a limit.", float64(c.Handled))
	e.single("client_requests_total", "Requests from clients.", float64(c.Requests))
	e.byLabel("client_responses_total", "Responses to clients, by status class.", "class", c.Responses)
	e.byLabel("client_outcomes_total", "Requests from clients, by what the client got.", "outcome", maps.Collect(c.Outcomes.All))
}

func (e *exposition) verdicts() {
	e.Family("verdict", "1 for each verdict that holds now.")
	seen := map[metric.Labels]bool{}
	for _, v := range e.Verdicts {
		labels := none.With("kind", string(v.Kind)).With("severity", string(v.Severity)).With("upstream", v.Upstream)
		if v.Site != "" && v.Sites == nil { // the worst of several may change between scrapes, which would restart an alert
			labels = labels.With("site", v.Site)
		}
		if !seen[labels] {
			seen[labels] = true
			e.Sample(labels, 1)
		}
	}
}

func eachServer[N int | int64 | Seconds](e *exposition, name, help string, value func(*Server) N) {
	e.Family("upstream_"+name, help)
	for s := range e.servers {
		e.Sample(s.labels, float64(value(s.Server)))
	}
}

func eachReason[R enumeration](e *exposition, name, help string, counts func(*pool.Counters) []int64) {
	e.Family("upstream_"+name, help)
	for s := range e.servers {
		for i, n := range counts(&s.Total) {
			e.Count(s.labels, "reason", R(i).String(), n)
		}
	}
}

func (e *exposition) serverStates() {
	e.Family("upstream_server_state", "1 for the state that the server is in, and 0 for the others.")
	for s := range e.servers {
		for _, state := range []State{Up, Down, Drained, Unhealthy, Failed, Failing} {
			value := 0.0
			if s.State == state {
				value = 1
			}
			e.Sample(s.labels.With("state", string(state)), value)
		}
	}
	e.Family("upstream_connections", "Connections to the server.")
	for s := range e.servers {
		e.Sample(s.labels.With("state", "active"), float64(s.Active))
		e.Sample(s.labels.With("state", "idle"), float64(s.Idle))
	}
	e.Family("upstream_queue_length", "Requests that wait for any server, under the queue directive.")
	for i := range e.Upstreams {
		e.Sample(none.With("upstream", e.Upstreams[i].Name), float64(e.Upstreams[i].Waiting))
	}
	eachServer(e, "queued_requests", "Requests that wait for a connection to the server.", func(s *Server) int { return s.Queued })
	eachServer(e, "needed_connections", "Connections that recent demand calls for.", func(s *Server) int { return s.Needed })
	eachServer(e, "idle_limit_seconds", "Idle time after which the server closes a connection; 0 if unknown.",
		func(s *Server) Seconds { return s.IdleLimit })
	eachServer(e, "capacity_connections", "Connections that the server serves at once; 0 if no limit was met.",
		func(s *Server) int { return s.Capacity })
}

func (e *exposition) serverCounters() {
	type C = pool.Counters
	eachServer(e, "requests_total", "Requests that got a connection to the server.", func(s *Server) int64 { return s.Total.Requests })
	eachServer(e, "reused_requests_total", "Requests that got a connection that was already open.", func(s *Server) int64 { return s.Total.Reused })
	eachServer(e, "waits_total", "Requests that had to wait for a connection.", func(s *Server) int64 { return s.Total.Queued })
	eachServer(e, "failed_dials_total", "Dials that made no connection.", func(s *Server) int64 { return s.Total.FailedDials })
	eachServer(e, "port_shortages_total", "Dials that found no free local port.", func(s *Server) int64 { return s.Total.PortFaults })
	eachReason[pool.DialReason](e, "dials_total", "Connections opened, by reason.", func(c *C) []int64 { return c.Dials[:] })
	eachReason[pool.CloseReason](e, "closes_total", "Connections closed, by reason.", func(c *C) []int64 { return c.Closes[:] })
	eachReason[pool.Fault](e, "failures_total", "Attempts that failed, by reason.", func(c *C) []int64 { return c.Failures[:] })
	eachReason[pool.Fault](e, "retries_total", "Attempts that another followed, by reason.", func(c *C) []int64 { return c.Retries[:] })
	e.Family("upstream_outcomes_total", "Attempts at the server, by how they ended.")
	for s := range e.servers {
		for outcome, n := range s.Outcomes.All {
			e.Count(s.labels, "outcome", outcome, n)
		}
	}
	e.Family("upstream_responses_total", "Attempts at the server, by $upstream_status.")
	for s := range e.servers {
		e.responses(s.labels, &s.Total.Responses)
	}
	e.Family("upstream_bytes_total", "Bytes from and to the server.")
	for s := range e.servers {
		e.Count(s.labels, "direction", "received", s.Total.Received)
		e.Count(s.labels, "direction", "sent", s.Total.Sent)
	}
	e.HistogramFamily("upstream_attempt_duration_seconds", "Time from the start of an attempt to its end.")
	for s := range e.servers {
		e.Histogram(s.labels, &s.Total.Duration)
	}
	e.HistogramFamily("upstream_connect_duration_seconds", "Time to open a connection, with any handshake.")
	for s := range e.servers {
		e.Histogram(s.labels, &s.Total.ConnectTime)
	}
	e.HistogramFamily("upstream_response_duration_seconds", "Time from the start of an attempt to the response's header.")
	for s := range e.servers {
		e.Histogram(s.labels, &s.Total.ResponseTime)
	}
}

// ports are by destination, which several upstreams may share.
func (e *exposition) ports() {
	var destinations []*Server
	for s := range e.servers {
		if s.Ports != nil {
			destinations = append(destinations, s.Server)
		}
	}
	slices.SortFunc(destinations, func(a, b *Server) int { return strings.Compare(a.Address, b.Address) })
	destinations = slices.CompactFunc(destinations, func(a, b *Server) bool { return a.Address == b.Address })
	family := func(name, help string, value func(*Ports) int) {
		e.Family("destination_"+name, help)
		for _, s := range destinations {
			e.Sample(none.With("server", s.Address), float64(value(s.Ports)))
		}
	}
	family("time_wait_sockets", "This machine's sockets in TIME_WAIT towards the server.", func(p *Ports) int { return p.TimeWait })
	family("free_ports", "Local ports that a new connection to the server could take.", func(p *Ports) int { return p.Free })
	family("max_ports", "Size of the range of local ports.", func(p *Ports) int { return p.Range })
}
