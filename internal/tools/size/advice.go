package size

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A Report is the answer, as --json prints it.
type Report struct {
	Log       *LogSummary `json:"log,omitempty"`
	Notes     []string    `json:"notes,omitempty"`
	Upstreams []Advice    `json:"upstreams"`
}

// A LogSummary counts the lines that are not blank.
type LogSummary struct {
	Replayed     int64  `json:"replayed"`
	NotProxied   int64  `json:"not_proxied"`
	Skipped      int64  `json:"skipped"`
	FirstSkipped string `json:"first_skipped,omitempty"`

	vague bool
}

// Advice is the answer for one upstream block.
type Advice struct {
	Name string `json:"name"`
	// Keepalive is the size to write, and Written the one in the configuration.
	Keepalive int `json:"keepalive"`
	Written   int `json:"written,omitempty"`
	// Needed is Keepalive before it was rounded up.
	Needed int `json:"needed"`

	Requests int64   `json:"requests"`
	Rate     float64 `json:"requests_per_second"`
	// PeakRate is that of the busiest minute. The rows are for it.
	PeakRate float64 `json:"peak_requests_per_second"`
	Latency  float64 `json:"latency_seconds"`
	Workers  int     `json:"workers"`
	Servers  int     `json:"servers"`
	// Connections is the most that one server may have open, at the recommended size.
	Connections int `json:"connections_per_server"`

	Rows     []Row    `json:"sizes"`
	Auto     Row      `json:"auto"`
	Warnings []string `json:"warnings,omitempty"`
}

// A Row is what one size leads to.
type Row struct {
	Keepalive int     `json:"keepalive"`
	Reuse     float64 `json:"reuse"`
	Dials     float64 `json:"new_connections_per_second"`
	TimeWait  float64 `json:"time_wait"`
	// OutOfPorts tells that the busiest server's TIME_WAIT sockets outnumber the local ports.
	OutOfPorts bool `json:"out_of_ports"`
}

type traffic struct {
	rate, peak float64
	latency    time.Duration
}

const (
	// timeWait is how long Linux holds the port of a connection that we closed.
	timeWait = 60 * time.Second
	// tolerance is the share of requests that may dial for want of a larger pool.
	tolerance = 0.001
	goal      = 0.99
)

func (b *block) advise(setup Setup, t traffic) Advice {
	a := Advice{
		Name: b.name, Written: b.written, Needed: b.needed(), Requests: b.requests, Rate: t.rate, PeakRate: t.peak,
		Latency: t.latency.Seconds(), Workers: setup.Workers, Servers: len(b.servers),
	}
	a.Keepalive = roundUp(a.Needed)
	var all, most int64
	var mostActive int
	for _, s := range b.servers {
		all += s.requests
		most = max(most, s.requests)
		mostActive = max(mostActive, s.peakActive)
		a.Connections = max(a.Connections, min(s.peakOpen, s.peakActive+a.Workers*a.Keepalive))
	}
	row := func(size int, dials float64) Row {
		share := dials / float64(b.requests)
		r := Row{Keepalive: size, Reuse: 1 - share, Dials: share * t.peak, TimeWait: share * t.peak * timeWait.Seconds()}
		r.OutOfPorts = r.TimeWait*float64(most)/float64(all) > float64(setup.Ports)
		return r
	}
	sizes := slices.Concat(setup.Sizes, []int{0, a.Written, roundUp(a.Keepalive / 8), roundUp(a.Keepalive / 4), roundUp(a.Keepalive / 2), a.Keepalive, 2 * a.Keepalive})
	slices.Sort(sizes)
	for _, size := range slices.Compact(sizes) {
		a.Rows = append(a.Rows, row(size, float64(b.dials(size))))
	}
	a.Auto = row(0, b.autoDials)
	a.warn(b, setup, mostActive)
	return a
}

func (b *block) needed() int {
	size, missed := len(b.kept)-1, int64(0)
	for ; size > 1 && float64(missed+b.kept[size]) <= tolerance*float64(b.requests); size-- {
		missed += b.kept[size]
	}
	return max(size, 1)
}

// roundUp returns the next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
func roundUp(n int) int {
	for power := 1; ; power *= 2 {
		if n <= power {
			return power
		} else if n <= power+power/2 {
			return power + power/2
		}
	}
}

// Row returns the row for a size that is in the table.
func (a *Advice) Row(size int) Row {
	return a.Rows[slices.IndexFunc(a.Rows, func(r Row) bool { return r.Keepalive == size })]
}

func sizesUpTo(size int) string {
	if size == 0 {
		return "without a pool"
	}
	return fmt.Sprintf(`with "keepalive %d" or less`, size)
}

func (a *Advice) warn(b *block, setup Setup, mostActive int) {
	add := func(format string, args ...any) { a.Warnings = append(a.Warnings, fmt.Sprintf(format, args...)) }
	for _, r := range slices.Backward(a.Rows) {
		if r.OutOfPorts {
			add(`Ports run out %s: one server would need more than the %s local ports. `+
				`The log then says "Cannot assign requested address".`, sizesUpTo(r.Keepalive), grouped(float64(setup.Ports)))
			break
		}
	}
	if a.Connections > setup.Ports {
		add("One server would have more open connections than there are local ports; add servers or addresses.")
	}
	switch limit := setup.BackendWorkers; {
	case limit == 0:
	case mostActive > limit:
		add("Backend workers run out: a server gets up to %d requests at once and has %d workers. No pool size mends that.", mostActive, limit)
	case a.Connections > limit:
		add(`Backend workers may run out: a server gets up to %d connections and has %d workers. If an idle connection holds one, `+
			`as in php-fpm, give it more workers or stay below about "keepalive %d".`,
			a.Connections, limit, max(1, min(a.Keepalive, (limit-mostActive)*a.Servers/a.Workers)))
	}
	switch best := 1 - float64(b.kept[0])/float64(b.requests); {
	case best >= goal:
	case 1/float64(b.Requests) > (1-best)/2:
		add(`No size gives more than %s reuse, because of "keepalive_requests %d". Raise that.`, percent(best), b.Requests)
	default:
		add("No size gives more than %s reuse: the other requests are the first on their connection, "+
			`or come after "keepalive_timeout %gs" has closed it.`, percent(best), math.Round(b.IdleTimeout.Seconds()*1000)/1000)
	}
}
