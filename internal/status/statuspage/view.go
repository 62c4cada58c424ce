package statuspage

import (
	"io"
	"math"
	"strconv"
	"time"

	"warmline/internal/status"
	"warmline/internal/status/jsonstream"
)

// A view is what the page shows, and no more: it is fetched again and again, and
// the report is over ten times as large. Its JSON belongs to the page, and is not published.
// The members "sites" and "upstreams", which are lists of rows, follow these.
type view struct {
	Version     string           `json:"version"`
	Time        time.Time        `json:"time"`
	Started     time.Time        `json:"started"`
	Reloads     int              `json:"reloads"`
	Connections int64            `json:"connections"`
	Memory      int64            `json:"memory"`
	Window      figure           `json:"window"`
	Verdicts    []status.Verdict `json:"verdicts"`
	History     history          `json:"history"`
}

// A row is a site, a route, an upstream or a server. What is zero is left out.
type row struct {
	Name  string       `json:"name"`
	Notes []string     `json:"notes,omitempty"`
	State status.State `json:"state,omitempty"`
	// Rows are a site's routes, or an upstream's servers.
	Rows []row `json:"rows,omitempty"`

	// These cover the window.
	Requests int64   `json:"requests,omitempty"`
	Unserved int64   `json:"unserved,omitempty"`
	Rate     figure  `json:"rate,omitempty"`
	P50      *figure `json:"p50,omitempty"`
	P99      *figure `json:"p99,omitempty"`

	// These are of sites and routes, since the start.
	Total     int64   `json:"total,omitempty"`
	Errors    int64   `json:"errors,omitempty"`
	Cut       int64   `json:"cut,omitempty"`
	GaveUp    int64   `json:"gaveUp,omitempty"`
	Limited   int64   `json:"limited,omitempty"`
	CacheHits *figure `json:"cacheHits,omitempty"`

	// These are of upstreams and servers.
	Reuse     *figure `json:"reuse,omitempty"`
	Dials     figure  `json:"dials,omitempty"`
	Active    int     `json:"active,omitempty"`
	Idle      int     `json:"idle,omitempty"`
	Queued    int     `json:"queued,omitempty"`
	TimeWait  int     `json:"timeWait,omitempty"`
	IdleLimit figure  `json:"idleLimit,omitempty"`
	Capacity  int     `json:"capacity,omitempty"`
}

// history has a list for each line of the charts.
type history struct {
	Time     []int64   `json:"time"`
	Served   []figure  `json:"served"`
	Unserved []figure  `json:"unserved"`
	P50      []*figure `json:"p50"`
	P99      []*figure `json:"p99"`
	Rate     []figure  `json:"rate"`
	Dials    []figure  `json:"dials"`
	Reuse    []*figure `json:"reuse"`
	Active   []int     `json:"active"`
	Idle     []int     `json:"idle"`
	Queued   []int     `json:"queued"`
}

// A figure is a number with no more digits than the page shows.
type figure float64

func rounded[T ~float64](value T) figure {
	if value >= 1000 {
		return figure(math.Round(float64(value)))
	}
	var room [32]byte
	short, _ := strconv.ParseFloat(string(strconv.AppendFloat(room[:0], float64(value), 'e', 3, 64)), 64)
	return figure(short)
}

func optional[T ~float64](value *T) *figure {
	if value == nil {
		return nil
	}
	return new(rounded(*value))
}

func writeView(out io.Writer, r *status.Report, points []status.Point) {
	v := &view{
		Version: r.Version, Time: r.Time, Started: r.Started, Reloads: r.Reloads, Window: rounded(r.Window), Verdicts: r.Verdicts,
		Connections: r.Clients.Reading + r.Clients.Writing + r.Clients.Waiting + r.Clients.Streaming, Memory: r.Memory.Resident,
	}
	for i := range points {
		v.History.add(&points[i])
	}
	var current row // each takes the place of the one before
	w := jsonstream.New(out)
	w.Object(v, func() {
		jsonstream.List(w, "sites", r.Sites, func(site *status.Site) {
			if site.Name != ownName {
				current = siteRow(site, current.Rows[:0])
				w.Value(&current)
			}
		})
		jsonstream.List(w, "upstreams", r.Upstreams, func(u *status.Upstream) {
			current = upstreamRow(u, current.Rows[:0])
			w.Value(&current)
		})
	})
	w.Close()
}

