package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A Runtime serves one configuration after another on a set of loops.
// Its methods are called from one goroutine, off the loops.
type Runtime struct {
	// Shards has one entry for each loop. It is empty where configurations are only checked.
	Shards []*Shard
	Loops  []*loop.Loop
	// OnRetired, if set, is called when nothing runs on a replaced configuration any more.
	OnRetired func(generation int)

	current     atomic.Pointer[Config]
	generations atomic.Int64
	connections atomic.Uint64
	live        sync.WaitGroup // configurations not yet retired
	datagrams   map[SocketID]*DatagramSocket
	keptMu      sync.Mutex
	kept        map[keptKey]*keptObject
}

// NewRuntime returns a runtime on loops that are already running, or on none.
func NewRuntime(loops []*loop.Loop) *Runtime {
	rt := &Runtime{Loops: loops, kept: map[keptKey]*keptObject{}}
	for _, l := range loops {
		l.Call(func() { rt.Shards = append(rt.Shards, newShard(rt, l)) })
	}
	return rt
}

// Config returns the configuration that new requests get. Any goroutine may call it.
func (rt *Runtime) Config() *Config { return rt.current.Load() }

// Generations counts the configurations started. Any goroutine may call it.
func (rt *Runtime) Generations() int { return int(rt.generations.Load()) }

// ErrorLog returns the main error log. Any goroutine may call it.
func (rt *Runtime) ErrorLog() logging.ErrorLog {
	if c := rt.Config(); c != nil {
		return c.ErrorLog
	}
	return nil
}

// Limits are the process-wide directives that the loops enforce.
type Limits struct {
	// Connections is worker_connections.
	Connections int
	// Descriptors is how many the process may have open, or 0 if that is not known.
	Descriptors int
	// ShutdownTimeout is worker_shutdown_timeout, or 0.
	ShutdownTimeout time.Duration
}

// Start makes c the configuration for new requests. listeners has a descriptor
// for each of c.Sockets. Once it returns, descriptors of other sockets are unused.
func (rt *Runtime) Start(c *Config, listeners map[SocketID]int, limits Limits) {
	c.generation = int(rt.generations.Add(1))
	c.busyLoops.Store(int32(len(rt.Shards)))
	rt.live.Add(1)
	previous := rt.current.Swap(c)
	for _, start := range c.onStart {
		start()
	}
	c.onStart = nil
	for _, s := range rt.Shards {
		s.Call(func() { s.adopt(c, listeners, limits) })
	}
	rt.serveDatagrams(c.Sockets, listeners)
	previous.replaced()
}

func (c *Config) replaced() {
	if c != nil {
		for _, f := range c.onReplace {
			f()
		}
	}
}

// Drain stops accepting, and lets requests finish. Idle clients get grace to
// send one more. The channel is closed when the last connection is.
func (rt *Runtime) Drain(grace time.Duration) <-chan struct{} {
	for _, s := range rt.Shards {
		s.Call(func() { s.drain(grace) })
	}
	rt.serveDatagrams(nil, nil)
	done := make(chan struct{})
	go func() {
		rt.live.Wait()
		close(done)
	}()
	return done
}

// Stop ends the background work of the last configuration and flushes the logs.
func (rt *Runtime) Stop() {
	c := rt.Config()
	c.replaced()
	c.Discard()
	for _, f := range rt.Logs() {
		f.Flush()
	}
}

// retire is called on a loop. The current configuration stays whole until Stop, for its logs.
func (rt *Runtime) retire(c *Config) {
	go func() {
		defer rt.live.Done()
		if c != rt.Config() {
			c.Discard()
			if rt.OnRetired != nil {
				rt.OnRetired(c.generation)
			}
		}
	}()
}

// Logs returns the open logs of every configuration still in use.
func (rt *Runtime) Logs() []*logging.File {
	var files []*logging.File
	for _, log := range AllKept[*logFile](rt) {
		files = append(files, log.File)
	}
	return files
}

// Visit calls f on each loop in turn, parking t meanwhile. It is how per-loop counters are read.
func (rt *Runtime) Visit(t *loop.Task, f func(*Shard)) {
	for _, s := range rt.Shards {
		t.Visit(s.Loop, func() { f(s) })
	}
}
