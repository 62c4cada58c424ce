package httpd

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// Stderr is the path of the log that goes to standard error.
const Stderr = "stderr"

type logFile struct{ *logging.File }

func (f *logFile) Close() { f.Reopen(nil) }

func (rt *Runtime) newLogFile(path string) *logFile {
	f := logging.NewFile(path, len(rt.Workers))
	if path == Stderr {
		f.Reopen(os.Stderr)
	}
	f.Trouble = func(path string, dropped int, err error) {
		cause := "it takes lines more slowly than they come"
		if err != nil {
			cause = conf.Cause(err)
		}
		rt.ErrorLog().Printf(logging.Alert, `write() to "%s" failed (%s), %d lines lost`, path, cause, dropped)
	}
	return &logFile{f}
}

// A SinkOpener returns the sink for a log destination that begins with its scheme.
type SinkOpener func(c *conf.Call, destination string) (logging.Sink, error)

// LogScheme registers a kind of log destination, such as "syslog:".
func (b *Builder) LogScheme(scheme string, open SinkOpener) { b.logSchemes[scheme] = open }

// LogSink returns the sink for the destination of error_log or access_log.
func (b *Builder) LogSink(c *conf.Call, destination string) (logging.Sink, error) {
	scheme, _, _ := strings.Cut(destination, ":")
	if open := b.logSchemes[scheme+":"]; open != nil && scheme != destination {
		return open(c, destination)
	}
	if strings.HasPrefix(destination, "syslog:") || strings.HasPrefix(destination, "memory:") {
		return nil, c.Errorf(`logging to "%s:" is not supported`, scheme).Hint("log to a file, or to stderr")
	}
	return b.LogFile(destination), nil
}

// DefaultLog returns the log with a name in the default folder for logs.
func (b *Builder) DefaultLog(name string) *logging.File {
	return b.LogFile(filepath.Join(b.Paths.LogDir, name))
}

type errorLogSettings struct{ targets []logging.Target }

func (b *Builder) declareErrorLog() {
	type S = errorLogSettings
	b.logSchemes = map[string]SinkOpener{}
	b.errorLogs = conf.Declare(b.Schema, "ngx_core_module", []conf.Directive[S]{{
		Name: "error_log", In: conf.Main | conf.AnyLevel,
		Set: conf.List("file [level]", 1, 2, func(s *S) *[]logging.Target { return &s.targets }, b.parseErrorLog),
		Doc: "Where messages of a level (default `error`) and worse go. `stderr` is standard error.",
	}})
}

func (b *Builder) parseErrorLog(c *conf.Call) (target logging.Target, err error) {
	target.Level = logging.Error
	if len(c.Args) == 2 {
		name, _, _ := strings.Cut(c.Args[1], "_") // debug_http and its kin
		level := slices.Index(logging.LevelNames[:], name)
		if target.Level = logging.Level(level); level < 0 || name != c.Args[1] && target.Level != logging.Debug {
			return target, c.Errorf(`invalid log level "%s"`, c.Args[1]).
				Hint("write one of: %s", strings.Join(logging.LevelNames[:], ", "))
		}
	}
	target.Sink, err = b.LogSink(c, c.Args[0])
	return target, err
}

// ErrorLog returns the error log of a block.
func (b *Builder) ErrorLog(scope *conf.Scope) logging.ErrorLog {
	switch targets := b.errorLogs.At(scope).targets; {
	case targets != nil:
		return targets
	case b.config.ErrorLog != nil:
		return b.config.ErrorLog
	case b.Paths.ErrorLog != "":
		return logging.ErrorLog{{Sink: b.LogFile(b.Paths.ErrorLog), Level: logging.Error}}
	}
	return logging.ErrorLog{{Sink: b.DefaultLog("error.log"), Level: logging.Error}}
}

// LogPaths lists the files that the supervisor must open.
func (c *Config) LogPaths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Logs)), func(path string) bool { return path == Stderr })
}

// Logf writes to the location's error log, with nginx's description of the request.
func (r *Request) Logf(level logging.Level, format string, args ...any) {
	log := r.Loc.ErrorLog
	if !log.Wants(level) {
		return
	}
	const longest = 1024
	line := fmt.Appendf(fmt.Appendf(nil, "*%d ", r.Conn.ID), format, args...)
	line = fmt.Appendf(r.Remote.AppendHost(append(line, ", client: "...)), ", server: %s", r.Server.Name)
	if r.Line != "" {
		line = fmt.Appendf(line, `, request: "%.*s"`, longest, r.Line)
	}
	if r.Parent != nil {
		line = fmt.Appendf(line, `, subrequest: "%.*s"`, longest, r.URI)
	}
	if r.LogContext != nil {
		line = r.LogContext.AppendLogContext(line)
	}
	if r.Has(header.Host) {
		line = fmt.Appendf(line, `, host: "%s"`, r.In.Get(header.Host))
	}
	if r.Has(header.Referer) {
		line = fmt.Appendf(line, `, referrer: "%s"`, r.In.Get(header.Referer))
	}
	log.Write(r.Worker.ID, level, string(line))
	r.loggedError = log
}

// Log runs the location's log handlers, once the response has been sent.
func (r *Request) Log() {
	if r.Parent == nil {
		if r.Worker.Stats.Responses[r.Status()/100%10]++; r.Loc.Epilogue != "" {
			r.runEpilogue()
		}
	}
	for _, log := range r.Loc.loggers {
		log(r)
	}
	for _, target := range r.loggedError {
		r.noteQuietLog(target.Sink)
	}
}

// WriteLog adds a line to an access log.
func (r *Request) WriteLog(sink logging.Sink, line []byte) {
	if sink.Append(r.Worker.ID, logging.Info, line) {
		r.noteQuietLog(sink)
	}
}

func (r *Request) noteQuietLog(sink logging.Sink) {
	if r.settleLogs && !r.Worker.settling {
		r.quietLogs = append(r.quietLogs, sink)
	}
}

// settle holds back the close of a connection until quiet logs have their lines,
// so that whoever has seen the response end can read about it. The request must
// have been released: the client may be back already, and need what it held.
func (w *Worker) settle(task *loop.Task, logs []logging.Sink) {
	const patience = 20 * time.Millisecond
	if len(logs) == 0 || w.settling {
		return
	}
	written := false
	w.settling = true
	go func() {
		for _, sink := range logs {
			sink.Flush()
		}
		w.Post(func() {
			written, w.settling = true, false
			task.Wake()
		})
	}()
	for deadline := w.After(patience); !written && task.Park(deadline); {
	}
}

// Status returns the status for logs.
func (r *Request) Status() int {
	if r.errorStatus != 0 {
		return r.errorStatus
	}
	return r.Out.Status
}
