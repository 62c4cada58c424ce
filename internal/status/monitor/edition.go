package monitor

import (
	"slices"
	"time"

	"warmline/internal/metric"
	"warmline/internal/status"
)

// An edition is a report that is lent out, so that the next can use its memory.
// With thousands of sites, each report would otherwise start the garbage collector, which delays the loops.
type edition struct {
	report  *status.Report
	storage *storage
	readers []*reader
}

// A reader is one call of [Monitor.Lend].
type reader struct{ recall func() }

// storage holds the parts of a report that grow with the number of sites and servers.
type storage struct {
	upstreams []status.Upstream
	servers   []status.Server
	spreads   stock[metric.Spread]
	sites     []status.Site
	routes    []status.Route
	usages    []status.Usage
	healths   []status.Health
	scratch   status.Scratch
}

// empty makes room at once, so that nothing moves while the report is written.
func (s *storage) empty(r *roster, now *sample) {
	var routes, usages, healths int
	for _, site := range r.sites {
		parts := 0
		for _, route := range site.routes {
			if route.books.totals != nil {
				parts++
			}
			if route.books.live != nil {
				healths++
			}
		}
		routes += parts
		usages += parts
		if parts > 1 || site.removed.totals != nil {
			usages++
		}
	}
	sites := len(r.sites) + 1 // never nil, which JSON has as null
	growth := shortfall(s.sites, sites) + shortfall(s.routes, routes) + shortfall(s.usages, usages) + shortfall(s.healths, healths)
	growth *= 2 // the verdicts and the formats take up to as much again
	upstreams, servers := len(now.upstreams)+1, now.serverStock.used+1
	growth += shortfall(s.upstreams, upstreams) + shortfall(s.servers, servers) + s.spreads.shortfall(now.spreadStock.used)
	allowGrowth(growth)
	s.upstreams = slices.Grow(s.upstreams[:0], upstreams)
	s.servers = slices.Grow(s.servers[:0], servers)
	s.spreads.empty()
	s.sites = slices.Grow(s.sites[:0], sites)
	s.routes = slices.Grow(s.routes[:0], routes)
	s.usages = slices.Grow(s.usages[:0], usages)
	s.healths = slices.Grow(s.healths[:0], healths)
}

// keep appends an item, and returns where it is.
func keep[T any](items *[]T, item T) *T {
	*items = append(*items, item)
	return &(*items)[len(*items)-1]
}

const (
	// While fewEditions are being read, a new one is made only once the latest is sharedFor old.
	fewEditions = 2
	sharedFor   = time.Second
	// With mostEditions being read, the oldest is recalled to make room.
	mostEditions = 8
)

// Lend calls read with the state as of a moment or later; in a flood of calls, up to a second earlier.
// The report is shared, must not be changed, and is good only until read returns.
// If it is kept for too long, recall is called, on any goroutine, to have read return soon.
func (m *Monitor) Lend(asOf time.Time, read func(*status.Report), recall func()) {
	r := &reader{recall}
	e := m.borrow(asOf, r)
	defer m.giveBack(e, r)
	read(e.report)
}

func (m *Monitor) borrow(asOf time.Time, r *reader) *edition {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.lent) >= fewEditions {
		asOf = asOf.Add(-sharedFor)
	}
	if m.latest == nil || m.latest.report.Time.Before(asOf) {
		m.retireLatest()
		s := m.spare
		m.spare = nil
		if s == nil {
			s = new(storage)
		}
		m.latest = &edition{report: m.report(s), storage: s}
	}
	if len(m.latest.readers) == 0 {
		m.lent = append(m.lent, m.latest)
	}
	m.latest.readers = append(m.latest.readers, r)
	if len(m.lent) > mostEditions {
		for _, slow := range m.lent[0].readers {
			slow.recall()
		}
		m.lent = slices.Delete(m.lent, 0, 1)
	}
	return m.latest
}

func (m *Monitor) giveBack(e *edition, r *reader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.readers = slices.DeleteFunc(e.readers, func(other *reader) bool { return other == r })
	if len(e.readers) > 0 {
		return
	}
	m.lent = slices.DeleteFunc(m.lent, func(other *edition) bool { return other == e })
	if e != m.latest {
		m.spare = e.storage
	}
}

func (m *Monitor) retireLatest() {
	if m.latest != nil && len(m.latest.readers) == 0 {
		m.spare = m.latest.storage
	}
	m.latest = nil
}
