package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/netaddr"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status"
	"warmline/internal/tls/tlsconn"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
)

// A sample is the counters at one moment.
type sample struct {
	time     time.Time
	clock    loop.Instant
	clients  status.Clients
	outcomes metric.Summary
	// hanging counts the clients that wait while nobody at all is answered.
	hanging              int64
	handshakes           []tlsconn.Queues
	sockets, socketLimit int
	counters             []status.Counter
	upstreams            []*upstreamSample
	byPool               map[*pool.Pool]*upstreamSample
	servers              map[serverID]*serverSample
	stocks
}

// stocks hold the parts of a sample that grow with the number of servers.
type stocks struct {
	upstreamStock stock[upstreamSample]
	serverStock   stock[serverSample]
	spreadStock   stock[metric.Spread]
}

type upstreamSample struct {
	policy        *pool.Policy
	method        string
	opening       conf.Pos
	peak, waiting int
	pool          *pool.Pool
	servers       []*serverSample
	// askedCloses is by loop.
	askedCloses []askedCloses
}

// A askedCloses is how many requests have asked for a close, and why the last one did.
type askedCloses struct {
	closes int64
	causes []pool.CloseCause
}

// A serverID tells servers apart across samples.
type serverID struct {
	pool *pool.Pool
	dest *pool.Dest
}

type serverSample struct {
	id serverID
	// key is nil for the one that stands for all addresses from variables.
	key                  *pool.Dest
	addr                 netaddr.Addr
	name                 string
	state                status.State
	weight               int
	backup               bool
	active, idle, queued int
	learned              pool.Status
	total                pool.Counters
	outcomes             metric.Summary
	hangs                bool
	maxFails             int
	failTimeout          time.Duration
	// times is nil until it has answered.
	times     *metric.Spread
	pace      metric.Histogram
	dialErrno syscall.Errno
}

// unknownServer stands for one that an earlier sample lacks.
var unknownServer serverSample

// emptySample uses the memory of the spare sample, if there is one.
func (m *Monitor) emptySample() *sample {
	s := m.spareSample
	m.spareSample = nil
	if s == nil {
		s = &sample{byPool: map[*pool.Pool]*upstreamSample{}, servers: map[serverID]*serverSample{}}
	}
	if earlier := m.nextStart; earlier != nil {
		servers := len(earlier.servers)
		allowGrowth(s.upstreamStock.shortfall(len(earlier.byPool)) + s.serverStock.shortfall(servers) + s.spreadStock.shortfall(servers))
	}
	clear(s.byPool)
	clear(s.servers)
	s.upstreamStock.empty()
	s.serverStock.empty()
	s.spreadStock.empty()
	*s = sample{time: time.Now(), clock: loop.Clock(), upstreams: s.upstreams[:0], byPool: s.byPool, servers: s.servers, stocks: s.stocks}
	return s
}

// discard makes a sample the spare one, unless it is still counted from.
func (m *Monitor) discard(s *sample) {
	if s != nil && s != m.windowStart && s != m.nextStart && s != m.lastPoint {
		m.spareSample = s
	}
}

func (m *Monitor) sample() *sample {
	s := m.emptySample()
	for _, block := range m.blocks() {
		s.addBlock(block)
	}
	for _, set := range m.backends {
		s.addAdHoc(set.AdHoc.Pool)
	}
	s.clients.Responses = map[string]int64{}
	s.handshakes = engine.AllKept[tlsconn.Queues](m.rt)
	metrics := m.rt.Metrics()
	s.counters = make([]status.Counter, len(metrics))
	for i, c := range metrics {
		s.counters[i] = status.Counter{Name: c.Name, Help: c.Help, Label: c.Label, Values: map[string]int64{}}
	}
	for _, u := range s.upstreams {
		u.askedCloses = make([]askedCloses, len(m.rt.Shards))
	}
	mostSheets := 0
	for _, shard := range m.rt.Shards {
		shard.Call(func() {
			s.addLoop(shard, metrics)
			mostSheets = max(mostSheets, len(m.ledger[shard.ID]))
		})
		visit(shard, s.upstreams, (*upstreamSample).addLoop)
		visit(shard, s.serverStock.taken(), func(server *serverSample, l *loop.Loop) { server.addLoop(l, &s.spreadStock) })
		for _, u := range s.upstreams {
			u.countAskedCloses(shard.ID)
		}
	}
	m.collect(mostSheets)
	s.findHangs(loop.Clock())
	s.upstreams = slices.DeleteFunc(s.upstreams, func(u *upstreamSample) bool {
		adHoc := s.servers[serverID{pool: u.pool}]
		return adHoc != nil && adHoc.total.Requests+adHoc.total.FailedDials == 0
	})
	return s
}

