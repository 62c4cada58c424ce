package httpd

import (
	"sync/atomic"

	"warmline/internal/conf"
	"warmline/internal/logging"
)

// A Config is a loaded configuration. It does not change once built.
type Config struct {
	// Files are the configuration's files, for -T.
	Files    []*conf.File
	Servers  []*Server
	ErrorLog logging.ErrorLog
	// Sockets, Logs and Dirs are what the supervisor must bind, open and create.
	Sockets []*Socket
	Logs    map[string]*logging.File
	Dirs    map[string]bool
	// NeedsRawSockets tells that the worker must keep CAP_NET_RAW, for transparent proxying.
	NeedsRawSockets bool

	runtime    *Runtime
	generation int
	identity   Identity
	banner     string // name/version
	variables  variableTable
	kept       map[string]*keptObject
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

func newConfig(rt *Runtime, id Identity) *Config {
	return &Config{
		runtime: rt, identity: id, banner: id.Name + "/" + id.Version,
		Logs: map[string]*logging.File{}, Dirs: map[string]bool{}, kept: map[string]*keptObject{},
		variables: variableTable{byName: map[string]*Variable{}},
		holders:   make([]holderCount, len(rt.Workers)),
	}
}

func (c *Config) hold(w *Worker) { c.holders[w.ID].n++ }

func (c *Config) release(w *Worker) {
	if c.holders[w.ID].n--; c.holders[w.ID].n == 0 && c.busyLoops.Add(-1) == 0 {
		c.runtime.retire(c)
	}
}

// Kept is state that outlives reloads, such as a pool or a zone.
type Kept interface {
	// Close is called, off the loops, once no configuration uses the object.
	Close()
}

type keptObject struct {
	value Kept
	users int
}

// Keep returns the object that an earlier configuration kept under the key, or
// a new one. A load may yet fail, and the supervisor loads too: so create must
// start nothing, and changes wait for [Builder.OnStart].
func Keep[T Kept](b *Builder, key string, create func() T) T {
	object := b.config.kept[key]
	if object == nil {
		object = b.Runtime.useKept(key, nil)
	}
	if object == nil {
		object = b.Runtime.useKept(key, create())
	}
	b.config.kept[key] = object
	return object.value.(T)
}

func (rt *Runtime) useKept(key string, value Kept) *keptObject {
	rt.keptMu.Lock()
	defer rt.keptMu.Unlock()
	object := rt.kept[key]
	if object == nil {
		if value == nil {
			return nil
		}
		object = &keptObject{value: value}
		rt.kept[key] = object
	}
	object.users++
	return object
}

// Discard lets go of what the configuration kept. The runtime does it for those it started.
func (c *Config) Discard() {
	rt := c.runtime
	var unused []Kept
	rt.keptMu.Lock()
	for key, object := range c.kept {
		if object.users--; object.users == 0 {
			delete(rt.kept, key)
			unused = append(unused, object.value)
		}
	}
	c.kept = nil
	rt.keptMu.Unlock()
	for _, value := range unused {
		value.Close()
	}
}

// Shrink drops all but the logs, for a process that does not serve the configuration.
func (c *Config) Shrink() {
	c.Files, c.Servers, c.Sockets, c.onStart, c.onReplace, c.variables = nil, nil, nil, nil, nil, variableTable{}
}
