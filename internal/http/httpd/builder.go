// Package httpd is the HTTP server: listeners, connections, servers,
// locations, phases, filters and variables. Features are modules that plug
// into a [Builder]; the result is an immutable [Config] that a [Runtime] serves.
//
// Every string in a [Request] lives in the request's arena and dies with it.
// Whatever is kept longer must be cloned.
package httpd

import (
	"net/netip"
	"path/filepath"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/regex"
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
	// Privileged tells that the supervisor is root, which decides the default port.
	Privileged bool
}

// A Builder is one load of a configuration.
type Builder struct {
	Env
	Schema  *conf.Schema
	Runtime *Runtime

	config      *Config
	core        *conf.Section[Core]
	errorLogs   *conf.Section[errorLogSettings]
	locations   map[*conf.Scope]*Location
	inOrder     []*Location
	contents    map[*Location]content
	http        *conf.Scope
	listenFlags []string
	addresses   map[netaddr.Addr]*Address
	addressList []*Address
	logSchemes  map[string]SinkOpener
	unresolved  []reference
	regexes     map[regexKey]*Regex
	attachers   []func(*Location) error
	preparers   []func() error
	finishers   []func() error
}

// NewBuilder returns a builder that knows the core directives. Modules are
// declared on it anew for every load, so their closures may hold that load's state.
func NewBuilder(rt *Runtime, env Env) *Builder {
	b := &Builder{
		Env: env, Schema: conf.NewSchema(), Runtime: rt,
		config:    newConfig(rt, env.Identity),
		locations: map[*conf.Scope]*Location{},
		addresses: map[netaddr.Addr]*Address{},
		contents:  map[*Location]content{},
		regexes:   map[regexKey]*Regex{},
	}
	b.declareCore()
	b.declareErrorLog()
	b.declareVariables()
	b.declareHTTP2()
	return b
}

// Build loads the configuration. Warnings are left in b.Schema.
func (b *Builder) Build() (*Config, conf.Errors) {
	tree, errs := conf.Parse(b.Host, b.Paths.ConfFile, b.Globals)
	b.config.Files, b.Schema.Errors = tree.Files, errs
	b.Schema.Apply(tree.Nodes)
	if !tree.Malformed { // what is missing would be reported as further problems
		b.compile()
	}
	// What modules keep of the builder should not keep the whole load alive.
	b.Schema.Forget()
	b.Host, b.attachers, b.preparers, b.finishers, b.contents, b.unresolved, b.regexes = nil, nil, nil, nil, nil, nil, nil
	if len(b.Schema.Errors) > 0 {
		b.config.Discard()
		return nil, b.Schema.Errors
	}
	return b.config, nil
}

func (b *Builder) compile() {
	errs := &b.Schema.Errors
	b.config.ErrorLog = b.ErrorLog(b.Schema.Root)
	for _, loc := range b.inOrder {
		loc.Core, loc.ErrorLog = b.core.At(loc.Scope), b.ErrorLog(loc.Scope)
	}
	b.compileListeners()
	for _, prepare := range b.preparers {
		errs.Add(conf.Pos{}, prepare())
	}
	for _, loc := range b.inOrder {
		b.compileContent(loc)
		for _, attach := range b.attachers {
			errs.Add(loc.Scope.Pos(), attach(loc))
		}
	}
	for _, loc := range b.inOrder {
		errs.Add(loc.Scope.Pos(), loc.indexChildren())
	}
	for _, finish := range b.finishers {
		errs.Add(conf.Pos{}, finish())
	}
	b.resolveVariables()
}

// Config returns the configuration that is being built.
func (b *Builder) Config() *Config { return b.config }

// HTTP returns the http block, or the main context if there is none.
func (b *Builder) HTTP() *conf.Scope {
	if b.http == nil {
		return b.Schema.Root
	}
	return b.http
}

// Prepare registers work for when all directives are read, before any EachLocation.
func (b *Builder) Prepare(f func() error) { b.preparers = append(b.preparers, f) }

// EachLocation registers a function that adds handlers and filters to every
// location, outer ones first. They run in the order of the module list.
func (b *Builder) EachLocation(attach func(*Location) error) {
	b.attachers = append(b.attachers, attach)
}

// Finish registers work for when every location is complete.
func (b *Builder) Finish(f func() error) { b.finishers = append(b.finishers, f) }

// OnStart registers work for when a worker takes the configuration into use,
// just before its first request. Only here may kept objects be changed, or
// timers and goroutines started. It runs off the loops.
func (b *Builder) OnStart(f func()) { b.config.onStart = append(b.config.onStart, f) }

// OnReplace registers work for when a newer configuration has started, or the
// worker stops. Requests on this one may still run. It runs off the loops.
func (b *Builder) OnReplace(f func()) { b.config.onReplace = append(b.config.onReplace, f) }

// Path resolves a path against the prefix.
func (b *Builder) Path(path string) string { return resolve(b.Paths.Prefix, path) }

// ConfPath resolves a path against the configuration's folder, as for certificates.
func (b *Builder) ConfPath(path string) string { return resolve(filepath.Dir(b.Paths.ConfFile), path) }

// resolve does not clean the path: a final slash matters to alias.
func resolve(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

// NeedDir asks the supervisor to create a folder that the worker can write to.
func (b *Builder) NeedDir(path string) { b.config.Dirs[path] = true }

// LogFile returns the log with a path, which the supervisor will open. "stderr" is standard error.
func (b *Builder) LogFile(path string) *logging.File {
	if path != Stderr {
		path = b.Path(path)
	}
	b.config.Logs[path] = Keep(b, "log "+path, func() *logFile { return b.Runtime.newLogFile(path) }).File
	return b.config.Logs[path]
}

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

type regexKey struct {
	pattern  string
	caseless bool
}

// Regex compiles a pattern. Its named groups become variables.
func (b *Builder) Regex(at conf.Pos, pattern string, caseless bool) (*Regex, error) {
	key := regexKey{pattern, caseless}
	if known := b.regexes[key]; known != nil {
		return known, nil
	}
	compiled, err := regex.Compile(pattern, caseless)
	if err != nil {
		return nil, at.Errorf(`pcre2_compile() failed: %v in "%s"`, err, pattern).
			Hint(`a pattern with "{", "}" or ";" needs quotes; docs/differences.md lists the PCRE syntax that is missing`)
	}
	re := &Regex{Regexp: compiled}
	for group, name := range compiled.Names() {
		if name == "" {
			continue
		}
		v, err := b.Settable(at, name)
		if err != nil {
			return nil, err
		}
		re.named = append(re.named, namedGroup{group, v})
	}
	b.regexes[key] = re
	return re, nil
}
