// Package engine is the runtime that every protocol shares: the loops with
// their listeners and clients, reloads, log files, and the state that is kept
// across reloads. It knows no protocol. A [Service] gets each accepted client.
//
// Modules declare themselves on a [Builder]. The result is an immutable
// [Config], which a [Runtime] serves until a newer one replaces it.
package engine

import (
	"net/netip"
	"path/filepath"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
)

// A Host is what a load may learn of the machine. The worker, which may lack
// the right to read a file, replays what the supervisor learned.
type Host interface {
	conf.Source
	LookupHost(name string) ([]netip.Addr, error)
}

// Paths are the places that relative and default paths start from.
type Paths struct {
	Prefix, ConfFile string
	// LogDir, RunDir and StateDir hold the default logs, pid file and temporary folders.
	LogDir, RunDir, StateDir string
	// ErrorLog is the log of the -e flag, which also serves where error_log is not written.
	ErrorLog string
}

// Identity is what the server calls itself.
type Identity struct {
	Name, Version string
	// NginxVersion is the release whose behaviour is followed.
	NginxVersion string
}

// An Env is everything that a load depends on.
type Env struct {
	Host     Host
	Paths    Paths
	Identity Identity
	// Globals holds the directives of the -g flag.
	Globals string
	// StatusAddress, if set, serves the status beside what the configuration has.
	StatusAddress string
	// Privileged tells that the supervisor is root, which decides the default port.
	Privileged bool
}

// A Stage is a step of compiling a configuration, once all directives are read.
// Modules need only [Builder.Prepare] and [Builder.Finish]; the others are for the http and stream blocks.
type Stage uint8

// The stages, in order.
const (
	// Adding is for directives that no file has.
	Adding Stage = iota
	// Structuring gives servers and locations their core settings, and addresses their sockets.
	Structuring
	preparing
	// Attaching lets modules add their handlers.
	Attaching
	finishing
	// Resolving finds the variables that are used.
	Resolving
	stageCount
)

// A Builder is one load of a configuration.
type Builder struct {
	Env
	Schema  *conf.Schema
	Runtime *Runtime

	config     *Config
	errorLogs  *conf.Section[errorLogSettings]
	logSchemes map[string]SinkOpener
	buffering  map[*logging.File]logging.Buffering
	listening  map[SocketID]*Socket
	stages     [stageCount][]func() error
}

// NewBuilder returns a builder that knows error_log. Modules are declared on
// it anew for every load, so their closures may hold that load's state.
func NewBuilder(rt *Runtime, env Env) *Builder {
	b := &Builder{Env: env, Schema: conf.NewSchema(), Runtime: rt, config: newConfig(rt, env.Identity)}
	b.declareLogs()
	return b
}

// A Loader is a [Builder], or the builder of a block, which embeds one.
type Loader interface{ builder() *Builder }

func (b *Builder) builder() *Builder { return b }

// Build loads the configuration. Warnings are left in b.Schema.
func (b *Builder) Build() (*Config, conf.Errors) {
	tree, errs := conf.Parse(b.Host, b.Paths.ConfFile, b.Globals)
	b.config.Files = tree.Files
	b.Schema.Errors = errs
	b.Schema.Apply(tree.Nodes)
	if !tree.Malformed { // what is missing would be reported as further problems
		b.compile()
	}
	// What modules keep of the builder should not keep the whole load alive.
	b.Schema.Forget()
	b.Host = nil
	clear(b.stages[:])
	if len(b.Schema.Errors) > 0 {
		b.config.Discard()
		return nil, b.Schema.Errors
	}
	return b.config, nil
}

func (b *Builder) compile() {
	b.config.ErrorLog = b.ErrorLog(b.Schema.Root)
	for stage := range stageCount {
		for _, step := range b.stages[stage] {
			b.Schema.Errors.Add(conf.Pos{}, step())
		}
	}
}

// Config returns the configuration that is being built.
func (b *Builder) Config() *Config { return b.config }

// During registers work for a stage.
func (b *Builder) During(stage Stage, step func() error) {
	b.stages[stage] = append(b.stages[stage], step)
}

// Prepare registers work for when all directives are read, before modules add their handlers.
func (b *Builder) Prepare(step func() error) { b.During(preparing, step) }

// Finish registers work for when every server and location is complete.
func (b *Builder) Finish(step func() error) { b.During(finishing, step) }

// OnStart registers work for when a worker takes the configuration into use,
// just before its first client. Only here may kept objects be changed, or
// timers and goroutines started. It runs off the loops.
func (b *Builder) OnStart(f func()) { b.config.onStart = append(b.config.onStart, f) }

// OnReplace registers work for when a newer configuration has started, or the
// worker stops. Requests on this one may still run. It runs off the loops.
func (b *Builder) OnReplace(f func()) { b.config.onReplace = append(b.config.onReplace, f) }

// Path resolves a path against the prefix.
func (b *Builder) Path(path string) string { return resolve(b.Paths.Prefix, path) }

// ConfPath resolves a path against the configuration's folder, as for certificates.
func (b *Builder) ConfPath(path string) string { return resolve(filepath.Dir(b.Paths.ConfFile), path) }

// StatePath resolves a path against the folder for temporary files and other state.
func (b *Builder) StatePath(path string) string { return resolve(b.Paths.StateDir, path) }

// resolve does not clean the path: a final slash matters to alias.
func resolve(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

// NeedDir asks the supervisor to create a folder that the worker can write to.
func (b *Builder) NeedDir(path string) { b.config.Dirs[path] = true }

// Resolve returns the addresses of an endpoint, looking a name up as the system does.
func (b *Builder) Resolve(e netaddr.Endpoint) ([]netaddr.Addr, bool) {
	if addr, ok := e.Literal(); ok {
		return []netaddr.Addr{addr}, true
	}
	ips, err := b.Host.LookupHost(e.Host)
	addrs := make([]netaddr.Addr, len(ips))
	for i, ip := range ips {
		addrs[i].IP = netip.AddrPortFrom(ip, e.Port)
	}
	return addrs, err == nil && len(addrs) > 0
}
