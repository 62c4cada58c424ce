package engine

import (
	"sync/atomic"

	"warmline/internal/conf"
	"warmline/internal/logging"
)

// A Config is a loaded configuration. It does not change once built.
type Config struct {
	// Files are the configuration's files, for -T.
	Files    []*conf.File
	ErrorLog logging.ErrorLog
	Identity Identity
	// HasBackends tells that a client may need a second socket.
	HasBackends bool
	// Sockets, Logs and Dirs are what the supervisor must bind, open and create.
	Sockets []*Socket
	Logs    map[string]*logging.File
	Dirs    map[string]bool
	// NeedsRawSockets tells that the worker must keep CAP_NET_RAW, for transparent proxying.
	NeedsRawSockets bool

	runtime    *Runtime
	generation int
	kept       map[keptKey]*keptObject
	onStart    []func()
	onReplace  []func()
	// holders counts, for each loop, what runs on the configuration; busyLoops, the loops where anything does.
	holders   []holderCount
	busyLoops atomic.Int32
}

type holderCount struct {
	n int
	_ [56]byte // a cache line of its own
}

// Generation counts the configurations that were started, from 1 for the first. It is 0 until this one is.
func (c *Config) Generation() int { return c.generation }

func newConfig(rt *Runtime, id Identity) *Config {
	return &Config{
		runtime: rt, Identity: id,
		Logs: map[string]*logging.File{}, Dirs: map[string]bool{}, kept: map[keptKey]*keptObject{},
		holders: make([]holderCount, len(rt.Shards)),
	}
}

// Hold keeps the configuration's logs and kept objects open until [Config.Release].
// Something else on the same loop must hold it already, as a client's listener does.
func (c *Config) Hold(s *Shard) { c.holders[s.ID].n++ }

// Release undoes [Config.Hold].
func (c *Config) Release(s *Shard) {
	holders := &c.holders[s.ID]
	holders.n--
	if holders.n == 0 {
		c.releaseLoop()
	}
}

func (c *Config) releaseLoop() {
	if stillBusy := c.busyLoops.Add(-1); stillBusy == 0 {
		c.runtime.retire(c)
	}
}

// Shrink drops all but the logs, for a process that does not serve the configuration.
func (c *Config) Shrink() {
	c.Files = nil
	c.Sockets = nil
	c.onStart = nil
	c.onReplace = nil
}
