package size

import (
	"time"

	"warmline/internal/upstream/pool"
)

// Limits are the directives of an upstream block that end connections, beside its size.
type Limits struct {
	IdleTimeout time.Duration
	Requests    int
}

// DefaultLimits are those of nginx and of warmline.
func DefaultLimits() Limits {
	policy := pool.DefaultPolicy()
	return Limits{policy.IdleTimeout, policy.Requests}
}

// A block is an upstream block under replay.
type block struct {
	name string
	Limits
	// written is the size in the configuration, or 0.
	written int
	servers []*server
	pools   map[uint32]*idleList // by worker

	tally
	minute  time.Duration
	lately  int64
	busiest int64 // requests in one minute
}

// A tally is what is counted once any warm-up is over.
type tally struct {
	requests int64
	// kept counts the requests by the smallest size at which they find a connection. Index 0 is for none.
	kept        []int64
	autoDials   float64
	busy        time.Duration
	first, last time.Duration
}

// A server is one address of a block.
type server struct {
	block *block
	name  string
	index int32
	// order breaks ties between requests, whatever the order of the lines.
	order uint64

	requests           int64
	active, peakActive int
	// open counts connections as if the pools had no limit.
	open, peakOpen int
	auto           autoPool
}

func newBlock(name string, limits Limits) *block {
	return &block{name: name, Limits: limits, pools: map[uint32]*idleList{}, tally: tally{kept: make([]int64, 1)}}
}

func (b *block) addServer(name string) *server {
	s := &server{block: b, name: name, index: int32(len(b.servers))}
	b.servers = append(b.servers, s)
	return s
}

func (b *block) pool(worker uint32) *idleList {
	l := b.pools[worker]
	if l == nil {
		l = new(idleList)
		b.pools[worker] = l
	}
	return l
}

// inTurn picks a server as a worker's round robin does.
func (b *block) inTurn(l *idleList) *server {
	l.turn = (l.turn + 1) % int32(len(b.servers))
	return b.servers[l.turn]
}

// begin takes a connection for a request, and returns how many requests that has had, this one included.
func (s *server) begin(l *idleList, now, duration time.Duration) int32 {
	b := s.block
	l.expire(now-b.IdleTimeout, func(index int32) { b.servers[index].open-- })
	served, need := l.take(s.index)
	if need == 0 {
		s.open++
	}
	for need >= len(b.kept) {
		b.kept = append(b.kept, 0)
	}
	if b.requests == 0 {
		b.first = now
	}
	b.kept[need]++
	b.requests++
	b.busy += duration
	b.last = now
	if minute := now / time.Minute; minute != b.minute {
		b.minute = minute
		b.lately = 0
	}
	b.lately++
	s.requests++
	s.active++
	b.busiest = max(b.busiest, b.lately)
	s.peakActive = max(s.peakActive, s.active)
	s.peakOpen = max(s.peakOpen, s.open)
	b.autoDials += s.auto.begin(now, s.active, b.Limits)
	return served + 1
}

func (s *server) end(l *idleList, now time.Duration, served int32) {
	s.active--
	s.auto.lastUse = now
	if int(served) < s.block.Requests {
		l.put(now, s.index, served)
	} else {
		s.open--
	}
}

// dials returns how many requests find no connection at a size.
func (b *block) dials(size int) (n int64) {
	for _, count := range b.kept[min(size+1, len(b.kept)):] {
		n += count
	}
	return n + b.kept[0]
}

// An autoPool is "keepalive auto" for one server. The loops share their connections.
type autoPool struct {
	demand           pool.Demand
	open, peak       int
	requests         int64
	updated, lastUse time.Duration
}

// begin returns how many dials a request causes: its own, or its part in wearing a connection out.
func (a *autoPool) begin(now time.Duration, active int, limits Limits) float64 {
	if active == 1 && now-a.lastUse > limits.IdleTimeout {
		a.open = 0
	}
	if now-a.updated >= pool.DemandInterval {
		a.demand.Update(now, a.peak, a.requests)
		a.open = min(a.open, max(a.demand.Need(), active-1))
		a.updated = now
		a.peak = 0
		a.requests = 0
	}
	a.requests++
	a.peak = max(a.peak, active)
	if active > a.open {
		a.open++
		return 1
	}
	return 1 / float64(limits.Requests)
}
