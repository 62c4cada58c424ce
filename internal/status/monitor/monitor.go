// Package monitor gathers the loops' counters into reports.
//
// It runs off the loops, and visits each only to copy numbers. It keeps two
// earlier samples, so that verdicts are about the last minute and not all time.
package monitor

import (
	"cmp"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/metric"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status"
	"warmline/internal/status/kernel"
	"warmline/internal/upstream/pool"
)

const (
	// halfWindow is how often the window's start moves up. The window is one to two of these long.
	halfWindow = 30 * time.Second
	// pointInterval and points size the history for charts.
	pointInterval = 2 * time.Second
	points        = 150
)

// A Monitor watches one worker, across reloads. Its methods block, and any goroutine but a loop may call them.
type Monitor struct {
	rt      *engine.Runtime
	version string
	started time.Time
	ticker  *time.Ticker
	closed  chan struct{}
	// supervision is outside mu, which is held while a loop that may be stuck is asked.
	supervision atomic.Pointer[status.Supervision]

	ledger metric.Ledger
	// roster is read by the next load. Its books are under mu.
	roster atomic.Pointer[roster]

	mu sync.Mutex
	// backends has the upstreams of each block.
	backends []*upstreams.Set
	// windowStart is the sample that verdicts count from, and nextStart the one that takes its place.
	windowStart, nextStart *sample
	lastPoint              *sample
	history                []status.Point
	machine                machine
	// batch receives the sheets of one visit to a loop.
	batch  []metric.Sheet
	latest *edition
	// lent are the editions that are being read, oldest first.
	lent []*edition
	// spare is the storage of an edition that nobody reads any more, or nil.
	spare *storage
	// spareSample is one that nothing is counted from any more, or nil.
	spareSample *sample
}

// Keep returns the worker's monitor, which will watch backends once the
// configuration starts. It keeps a history only while charted says so then.
func Keep(b *httpd.Builder, backends []*upstreams.Set, version string, charted *bool) *Monitor {
	m := engine.Keep(b, "monitor", func() *Monitor { return newMonitor(b.Runtime, version) })
	var sites *roster
	b.Prepare(func() error {
		sites = enrol(b, m.ledger, m.roster.Load())
		return nil
	})
	b.Finish(func() error {
		sites.listCertificates()
		return nil
	})
	b.OnStart(func() { m.watch(sites, backends, *charted) })
	return m
}

func newMonitor(rt *engine.Runtime, version string) *Monitor {
	m := &Monitor{rt: rt, version: version, closed: make(chan struct{}), ledger: make(metric.Ledger, len(rt.Loops))}
	m.roster.Store(new(roster))
	return m
}

// Of returns the monitor of a runtime that has started a configuration.
func Of(rt *engine.Runtime) *Monitor { return engine.AllKept[*Monitor](rt)[0] }

// Close implements [engine.Kept].
func (m *Monitor) Close() { close(m.closed) }

// SetSupervision takes the supervisor's latest news.
func (m *Monitor) SetSupervision(s status.Supervision) { m.supervision.Store(&s) }

// Supervision returns the supervisor's latest news. It does not block.
func (m *Monitor) Supervision() status.Supervision {
	if s := m.supervision.Load(); s != nil {
		return *s
	}
	return status.Supervision{}
}

func (m *Monitor) watch(sites *roster, backends []*upstreams.Set, charted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backends = backends
	m.spareSample = nil // it may be for far more servers
	m.roster.Swap(sites).giveWayTo(sites)
	m.restoreDrains()
	m.saveDrains()    // the configuration may have dropped a drained server
	m.restartWindow() // what the old configuration did is no evidence against the new one
	m.spare = nil     // it may be for far more sites
	interval := pointInterval
	if !charted {
		interval = halfWindow
		m.lastPoint = nil
		m.history = nil
	} else if m.lastPoint == nil {
		m.lastPoint = m.windowStart
	} else {
		return // frequent reloads must not put the next point off
	}
	if m.ticker != nil {
		m.ticker.Reset(interval)
		return
	}
	m.started = time.Now()
	m.ticker = time.NewTicker(interval)
	go m.run()
}

func (m *Monitor) restartWindow() {
	m.windowStart = m.sample()
	m.nextStart = m.windowStart
	m.roster.Load().clearWindow()
	m.retireLatest()
}