// visit calls read on a loop for each item, and lets the loop serve in between.
func visit[T any](shard *engine.Shard, items []T, read func(T, *loop.Loop)) {
	for some := range slices.Chunk(items, visitSize) {
		shard.Call(func() {
			for _, item := range some {
				read(item, shard.Loop)
			}
		})
	}
}

// wall returns the time of day at an instant, or the zero time for 0.
func (s *sample) wall(at loop.Instant) time.Time {
	if at == 0 {
		return time.Time{}
	}
	return s.time.Add(at - s.clock)
}

func (s *sample) addUpstream(p *pool.Pool) *upstreamSample {
	u := s.upstreamStock.take()
	*u = upstreamSample{pool: p, policy: p.Policy(), method: status.RoundRobin}
	s.upstreams = append(s.upstreams, u)
	s.byPool[p] = u
	return u
}

func (s *sample) addBlock(block *upstreams.Block) {
	u := s.byPool[block.State.Pool]
	if u == nil {
		u = s.addUpstream(block.State.Pool)
	}
	u.method = cmp.Or(block.MethodName(), u.method)
	u.waiting = block.Queued()
	if block.Scope != nil {
		u.opening = block.Scope.Pos()
	}
	for _, member := range block.Members() {
		id := serverID{u.pool, member.Dest}
		server := s.servers[id]
		if server == nil { // else it is listed twice
			server = s.serverStock.take()
			*server = serverSample{id: id, key: member.Dest, addr: member.Addr, name: member.Name, state: stateOf(member), backup: member.Backup}
			server.maxFails = member.MaxFails
			server.failTimeout = member.FailTimeout
			server.learned = server.addGauges(member.Dest)
			s.servers[id] = server
			u.servers = append(u.servers, server)
		} else if stateOf(member) == status.Up {
			server.state = status.Up
		}
		server.weight += member.Weight
	}
}

func stateOf(m *balance.Member) status.State {
	switch {
	case m.Down:
		return status.Down
	case m.Drained():
		return status.Drained
	case !m.Healthy():
		return status.Unhealthy
	case m.Suspended(loop.Clock()):
		return status.Failed
	}
	return status.Up
}

// findHangs also notices clients that wait for something other than a backend, such as a disk or DNS.
func (s *sample) findHangs(now loop.Instant) {
	var slowest time.Duration
	for _, server := range s.servers {
		usual := server.total.ResponseTime.Quantile(status.UsualQuantile)
		slowest = max(slowest, usual)
		server.hangs = status.Hangs(server.outcomes.Waiting, server.outcomes.Silence(now), usual)
		server.applyOutcomes()
	}
	if status.Hangs(s.outcomes.Waiting, s.outcomes.Silence(now), slowest) {
		s.hanging = s.outcomes.Waiting
	}
}

// applyOutcomes takes back "up" from a server whose last attempts say otherwise.
func (s *serverSample) applyOutcomes() {
	if s.state == status.Up && (s.hangs || s.unreachable() || s.outcomes.Streak() == metric.LongestStreak) {
		s.state = status.Failing
	}
}

// unreachable is never true of the addresses from variables, where one says nothing of the others.
func (s *serverSample) unreachable() bool { return s.key != nil && s.outcomes.Unreachable() }

// service returns the outcomes, with a window that began at an earlier summary.
func service(now, earlier *metric.Summary) status.Service {
	s := status.Service{Ever: now.Total, Windowed: now.Total, Latest: now.Recent, Streak: now.Streak()}
	s.Windowed.Add(&earlier.Total, -1)
	return s
}

// addAdHoc adds the addresses from variables as one server, since clients may choose them.
func (s *sample) addAdHoc(p *pool.Pool) {
	server := s.serverStock.take()
	*server = serverSample{id: serverID{pool: p}, name: balance.AdHocName, state: status.Up, weight: 1}
	for _, dest := range p.Dests() {
		server.learned.Needed += server.addGauges(dest).Needed
	}
	s.servers[server.id] = server
	s.addUpstream(p).servers = []*serverSample{server}
}

func (s *serverSample) addGauges(dest *pool.Dest) pool.Status {
	now := dest.Status()
	// The queue is the address's, and may hold requests of other upstreams.
	queued := min(now.Waiting, now.Active)
	s.active += now.Active - queued
	s.idle += now.Idle
	s.queued += queued
	return now
}

// addLoop runs on the shard's loop.
func (s *sample) addLoop(shard *engine.Shard, metrics []*metric.Counter) {
	c := &s.clients
	stats := &shard.Stats
	counts := httpd.CountsOn(shard)
	c.Reading += stats.Reading()
	c.Writing += stats.Writing()
	c.Waiting += stats.Waiting()
	c.Streaming += stats.Streaming()
	c.Accepted += stats.Accepted
	c.Handled += stats.Handled
	c.Requests += counts.Requests
	s.outcomes.Add(&stats.Outcomes, shard.Now())
	for _, queues := range s.handshakes {
		s.outcomes.Add(&queues[shard.ID].Unserved, shard.Now())
	}
	for class := 1; class <= 5; class++ {
		c.Responses[fmt.Sprintf("%dxx", class)] += counts.Responses[class]
	}
	s.sockets += shard.Sockets()
	s.socketLimit += shard.Budget
	for i, counter := range metrics {
		for j, n := range counter.On(shard.ID) {
			if counter.Label == "" {
				s.counters[i].Values[""] += n
			} else {
				s.counters[i].Values[counter.Values[j]] += n
			}
		}
	}
}

