// Package status is what warmline says of itself: a [Report], the verdicts
// drawn from it, and its forms for Prometheus and for a terminal.
//
// Everything here is a plain function of numbers. Package monitor gathers them.
package status

import (
	"syscall"
	"time"

	"warmline/internal/metric"
	"warmline/internal/upstream/pool"
)

// A Report is the state of a worker at one moment. Its JSON names are published.
type Report struct {
	Version string    `json:"version"`
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	Reloads int       `json:"reloads"`
	Loops   int       `json:"loops"`
	// Goroutines includes one for each request in flight.
	Goroutines int `json:"goroutines"`
	// MemoryLimit is the number of bytes that the collector tries to stay under, or 0.
	MemoryLimit int64 `json:"memory_limit_bytes"`
	// Window is the span that verdicts and recent figures cover.
	Window       Seconds       `json:"window_seconds"`
	Verdicts     []Verdict     `json:"verdicts"`
	Clients      Clients       `json:"clients"`
	Supervision  Supervision   `json:"supervision"`
	Descriptors  Descriptors   `json:"descriptors"`
	Memory       Memory        `json:"memory"`
	Sites        []Site        `json:"sites"`
	Certificates []Certificate `json:"certificates"`
	Upstreams    []Upstream    `json:"upstreams"`
	Counters     []Counter     `json:"counters"`
	History      []Point       `json:"history,omitempty"`

	ACME []ACMECertificate `json:"acme,omitempty"`
	// routes is there while verdicts are drawn.
	routes *liveRoutes
}

// Seconds is a duration as JSON and Prometheus have it.
type Seconds float64

// InSeconds converts a duration.
func InSeconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Clients counts the connections and requests of clients.
type Clients struct {
	Reading int64 `json:"reading"`
	Writing int64 `json:"writing"`
	Waiting int64 `json:"waiting"`
	// Streaming counts the stream block's sessions in progress.
	Streaming int64 `json:"streaming"`
	Accepted  int64 `json:"accepted"`
	Handled   int64 `json:"handled"`
	Requests  int64 `json:"requests"`
	// Responses counts by class, "1xx" to "5xx".
	Responses map[string]int64 `json:"responses"`
	Service
}

// Descriptors says how near the worker is to its limits.
type Descriptors struct {
	Open  int `json:"open"`
	Limit int `json:"limit"`
	// Sockets are those that count against SocketLimit, which is worker_connections for all loops.
	Sockets     int `json:"sockets"`
	SocketLimit int `json:"socket_limit"`
}

// A Counter is a module's own metric. Without a label, its one value is under "".
type Counter struct {
	Name   string           `json:"name"`
	Help   string           `json:"-"`
	Label  string           `json:"label,omitempty"`
	Values map[string]int64 `json:"values"`
}

// An Upstream is an upstream block, an address in a *_pass directive, or all addresses from variables.
type Upstream struct {
	Name string `json:"name"`
	// Where is the file and line of its keepalive directive, or else of itself.
	Where     string `json:"where,omitempty"`
	Method    string `json:"method"`
	Keepalive string `json:"keepalive"`
	Traffic
	Servers []Server `json:"servers"`

	Policy pool.Policy `json:"-"`
	// BlockAt is where the block opens, or "" if there is none.
	BlockAt string `json:"-"`
	// Peak is the most requests that one loop has lately had in flight.
	Peak int `json:"-"`
	// Waiting counts the requests that have no server yet, under the queue directive.
	Waiting     int               `json:"-"`
	CloseCauses []pool.CloseCause `json:"-"`
}

// A State is the last thing known about a server.
type State string

// The states of a server.
const (
	Up        State = "up"
	Down      State = "down"      // marked so in the configuration
	Drained   State = "drained"   // by the operator
	Unhealthy State = "unhealthy" // it fails a health check
	Failed    State = "failed"    // it has reached max_fails
	Failing   State = "failing"   // it still gets requests, but the last thing known of it is that it does not serve them
)