func (m *Monitor) run() {
	defer m.ticker.Stop()
	for {
		select {
		case <-m.ticker.C:
			m.tick()
		case <-m.closed:
			return
		}
	}
}

func (m *Monitor) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.sample()
	defer m.discard(now)
	defer m.discard(m.windowStart)
	defer m.discard(m.lastPoint)
	if len(m.lent) == 0 {
		m.retireLatest()
	}
	if now.time.Sub(m.nextStart.time) > halfWindow-pointInterval/2 {
		m.windowStart = m.nextStart
		m.nextStart = now
		m.roster.Load().advanceWindow()
	}
	if m.lastPoint != nil {
		m.history = append(m.history[max(0, len(m.history)-points+1):], now.pointSince(m.lastPoint))
		m.lastPoint = now
	}
}

func (s *sample) pointSince(earlier *sample) status.Point {
	p := status.Point{Time: s.time.Unix()}
	var sum pool.Counters
	var times metric.Spread
	for _, u := range s.upstreams {
		p.Queued += u.waiting
		for _, server := range u.servers {
			p.Active += server.active
			p.Idle += server.idle
			p.Queued += server.queued
			sum.Add(&server.total, 1)
			before := cmp.Or(earlier.servers[server.id], &unknownServer)
			sum.Add(&before.total, -1)
			if server.answeredSince(before) {
				server.addTimesSince(before, &times)
			}
		}
	}
	span := max(s.time.Sub(earlier.time), time.Millisecond)
	outcomes := service(&s.outcomes, &earlier.outcomes).Windowed
	p.ServedPerSecond = float64(outcomes[metric.Served]) / span.Seconds()
	p.UnservedPerSecond = float64(outcomes.Unserved()) / span.Seconds()
	r := status.Summarize(&sum, &times, status.InSeconds(span))
	p.RequestsPerSecond = r.RequestsPerSecond
	p.DialsPerSecond = r.DialsPerSecond
	p.Reuse = r.Reuse
	p.P50 = r.P50
	p.P99 = r.P99
	return p
}

// History returns the last minutes, oldest first.
func (m *Monitor) History() []status.Point {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history)
}

// Report returns the present state, for the caller to keep. Regular readers use [Monitor.Lend].
func (m *Monitor) Report() *status.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report(new(storage))
}

func (m *Monitor) report(s *storage) *status.Report {
	now := m.sample()
	defer m.discard(now)
	s.empty(m.roster.Load(), now)
	r := &status.Report{
		Version: m.version, Time: now.time, Started: m.started, Reloads: m.rt.Generations() - 1, Loops: len(m.rt.Loops),
		Window:  status.InSeconds(now.time.Sub(m.windowStart.time)),
		Clients: now.clients, Counters: now.counters,
	}
	r.Clients.Service = service(&now.outcomes, &m.windowStart.outcomes)
	r.Clients.Hanging = now.hanging
	r.Supervision = m.Supervision()
	r.ACME = acmeCertificates(m.rt, now.time)
	m.machine.refresh(now)
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt64 { // a negative argument only asks
		r.MemoryLimit = limit
	}
	r.Memory = status.Memory{Resident: kernel.Resident(), Heap: heapInUse()}
	r.Sites = m.roster.Load().describe(s, now, r.Window)
	r.Certificates = m.roster.Load().certificates
	r.Goroutines = runtime.NumGoroutine()
	r.Descriptors = status.Descriptors{Open: m.machine.open, Limit: m.machine.limit, Sockets: now.sockets, SocketLimit: now.socketLimit}
	r.Upstreams = m.describeUpstreams(s, now)
	r.Complete(&s.scratch)
	return r
}

func (m *Monitor) describeUpstreams(into *storage, now *sample) []status.Upstream {
	for i, u := range now.upstreams {
		yieldNowAndThen(i)
		first := len(into.servers)
		for _, server := range u.servers {
			described := keep(&into.servers, server.since(m.windowStart, now, into))
			described.Ports = m.machine.towards(server.addr)
		}
		keep(&into.upstreams, u.since(m.windowStart)).Servers = into.servers[first:]
	}
	return into.upstreams
}

func heapInUse() int64 {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	return int64(heap[0].Value.Uint64())
}
