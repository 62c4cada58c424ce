package monitor

import (
	"time"

	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/status"
	"warmline/internal/status/kernel"
)

// books are what the loops have counted for one route, across reloads. Each part is nil until it is needed.
type books struct {
	account *metric.Account
	totals  *totals
	// halves are the older and the newer half of the window.
	halves [2]*halfWindowCounts
	// live is from the last collection, if any loop had a sheet then.
	live *live
}

type totals struct {
	metric.Counts
	outcomes metric.Outcomes
}

// removedRoutes keeps a site's figures from falling when it loses a route.
type removedRoutes struct{ totals *totals }

// Take implements the keeper of a [metric.Account], for requests that outlast their route.
func (r *removedRoutes) Take(s *metric.Sheet, _ time.Duration) {
	r.add(&totals{s.Counts, s.Tally.Total()})
}

func (r *removedRoutes) add(t *totals) {
	if r.totals == nil {
		r.totals = new(totals)
	}
	r.totals.add(t)
}

func (t *totals) add(other *totals) {
	t.Add(&other.Counts)
	t.outcomes.Add(&other.outcomes, 1)
}

type halfWindowCounts struct {
	outcomes metric.Outcomes
	times    metric.Spread
	micros   int64
	unstored int64
}

func (h *halfWindowCounts) add(other *halfWindowCounts) {
	h.outcomes.Add(&other.outcomes, 1)
	h.times.Add(&other.times, 1)
	h.micros += other.micros
	h.unstored += other.unstored
}

type live struct {
	summary  metric.Summary
	failures [metric.Limited + 1]metric.Failure
	disk     metric.DiskFailure
	upstream string
	// collected is false until a loop has given a sheet in this collection.
	collected bool
}

func newBooks(ledger metric.Ledger) *books {
	b := &books{account: ledger.NewAccount()}
	b.account.Keeper = b
	return b
}

func (b *books) close(heir *removedRoutes) {
	b.account.Keeper = heir
	if b.totals != nil {
		heir.add(b.totals)
	}
}

// Take implements the keeper of a [metric.Account].
func (b *books) Take(s *metric.Sheet, now time.Duration) {
	if b.totals == nil {
		b.totals = new(totals)
	}
	b.totals.add(&totals{s.Counts, s.Tally.Total()})
	if s.Duration.Count() > 0 || s.Unstored > 0 {
		if b.halves[1] == nil {
			b.halves[1] = new(halfWindowCounts)
		}
		b.halves[1].add(&halfWindowCounts{s.Tally.Total(), s.Times, s.Duration.Micros, s.Unstored})
	}
	if b.live == nil {
		b.live = new(live)
	}
	b.live.add(s, now)
}

func (l *live) add(s *metric.Sheet, now time.Duration) {
	l.collected = true
	l.summary.Add(&s.Tally, now)
	for o, f := range s.Failures {
		if f.At > l.failures[o].At {
			l.failures[o] = f
		}
	}
	if s.Disk.At > l.disk.At {
		l.disk = s.Disk
	}
	if s.Upstream != "" {
		l.upstream = s.Upstream
	}
}

// visitSize is the most sheets or servers that a loop is asked for at once, so that it is never held up for long.
const visitSize = 128

// collect brings the books up to date. mostSheets is how many the loop with the most has.
func (m *Monitor) collect(mostSheets int) {
	allBooks := m.roster.Load().allBooks
	inUse := 0
	for _, b := range allBooks {
		if b.live != nil {
			*b.live = live{}
			inUse++
		}
	}
	allowGrowth((mostSheets - inUse) * booksSize)
	for _, shard := range m.rt.Shards {
		m.collectFrom(shard)
	}
	for _, b := range allBooks {
		if b.live != nil && !b.live.collected {
			b.live = nil
		}
	}
}

// booksSize is what the books of a route take once it is used.
var booksSize = sizeOf[totals]() + sizeOf[halfWindowCounts]() + sizeOf[live]()

