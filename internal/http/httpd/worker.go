package httpd

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// A Worker is one loop's share of the server.
type Worker struct {
	*loop.Loop
	Runtime *Runtime
	Stats   Stats

	config    *Config
	limits    Limits
	acceptors map[netaddr.Addr]*acceptor
	conns     list.List[Conn] // those that are not idle
	idle      list.List[Conn] // longest idle first
	requests  loop.Spares[Request]
	streams   loop.Spares[http2Stream]
	clock     clock
	draining  bool
	settling  bool          // a request waits for a log
	grace     time.Duration // for idle clients, while draining
	// lastShortage limits the log lines about running out of connections.
	lastShortage loop.Instant
}

// Stats are one loop's counters. Other loops read them through [Runtime.Visit].
type Stats struct {
	Accepted, Handled, Requests int64
	// Responses counts by the first digit of the status.
	Responses [10]int64
	states    [stateCount]int64
}

// Reading counts the clients that are sending a request's header.
func (s *Stats) Reading() int64 { return s.states[reading] }

// Writing counts the clients whose request is being served.
func (s *Stats) Writing() int64 { return s.states[serving] + s.states[lingering] }

// Waiting counts the idle clients.
func (s *Stats) Waiting() int64 { return s.states[opened] + s.states[greeting] + s.states[idle] }

func newWorker(rt *Runtime, l *loop.Loop) *Worker {
	w := &Worker{Loop: l, Runtime: rt, acceptors: map[netaddr.Addr]*acceptor{}}
	l.Report = func(err error) { w.logf(logging.Alert, "%v", err) }
	l.OnShortage(loop.IdleClients, w.closeOldestIdle)
	l.OnTidy(func() bool { return w.requests.Trim(nil) })
	l.OnTidy(func() bool { return w.streams.Trim(nil) })
	return w
}

func (w *Worker) logf(level logging.Level, format string, args ...any) {
	w.Runtime.ErrorLog().Printf(level, format, args...)
}

func (w *Worker) adopt(c *Config, listeners map[netaddr.Addr]int, limits Limits) {
	previous := w.config
	w.config, w.limits, w.Budget = c, limits, limits.Connections
	c.hold(w)
	for _, socket := range c.Sockets {
		if a := w.acceptors[socket.Addr]; a != nil {
			a.use(socket, listeners[socket.Addr])
		} else {
			w.acceptors[socket.Addr] = newAcceptor(w, socket, listeners[socket.Addr])
		}
	}
	if previous != nil {
		w.closeAcceptors(0)
		w.limitShutdown(previous.generation)
		previous.release(w)
	}
}

func (w *Worker) drain(grace time.Duration) {
	if !w.draining {
		w.draining, w.grace = true, grace
		w.closeAcceptors(grace)
		w.limitShutdown(w.config.generation)
		w.config.release(w)
	}
}

// closeAcceptors stops listening where the configuration no longer does.
func (w *Worker) closeAcceptors(grace time.Duration) {
	w.dismissHTTP2()
	closed := false
	for addr, a := range w.acceptors {
		if w.draining || a.socket.config != w.config {
			a.close()
			delete(w.acceptors, addr)
			closed = true
		}
	}
	if !closed {
		return
	}
	for c := range w.idle.All {
		if c.acceptor.Closed() && c.state == idle {
			c.timer.Set(min(c.timer.Due(), max(w.After(grace), c.sparedUntil)))
		}
	}
}

// limitShutdown applies worker_shutdown_timeout to what runs on a generation or an older one.
func (w *Worker) limitShutdown(generation int) {
	if w.limits.ShutdownTimeout == 0 {
		return
	}
	timer := new(loop.Timer)
	timer.Init(w.Loop, loop.HandlerFunc(func() {
		for _, conns := range []*list.List[Conn]{&w.conns, &w.idle} {
			for c := range conns.All {
				if int(c.generation) <= generation && (c.state != idle || w.draining) {
					c.Abort()
				}
			}
		}
	}))
	timer.Set(w.After(w.limits.ShutdownTimeout))
}

func (w *Worker) closeOldestIdle() bool {
	const candidates = 32
	c := w.idle.Oldest()
	for i := 0; c != nil && i < candidates; i, c = i+1, c.link.Newer() {
		if c.sparedUntil <= w.Now() && (c.HungUp() || !c.Readable()) {
			w.reportShortage(logging.Warn, "%d worker_connections are not enough, reusing connections", w.Budget)
			c.Abort()
			return true
		}
	}
	return false
}

func (w *Worker) reportShortage(level logging.Level, format string, args ...any) {
	if w.Now()-w.lastShortage >= time.Second {
		w.lastShortage = w.Now()
		w.logf(level, format, args...)
	}
}