func siteRow(site *status.Site, room []row) row {
	r := usageRow(site.Name, site.Usage)
	r.Rows = room
	for _, route := range site.Routes {
		r.Rows = append(r.Rows, usageRow(route.Name, route.Usage))
	}
	return r
}

func usageRow(name string, u *status.Usage) row {
	if u == nil {
		return row{Name: name}
	}
	r := row{
		Name: name, Requests: u.Recent.Requests, Unserved: u.Recent.Unserved, Rate: rounded(u.Recent.RequestsPerSecond),
		P50: optional(u.Recent.P50), P99: optional(u.Recent.P99),
		Total: u.Requests, Errors: u.Outcomes.Error, Cut: u.Outcomes.Cut, GaveUp: u.Outcomes.GaveUp, Limited: u.Outcomes.Limited,
	}
	hits := u.Cache.Hit + u.Cache.Stale + u.Cache.Updating + u.Cache.Revalidated
	if all := hits + u.Cache.Miss + u.Cache.Bypass + u.Cache.Expired; all > 0 {
		r.CacheHits = new(rounded(float64(hits) / float64(all)))
	}
	return r
}

func upstreamRow(u *status.Upstream, room []row) row {
	r := trafficRow(u.Name, &u.Traffic)
	r.Rows = room
	r.Notes = []string{"keepalive " + u.Keepalive}
	for i := range u.Servers {
		r.Rows = append(r.Rows, serverRow(&u.Servers[i]))
	}
	return r
}

func serverRow(s *status.Server) row {
	r := trafficRow(s.Address, &s.Traffic)
	r.State = s.State
	r.IdleLimit = rounded(s.IdleLimit)
	r.Capacity = s.Capacity
	if s.Ports != nil {
		r.TimeWait = s.Ports.TimeWait
	}
	if s.Name != s.Address && s.Name != "" {
		r.Notes = append(r.Notes, s.Name)
	}
	if s.Backup {
		r.Notes = append(r.Notes, "backup")
	}
	if s.Weight > 1 {
		r.Notes = append(r.Notes, "weight "+strconv.Itoa(s.Weight))
	}
	return r
}

// trafficRow counts the requests that hang as not served, as the verdicts do.
func trafficRow(name string, t *status.Traffic) row {
	return row{
		Name: name, Requests: t.Windowed.Total() + t.Hanging, Unserved: t.Recent.Unserved + t.Hanging,
		Rate: rounded(t.Recent.RequestsPerSecond), P50: optional(t.Recent.P50), P99: optional(t.Recent.P99),
		Reuse: optional(t.Recent.Reuse), Dials: rounded(t.Recent.DialsPerSecond), Active: t.Active, Idle: t.Idle, Queued: t.Queued,
	}
}

func (h *history) add(p *status.Point) {
	h.Time = append(h.Time, p.Time)
	h.Served = append(h.Served, rounded(p.ServedPerSecond))
	h.Unserved = append(h.Unserved, rounded(p.UnservedPerSecond))
	h.P50 = append(h.P50, optional(p.P50))
	h.P99 = append(h.P99, optional(p.P99))
	h.Rate = append(h.Rate, rounded(p.RequestsPerSecond))
	h.Dials = append(h.Dials, rounded(p.DialsPerSecond))
	h.Reuse = append(h.Reuse, optional(p.Reuse))
	h.Active = append(h.Active, p.Active)
	h.Idle = append(h.Idle, p.Idle)
	h.Queued = append(h.Queued, p.Queued)
}