// collectFrom lets the batch grow if there are many sheets.
func (m *Monitor) collectFrom(shard *engine.Shard) {
	if m.batch == nil {
		m.batch = make([]metric.Sheet, visitSize/16)
	}
	for next := 0; ; {
		var filled []metric.Sheet
		var now loop.Instant
		shard.Call(func() {
			now = shard.Now()
			filled, next = m.ledger.Collect(shard.ID, next, m.batch, now)
		})
		for i := range filled {
			filled[i].Account.Keeper.Take(&filled[i], now)
		}
		if len(filled) < len(m.batch) {
			return
		}
		if len(m.batch) < visitSize {
			m.batch = make([]metric.Sheet, visitSize)
		}
	}
}

// advanceWindow forgets the older half of each route's window.
func (r *roster) advanceWindow() {
	for _, b := range r.allBooks {
		older, newer := b.halves[0], b.halves[1]
		b.halves = [2]*halfWindowCounts{newer}
		if older != nil && newer != nil && *newer != (halfWindowCounts{}) { // a route in use will need another
			*older = halfWindowCounts{}
			b.halves[1] = older
		}
	}
}

func (r *roster) clearWindow() {
	for _, b := range r.allBooks {
		b.halves = [2]*halfWindowCounts{}
	}
}

// yieldNowAndThen is called with the number of each site or upstream that is worked on.
func yieldNowAndThen(i int) {
	const inARow = 256 // take about half a millisecond
	if i%inARow == inARow-1 {
		kernel.Yield()
	}
}

// describe returns the sites for a report.
func (r *roster) describe(into *storage, now *sample, window status.Seconds) []status.Site {
	for i, s := range r.sites {
		yieldNowAndThen(i)
		into.sites = append(into.sites, s.describe(into, now, window))
	}
	return into.sites
}

func (s *site) describe(into *storage, now *sample, window status.Seconds) status.Site {
	described := status.Site{Name: s.name, ServerName: status.Printable(s.key.name), Where: s.at.where()}
	first := len(into.routes)
	var all totals
	var allRecent halfWindowCounts
	parts := 0
	if s.removed.totals != nil {
		all = *s.removed.totals
		parts++
	}
	for i := range s.routes {
		r := &s.routes[i]
		b := r.books
		if b.totals == nil {
			continue
		}
		var recent halfWindowCounts
		for _, half := range b.halves {
			if half != nil {
				recent.add(half)
			}
		}
		all.add(b.totals)
		allRecent.add(&recent)
		parts++
		if b.totals.Duration.Count() > 0 || b.live != nil && b.live.upstream != "" {
			into.routes = append(into.routes, status.Route{
				Name: r.name, Where: r.at.where(), Account: b.account,
				Usage: b.totals.usage(into, &recent, window), Health: b.health(into, &recent, now),
			})
			described.Routes = into.routes[first:]
		}
	}
	if parts == 1 && len(described.Routes) == 1 {
		described.Usage = described.Routes[0].Usage
	} else if parts > 0 {
		described.Usage = all.usage(into, &allRecent, window)
	}
	return described
}

func (t *totals) usage(into *storage, recent *halfWindowCounts, window status.Seconds) *status.Usage {
	u := keep(&into.usages, status.NewUsage(&t.Counts, &t.outcomes))
	u.Recent = status.SummarizeUsage(&recent.outcomes, &recent.times, recent.micros, window)
	return u
}

func (b *books) health(into *storage, recent *halfWindowCounts, now *sample) *status.Health {
	l := b.live
	if l == nil {
		return nil
	}
	h := keep(&into.healths, status.Health{Upstream: status.Printable(l.upstream)})
	h.Service = status.Service{Windowed: recent.outcomes, Latest: l.summary.Recent, Streak: l.summary.Streak(), Since: now.wall(l.summary.Since())}
	for o, f := range l.failures {
		h.Failures[o] = f
		h.Failures[o].Name = status.Printable(f.Name)
	}
	if recent.unstored > 0 {
		h.Disk = &status.DiskTrouble{Folder: status.Printable(l.disk.Folder), Errno: l.disk.Errno, Since: now.wall(l.disk.Since), Unstored: recent.unstored}
	}
	return h
}