func (u *upstreamSample) addLoop(l *loop.Loop) {
	u.peak = max(u.peak, u.pool.PeakPerLoop(l))
	u.askedCloses[l.ID].causes = u.pool.CloseCauses(l)
}

// countAskedCloses is called when the servers' totals have come to include a loop.
func (u *upstreamSample) countAskedCloses(loopID int) {
	here := &u.askedCloses[loopID]
	for _, server := range u.servers {
		here.closes += server.total.Closes[pool.ClosedAsked]
	}
	for _, earlier := range u.askedCloses[:loopID] {
		here.closes -= earlier.closes
	}
}

func (s *serverSample) addLoop(l *loop.Loop, spreads *stock[metric.Spread]) {
	var account *pool.Account
	if s.key == nil {
		account = s.id.pool.Summed(l)
	} else {
		account = s.key.PeekAccount(l)
	}
	if account == nil {
		return
	}
	s.total.Add(&account.Counters, 1)
	s.outcomes.Add(&account.Tally, l.Now())
	s.dialErrno = cmp.Or(s.dialErrno, account.DialErrno)
	account.Pace.AddTo(&s.pace, l.Now())
	if account.ResponseTime.Count() == 0 {
		return
	}
	if s.times == nil {
		s.times = spreads.take()
	}
	s.times.Add(&account.Times, 1)
}

func (u *upstreamSample) since(earlier *sample) status.Upstream {
	return status.Upstream{
		Name: status.Printable(u.pool.Name), Method: u.method, Policy: *u.policy, BlockAt: status.Printable(u.opening.String()),
		Peak: u.peak, Waiting: u.waiting, CloseCauses: u.closeCausesSince(earlier),
	}
}

// closeCausesSince leaves out loops whose word is older, as it may name a line that has been mended.
func (u *upstreamSample) closeCausesSince(earlier *sample) (causes []pool.CloseCause) {
	before := earlier.byPool[u.pool]
	for i, now := range u.askedCloses {
		for _, cause := range now.causes {
			if (before == nil || before.askedCloses[i].closes != now.closes) && !slices.Contains(causes, cause) {
				causes = append(causes, cause)
			}
		}
	}
	return causes
}

func (s *serverSample) since(earlier, now *sample, into *storage) status.Server {
	server := status.Server{
		Address: balance.AdHocName, Name: status.Printable(s.name), State: s.state, Weight: s.weight, Backup: s.backup,
		Traffic: status.Traffic{Active: s.active, Idle: s.idle, Queued: s.queued, Total: s.total, InWindow: s.total},
		Needed:  s.learned.Needed, Capacity: s.learned.Capacity, Unreachable: s.unreachable(),
		IdleLimit:      status.InSeconds(s.learned.Announced),
		ClosedWhenIdle: s.learned.IdleLimit > 0 || s.learned.Announced > 0,
	}
	for _, quirk := range s.learned.Quirks {
		server.Quirks = append(server.Quirks, quirk.String())
	}
	if s.learned.IdleLimitRecurs {
		server.IdleLimit = status.InSeconds(s.learned.IdleLimit)
	}
	if s.key != nil {
		server.Address = status.Printable(s.addr.String())
	}
	before := cmp.Or(earlier.servers[s.id], &unknownServer)
	server.InWindow.Add(&before.total, -1)
	server.Steady = before.state == status.Up
	server.Service = service(&s.outcomes, &before.outcomes)
	server.Since = now.wall(s.outcomes.Since())
	if s.answeredSince(before) {
		server.Times = into.spreads.take()
		s.addTimesSince(before, server.Times)
	}
	server.Pace = s.pace
	server.DialErrno = s.dialErrno
	server.MaxFails = s.maxFails
	server.FailTimeout = s.failTimeout
	if s.hangs {
		server.Hanging = s.outcomes.Waiting
		server.Since = now.time.Add(-s.outcomes.Silence(now.clock))
	}
	return server
}

func (s *serverSample) answeredSince(before *serverSample) bool {
	return s.total.ResponseTime.Count() != before.total.ResponseTime.Count()
}

func (s *serverSample) addTimesSince(before *serverSample, sum *metric.Spread) {
	if s.times != nil {
		sum.Add(s.times, 1)
	}
	if before.times != nil {
		sum.Add(before.times, -1)
	}
}
