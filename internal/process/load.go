package process

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"

	"warmline/internal/carry"
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/shared/syslog"
	"warmline/internal/stream"
	"warmline/internal/wire/escape"
)

// A loaded configuration is ready to be served, or to be sent to a worker.
type loaded struct {
	*engine.Config
	settings
	snapshot *snapshot
	warnings conf.Errors
	notices  conf.Errors
}

// A Builder is one load, which knows every directive.
type Builder struct {
	*engine.Builder
	HTTP   *httpd.Builder
	Stream *stream.Builder
}

// NewBuilder returns a builder with every module declared.
func NewBuilder(rt *engine.Runtime, env engine.Env) *Builder {
	b, _ := newBuilder(rt, env, nil)
	return b
}

func newBuilder(rt *engine.Runtime, env engine.Env, carried *carry.Store) (*Builder, *conf.Section[settings]) {
	core := engine.NewBuilder(rt, env)
	section := declareSettings(core)
	b := &Builder{Builder: core, HTTP: httpd.NewBuilder(core), Stream: stream.NewBuilder(core)}
	syslog.Declare(core)
	streamBackends := declareStreamModules(b.Stream, carried)
	declareHTTPModules(b.HTTP, streamBackends, carried)
	b.Finish(func() error {
		if section.At(b.Schema.Root).events == nil {
			return conf.Pos{}.Errorf(`no "events" section in configuration`).Hint("add: events {}")
		}
		return nil
	})
	return b, section
}

// load builds a configuration. carried is nil outside the worker. A panic refuses the configuration, like any other fault.
func load(rt *engine.Runtime, s *snapshot, host engine.Host, carried *carry.Store) (l *loaded, errs conf.Errors) {
	l = &loaded{snapshot: s}
	l.pidFile = defaultPidFile(s)
	b, section := newBuilder(rt, s.env(host), carried)
	defer func() {
		if cause := recover(); cause != nil {
			b.Config().Discard()
			l.pidFile = cmp.Or(section.At(b.Schema.Root).pidFile, l.pidFile)
			errs = conf.Errors{conf.Pos{}.Errorf("internal error while loading the configuration: %v", loop.Panic(cause)).
				Hint("this is a fault in warmline; please report it, with the change that you made")}
		}
	}()
	l.Config, errs = b.Build()
	l.warnings = b.Schema.Warnings
	l.notices = b.Schema.Notices
	l.settings = *section.At(cmp.Or(section.At(b.Schema.Root).events, b.Schema.Root))
	l.pidFile = cmp.Or(l.pidFile, defaultPidFile(s))
	if s.Privileged && l.worker.User.Name == "" {
		l.worker.User = nobody()
	}
	l.worker.RawSockets = errs == nil && l.NeedsRawSockets
	return l, errs
}

func defaultPidFile(s *snapshot) string {
	if s.Paths.StateDir == s.Paths.Prefix {
		return filepath.Join(s.Paths.RunDir, "nginx.pid") // under -p, where nginx's scripts look
	}
	return filepath.Join(s.Paths.RunDir, s.Identity.Name+".pid")
}

// loadFromDisk reads the configuration afresh, recording what it reads.
func loadFromDisk(rt *engine.Runtime, o *Options) (*loaded, conf.Errors) {
	s := newSnapshot(o)
	l, errs := load(rt, s, recorder{s}, nil)
	l.worker.EndsWithSupervisor = o.ConfText != ""
	return l, errs
}

// A reporter tells the operator of problems: on the terminal, in a log, or both.
type reporter struct {
	name     string
	terminal io.Writer
	log      logging.ErrorLog
}

func (r reporter) report(level logging.Level, problems conf.Errors) {
	for _, e := range problems {
		brief := withHint(e)
		r.log.Printf(level, "%s", brief)
		lines := []string{fmt.Sprintf("%s: [%s] %s", r.name, level, brief)}
		if level < logging.Warn {
			lines = append([]string{fmt.Sprintf("%s: [%s] %v", r.name, level, e)}, e.Details()...)
		}
		for i := 0; r.terminal != nil && i < len(lines); i++ {
			_, _ = r.terminal.Write(append(escape.AppendPrintable(nil, lines[i]), '\n'))
		}
	}
	r.log.Flush()
}

func (r reporter) fail(err error) {
	var problems conf.Errors
	problems.Add(conf.Pos{}, err)
	r.report(logging.Emerg, problems)
}

// withHint returns a problem as one line.
func withHint(e *conf.Error) string {
	if e.Advice == "" {
		return e.Error()
	}
	return e.Error() + " (hint: " + e.Advice + ")"
}
