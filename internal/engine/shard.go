package engine

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
)

// A Shard is one loop's share of the server: its side of each listener, and its clients.
type Shard struct {
	*loop.Loop
	Runtime *Runtime
	Stats   Stats

	config    *Config
	limits    Limits
	acceptors map[SocketID]*acceptor
	admission admission
	busy      list.List[Client]
	idle      list.List[Client] // longest idle first
	locals    []LoopState
	clock     clock
	draining  bool
	grace     time.Duration // for idle clients, while draining
	// logWaits counts the flushes that [Shard.AwaitLogs] has under way.
	logWaits int
	// lastShortage limits the log lines about running out of connections.
	lastShortage loop.Instant
}

// Stats are one loop's counters. Other loops read them through [Runtime.Visit].
type Stats struct {
	Accepted, Handled int64
	// Outcomes is what clients got. Services add their requests to the connections that are refused here.
	Outcomes metric.Tally
	states   [stateCount]int64
}

// Reading counts the clients that are sending a request's header.
func (s *Stats) Reading() int64 { return s.states[Reading] }

// Writing counts the clients whose request is being served.
func (s *Stats) Writing() int64 { return s.states[Serving] + s.states[Lingering] }

// Streaming counts the sessions of the stream block that have reached their handler, apart from those that are [Idle].
func (s *Stats) Streaming() int64 { return s.states[Streaming] }

// Waiting counts the idle clients.
func (s *Stats) Waiting() int64 { return s.states[Silent] + s.states[Greeting] + s.states[Idle] }

func newShard(rt *Runtime, l *loop.Loop) *Shard {
	s := &Shard{Loop: l, Runtime: rt, acceptors: map[SocketID]*acceptor{}, locals: make([]LoopState, localCount.Load())}
	l.Report = func(err error) { s.logf(logging.Alert, "%v", err) }
	s.admission.retry.Init(l, loop.HandlerFunc(s.retryHeld))
	l.OnShortage(loop.IdleClients, s.closeOldestIdle)
	return s
}

// Draining tells that the worker is stopping, and takes no new clients.
func (s *Shard) Draining() bool { return s.draining }

// Grace is how long an idle client may still send a request while the worker stops.
func (s *Shard) Grace() time.Duration { return s.grace }

func (s *Shard) logf(level logging.Level, format string, args ...any) {
	s.Runtime.ErrorLog().Printf(level, format, args...)
}

func (s *Shard) listFor(state ClientState) *list.List[Client] {
	if state <= Idle {
		return &s.idle
	}
	return &s.busy
}

func (s *Shard) allClients(yield func(*Client) bool) {
	for _, clients := range []*list.List[Client]{&s.busy, &s.idle} {
		for c := range clients.All {
			if !yield(c) {
				return
			}
		}
	}
}

func (s *Shard) adopt(c *Config, listeners map[SocketID]int, limits Limits) {
	previous := s.config
	s.config = c
	s.limits = limits
	s.Budget = limits.Connections
	s.admission.setLimits(limits, len(s.Runtime.Shards), len(c.Logs))
	c.Hold(s)
	next := map[SocketID]*acceptor{}
	for _, socket := range c.Sockets {
		a := s.acceptors[socket.SocketID]
		if a != nil && a.socket.Block == socket.Block {
			delete(s.acceptors, socket.SocketID)
			a.use(socket, listeners[socket.SocketID])
		} else {
			a = newAcceptor(s, socket, listeners[socket.SocketID])
		}
		next[socket.SocketID] = a
	}
	s.closeAcceptors(0)
	s.acceptors = next
	if previous != nil {
		s.limitShutdown(previous.generation)
		previous.Release(s)
	}
}

func (s *Shard) drain(grace time.Duration) {
	if s.draining {
		return
	}
	s.draining = true
	s.grace = grace
	s.closeAcceptors(grace)
	s.limitShutdown(s.config.generation)
	s.config.Release(s)
}

// closeAcceptors stops listening on all of s.acceptors, and tells every client's owner of the change.
func (s *Shard) closeAcceptors(grace time.Duration) {
	for _, a := range s.acceptors {
		a.close()
	}
	clear(s.acceptors)
	for c := range s.allClients {
		if c.state == Idle && c.ListenerClosed() {
			c.Timer.Set(min(c.Timer.Due(), max(s.After(grace), c.SparedUntil)))
		}
		c.owner.OnReload()
	}
}

// limitShutdown applies worker_shutdown_timeout to what runs on a generation or an older one.
func (s *Shard) limitShutdown(generation int) {
	if s.limits.ShutdownTimeout == 0 {
		return
	}
	timer := new(loop.Timer)
	timer.Init(s.Loop, loop.HandlerFunc(func() {
		for c := range s.allClients {
			if int(c.generation) <= generation && (c.state != Idle || s.draining) {
				c.Abort()
			}
		}
	}))
	timer.Set(s.After(s.limits.ShutdownTimeout))
}

func (s *Shard) closeOldestIdle() bool {
	const candidates = 32
	c := s.idle.Oldest()
	for i := 0; c != nil && i < candidates; i, c = i+1, c.link.Newer() {
		if c.SparedUntil <= s.Now() && (c.HungUp() || !c.Readable()) {
			s.reportFull(logging.Warn, ", reusing connections")
			c.Abort()
			return true
		}
	}
	return false
}

func (s *Shard) reportShortage(level logging.Level, format string, args ...any) {
	if s.Now()-s.lastShortage >= time.Second {
		s.lastShortage = s.Now()
		s.logf(level, format, args...)
	}
}

// Generation is that of the configuration that the loop runs.
func (s *Shard) Generation() int { return s.config.generation }