// A Server is one address of an upstream.
type Server struct {
	Address string `json:"address"`
	// Name is what the configuration calls it.
	Name   string `json:"name"`
	State  State  `json:"state"`
	Weight int    `json:"weight"`
	Backup bool   `json:"backup"`
	Traffic
	// Needed is how many connections recent demand calls for.
	Needed int `json:"needed"`
	// IdleLimit and Capacity are 0 until they are learned.
	IdleLimit Seconds `json:"idle_limit_seconds"`
	Capacity  int     `json:"capacity"`
	// Quirks names the ways in which it was seen to make reuse unsafe.
	Quirks []string `json:"quirks,omitempty"`
	// Ports is nil for a Unix socket, and if the kernel does not tell.
	Ports *Ports `json:"ports,omitempty"`

	// Unreachable tells that it has not answered since a connection to it last failed.
	Unreachable bool `json:"-"`
	// ClosedWhenIdle tells that it has closed an idle connection, whether for a timeout or because it stopped.
	ClosedWhenIdle bool `json:"-"`
	// Steady tells that it was up when the window began, too.
	Steady bool `json:"-"`
	// DialErrno is why a connection to it last failed, or 0 if it was in a handshake.
	DialErrno syscall.Errno `json:"-"`
	// Pace is the response times of the last few seconds.
	Pace        metric.Histogram `json:"-"`
	MaxFails    int              `json:"-"`
	FailTimeout time.Duration    `json:"-"`
}

// Ports accounts for the machine's local ports towards one destination.
type Ports struct {
	TimeWait int `json:"time_wait"`
	Free     int `json:"free"`
	Range    int `json:"range"`
}

// A Point is two seconds of all upstreams together, for charts. What had no requests is nil.
type Point struct {
	Time              int64    `json:"time"`
	RequestsPerSecond float64  `json:"requests_per_second"`
	DialsPerSecond    float64  `json:"dials_per_second"`
	Reuse             *float64 `json:"reuse"`
	Active            int      `json:"active"`
	Idle              int      `json:"idle"`
	Queued            int      `json:"queued"`
	P50               *Seconds `json:"response_p50_seconds"`
	P99               *Seconds `json:"response_p99_seconds"`
	// These two are of clients' requests, whether or not a backend had a part in them.
	ServedPerSecond   float64 `json:"served_per_second"`
	UnservedPerSecond float64 `json:"unserved_per_second"`
}

// Recent is a summary of the window. What had no requests is nil.
type Recent struct {
	RequestsPerSecond float64  `json:"requests_per_second"`
	DialsPerSecond    float64  `json:"dials_per_second"`
	Reuse             *float64 `json:"reuse"`
	Failures          int64    `json:"failures"`
	// Unserved also counts a 5xx, a response that was cut off, and a client that gave up.
	Unserved int64    `json:"unserved"`
	P50      *Seconds `json:"response_p50_seconds"`
	P99      *Seconds `json:"response_p99_seconds"`
}

// Summarize turns what was counted during a span into rates.
func Summarize(c *pool.Counters, times *metric.Spread, span Seconds) Recent {
	span = max(span, 0.001)
	r := Recent{
		RequestsPerSecond: float64(c.Requests) / float64(span),
		DialsPerSecond:    float64(metric.Sum(c.Dials[:])) / float64(span),
		Failures:          metric.Sum(c.Failures[:]),
	}
	if c.Requests > 0 {
		r.Reuse = new(float64(c.Reused) / float64(c.Requests))
	}
	r.P50, r.P99 = percentiles(times)
	return r
}

func percentiles(times *metric.Spread) (p50, p99 *Seconds) {
	if times == nil || times.Count() == 0 {
		return nil, nil
	}
	return new(InSeconds(times.Quantile(0.5))), new(InSeconds(times.Quantile(0.99)))
}
