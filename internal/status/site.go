package status

import (
	"time"

	"warmline/internal/metric"
)

// A Site is a server block.
type Site struct {
	// Name is its first server_name, with its address if that alone would not tell it apart.
	Name  string `json:"name"`
	Where string `json:"where,omitempty"`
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
	Recent   RecentUsage  `json:"recent"`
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
