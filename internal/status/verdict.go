package status

import (
	"cmp"
	"slices"
	"time"
)

// A Verdict says in plain sentences what the counters mean. Text between backticks is configuration or a command.
type Verdict struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Upstream string   `json:"upstream,omitempty"`
	// Servers are those that it is about, unless it is about the whole upstream.
	Servers []string `json:"servers,omitempty"`
	// Upstreams lists all that it touches, if there are several.
	Upstreams []string `json:"upstreams,omitempty"`
	// Site and Route are those that suffer most, and Sites lists all that do, if there are several.
	Site     string    `json:"site,omitempty"`
	Route    string    `json:"route,omitempty"`
	Sites    []string  `json:"sites,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Summary  string    `json:"summary"`
	Evidence string    `json:"evidence"`
	Fix      string    `json:"fix,omitempty"`
	// Where is the file and line to change.
	Where string `json:"where,omitempty"`
}

// A Kind names a verdict, for programs.
type Kind string

// The kinds of verdict.
const (
	AllWell             Kind = "all_well"
	NoTraffic           Kind = "no_traffic"
	RequestsFailing     Kind = "requests_failing"
	RouteFailing        Kind = "route_failing"
	LimitRefusing       Kind = "limit_refusing"
	CacheFailing        Kind = "cache_failing"
	CertificateExpiring Kind = "certificate_expiring"
	ServerSlow          Kind = "server_slow"
	ReloadRefused       Kind = "reload_refused"
	WorkerCrashed       Kind = "worker_crashed"
	SupervisorGone      Kind = "supervisor_gone"
	ACMEFailing         Kind = "acme_failing"
	PoolTooSmall        Kind = "pool_too_small"
	NoUpstream          Kind = "no_upstream"
	PoolOff             Kind = "pool_off"
	RequestClose        Kind = "request_close"
	RetiredEarly        Kind = "retired_early"
	BackendCloses       Kind = "backend_closes"
	BackendRequestLimit Kind = "backend_request_limit"
	BackendIdleTimeout  Kind = "backend_idle_timeout"
	StrayBytes          Kind = "stray_bytes"
	StaleConnections    Kind = "stale_connections"
	PinnedWorkers       Kind = "pinned_workers"
	ServerFailing       Kind = "server_failing"
	NoServers           Kind = "no_servers"
	PortsLow            Kind = "ports_low"
	DescriptorsLow      Kind = "descriptors_low"
	UnevenLoad          Kind = "uneven_load"
)

// A Severity says how much a verdict matters.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // many requests are not served
	Warning  Severity = "warning"  // some are not, or something should be changed
	OK       Severity = "ok"
	Notice   Severity = "notice" // worth knowing, and coped with
)

var severityOrder = []Severity{Critical, Warning, OK, Notice}

// A reportRule returns what it finds wrong with the server as a whole.
type reportRule func(*Report) []Verdict

// An upstreamRule returns what it finds wrong with an upstream as a whole.
type upstreamRule func(*Report, *Upstream) []Verdict

// A serverRule returns a verdict whose Summary lacks its subject, or nil.
type serverRule func(*Report, *Server) *Verdict

var (
	reportRules = []reportRule{incidents, slowServers, cacheFailing, workerCrashed, supervisorGone, reloadRefused,
		acmeFailing, descriptorsLow, certificatesExpiring}
	upstreamRules = []upstreamRule{requestClose, poolOff, noUpstream, poolTooSmall, retiredEarly, unevenLoad}
	serverRules   = []serverRule{portsLow, staleConnections, strayBytes, pinnedWorkers,
		backendCloses, backendRequestLimit, backendIdleTimeout}
)

func judge(r *Report, scratch *Scratch) []Verdict {
	r.routes = scratch.liveRoutes(r)
	defer func() { r.routes = nil }()
	var verdicts []Verdict
	for _, rule := range reportRules {
		verdicts = append(verdicts, rule(r)...)
	}
	for i := range r.Upstreams {
		u, first := &r.Upstreams[i], len(verdicts)
		for _, rule := range upstreamRules {
			verdicts = append(verdicts, rule(r, u)...)
		}
		for j := first; j < len(verdicts); j++ {
			verdicts[j].Upstream = u.Name
		}
	}
	for _, rule := range serverRules {
		for _, group := range groupFaults(rule.faults(r)) {
			verdicts = append(verdicts, group.verdict())
		}
	}
	if !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Severity != Notice }) {
		verdicts = append(verdicts, allWell(r))
	}
	slices.SortStableFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) })
	return verdicts
}

func (s Severity) rank() int { return slices.Index(severityOrder, s) }

// raise makes a verdict at least so severe.
func (v *Verdict) raise(to Severity) {
	if to != OK && to.rank() < v.Severity.rank() {
		v.Severity = to
	}
}

// leastEvidence is how often something must have happened to be more than chance.
const leastEvidence = 10

// matters tells whether so many needless closes cost a hundredth of the reuse.
func matters(closes, requests int64) bool { return closes >= leastEvidence && closes*100 >= requests }

// IsCritical tells whether any verdict is.
func (r *Report) IsCritical() bool {
	return slices.ContainsFunc(r.Verdicts, func(v Verdict) bool { return v.Severity == Critical })
}
