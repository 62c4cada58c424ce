package status

import (
	"syscall"
	"time"

	"warmline/internal/metric"
)

// A Site is a server block.
type Site struct {
	// Name is its first server_name, with its address if that alone would not tell it apart.
	Name       string `json:"name"`
	ServerName string `json:"-"`
	Where      string `json:"where,omitempty"`
	// Usage is nil until it has had a request.
	*Usage
	// Routes are those that have had a request.
	Routes []Route `json:"routes,omitempty"`
}

// A Route is a location.
type Route struct {
	// Name is as written after "location".
	Name  string `json:"name"`
	Where string `json:"where,omitempty"`
	*Usage
	Account *metric.Account `json:"-"`
	// Health is nil if it has had no request lately.
	Health *Health `json:"-"`
}

// The names that stand for no one block.
const (
	// ServerLevel is the route of requests that reach no location.
	ServerLevel = "(server)"
	// Others is the sites, or a site's routes, beyond the most that are counted apart.
	Others = "(others)"
)

// Health is what verdicts need to know of a route.
type Health struct {
	Service
	// Failures has the latest request with each outcome.
	Failures [metric.Limited + 1]metric.Failure
	// Upstream is the one that a request was last passed to.
	Upstream string
	// Disk is nil unless its cache failed to write in the window.
	Disk *DiskTrouble
}

// DiskTrouble is a cache's failures to write.
type DiskTrouble struct {
	Folder   string
	Errno    syscall.Errno
	Since    time.Time
	Unstored int64
}

// Usage is the account of a site or a route.
type Usage struct {
	Requests      int64        `json:"requests"`
	Responses     metric.Codes `json:"responses"`
	ReceivedBytes int64        `json:"received_bytes"`
	SentBytes     int64        `json:"sent_bytes"`
	Outcomes      Outcomes     `json:"outcomes"`
	// Duration runs from a request's first byte to its response's last.
	Duration Histogram    `json:"duration"`
	Cache    CacheResults `json:"cache,omitzero"`
	Refused  Refusals     `json:"refused,omitzero"`
	// Unstored counts the responses that a cache failed to write.
	Unstored   int64       `json:"unstored,omitzero"`
	Handshakes Handshakes  `json:"tls_handshakes,omitzero"`
	Recent     RecentUsage `json:"recent"`
}

// NewUsage returns all of an account but its recent figures.
func NewUsage(c *metric.Counts, o *metric.Outcomes) Usage {
	return Usage{
		Requests: c.Duration.Count(), Responses: c.Responses, ReceivedBytes: c.Received, SentBytes: c.Sent,
		Outcomes:   Outcomes{o[metric.Served], o[metric.ServerError], o[metric.Cut], o[metric.GaveUp], o[metric.Limited]},
		Duration:   histogram(&c.Duration),
		Cache:      NewCacheResults(c.Cache[:]),
		Refused:    Refusals{c.RefusedRequests, c.RefusedConnections},
		Unstored:   c.Unstored,
		Handshakes: Handshakes{c.Handshakes[0], c.Handshakes[1], c.Handshakes[2]},
	}
}

// Handshakes counts a site's TLS handshakes.
type Handshakes struct {
	Full    int64 `json:"full"`
	Resumed int64 `json:"resumed"`
	Failed  int64 `json:"failed"`
}

// Outcomes counts requests by what their clients got.
type Outcomes struct {
	Served  int64 `json:"served"`
	Error   int64 `json:"error"`
	Cut     int64 `json:"cut"`
	GaveUp  int64 `json:"gave_up"`
	Limited int64 `json:"limited"`
}

// CacheResults counts requests by $upstream_cache_status.
type CacheResults struct {
	Miss        int64 `json:"miss"`
	Bypass      int64 `json:"bypass"`
	Expired     int64 `json:"expired"`
	Stale       int64 `json:"stale"`
	Updating    int64 `json:"updating"`
	Revalidated int64 `json:"revalidated"`
	Hit         int64 `json:"hit"`
}

// NewCacheResults undoes [CacheResults.InOrder].
func NewCacheResults(n []int64) CacheResults {
	return CacheResults{n[0], n[1], n[2], n[3], n[4], n[5], n[6]}
}

// InOrder returns the counts as [metric.CacheResults] names them.
func (c *CacheResults) InOrder() [len(metric.CacheResults)]int64 {
	return [...]int64{c.Miss, c.Bypass, c.Expired, c.Stale, c.Updating, c.Revalidated, c.Hit}
}

// Refusals counts the requests that each kind of limit has refused.
type Refusals struct {
	Requests    int64 `json:"limit_req"`
	Connections int64 `json:"limit_conn"`
}

// RecentUsage is a summary of the window. What had no requests is nil.
type RecentUsage struct {
	Requests          int64    `json:"requests"`
	RequestsPerSecond float64  `json:"requests_per_second"`
	Unserved          int64    `json:"unserved"`
	P50               *Seconds `json:"duration_p50_seconds"`
	P99               *Seconds `json:"duration_p99_seconds"`
	// Spent is the durations added up.
	Spent Seconds `json:"-"`
}

// SummarizeUsage turns what was counted during a span into rates.
func SummarizeUsage(o *metric.Outcomes, times *metric.Spread, micros int64, span Seconds) RecentUsage {
	r := RecentUsage{Requests: times.Count(), Unserved: o.Unserved(), Spent: Seconds(micros) / 1e6}
	r.RequestsPerSecond = float64(r.Requests) / float64(max(span, 0.001))
	r.P50, r.P99 = percentiles(times)
	return r
}

// A Certificate is one that sites show to their clients.
type Certificate struct {
	File    string    `json:"file"`
	Subject string    `json:"subject"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	Where   string    `json:"where"`
	Sites   []string  `json:"sites"`
}

// Memory is what the worker holds.
type Memory struct {
	Resident int64 `json:"resident_bytes"`
	Heap     int64 `json:"heap_bytes"`
}
