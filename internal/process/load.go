package process

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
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
}

// A Builder is one load, which knows every directive.
type Builder struct {
	*engine.Builder
	HTTP   *httpd.Builder
	Stream *stream.Builder
}

// NewBuilder returns a builder with every module declared.
func NewBuilder(rt *engine.Runtime, env engine.Env) *Builder {
	b, _ := newBuilder(rt, env)
	return b
}

func newBuilder(rt *engine.Runtime, env engine.Env) (*Builder, *conf.Section[settings]) {
	core := engine.NewBuilder(rt, env)
	section := declareSettings(core)
	b := &Builder{Builder: core, HTTP: httpd.NewBuilder(core), Stream: stream.NewBuilder(core)}
	syslog.Declare(core)
	declareHTTPModules(b.HTTP)
	declareStreamModules(b.Stream)
	b.Finish(func() error {
		if section.At(b.Schema.Root).events == nil {
			return conf.Pos{}.Errorf(`no "events" section in configuration`).Hint("add: events {}")
		}
		return nil
	})
	return b, section
}

func load(rt *engine.Runtime, s *snapshot, host engine.Host) (*loaded, conf.Errors) {
	b, section := newBuilder(rt, s.env(host))
	config, errs := b.Build()
	l := &loaded{Config: config, snapshot: s, warnings: b.Schema.Warnings}
	l.settings = *section.At(cmp.Or(section.At(b.Schema.Root).events, b.Schema.Root))
	if l.pidFile == "" {
		l.pidFile = defaultPidFile(s)
	}
	if s.Privileged && l.worker.User.Name == "" {
		l.worker.User = nobody()
	}
	l.worker.RawSockets = errs == nil && config.NeedsRawSockets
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
	return load(rt, s, recorder{s})
}

// A reporter tells the operator of problems: on the terminal, in a log, or both.
type reporter struct {
	name     string
	terminal io.Writer
	log      logging.ErrorLog
}

func (r reporter) report(level logging.Level, problems conf.Errors) {
	for _, e := range problems {
		brief := e.Error()
		if e.Advice != "" {
			brief += " (hint: " + e.Advice + ")"
		}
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
