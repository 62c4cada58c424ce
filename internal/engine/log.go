package engine

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// Stderr is the path of the log that goes to standard error.
const Stderr = "stderr"

type logFile struct{ *logging.File }

func (f *logFile) Close() { f.Reopen(nil) }

func (rt *Runtime) newLogFile(path string) *logFile {
	f := logging.NewFile(path, len(rt.Shards))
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

// LogFile returns the log with a path, which the supervisor will open. "stderr" is standard error.
func (b *Builder) LogFile(path string) *logging.File {
	if path != Stderr {
		path = b.Path(path)
	}
	b.config.Logs[path] = Keep(b, path, func() *logFile { return b.Runtime.newLogFile(path) }).File
	return b.config.Logs[path]
}

// BufferLog says how a log is buffered. It returns false if that contradicts an earlier call.
func (b *Builder) BufferLog(file *logging.File, buffering logging.Buffering) bool {
	if earlier, set := b.buffering[file]; set && earlier != buffering {
		return false
	}
	b.buffering[file] = buffering
	return true
}

// DefaultLog returns the log with a name in the default folder for logs.
func (b *Builder) DefaultLog(name string) *logging.File {
	return b.LogFile(filepath.Join(b.Paths.LogDir, name))
}

type errorLogSettings struct{ targets []logging.Target }

func (b *Builder) declareLogs() {
	type S = errorLogSettings
	b.logSchemes = map[string]SinkOpener{}
	b.buffering = map[*logging.File]logging.Buffering{}
	b.OnStart(func() {
		for _, file := range b.config.Logs {
			file.SetBuffering(b.buffering[file])
		}
	})
	b.errorLogs = conf.Declare(b.Schema, "ngx_core_module", []conf.Directive[S]{{
		Name: "error_log", In: conf.Main | conf.AnyLevel | conf.Stream | conf.StreamServer,
		Set: conf.List("file [level]", 1, 2, func(s *S) *[]logging.Target { return &s.targets }, b.parseErrorLog),
		Doc: "Where messages of a level (default `error`) and worse go. `stderr` is standard error.",
	}})
}

func (b *Builder) parseErrorLog(c *conf.Call) (target logging.Target, err error) {
	target.Level = logging.Error
	if len(c.Args) == 2 {
		name, _, _ := strings.Cut(c.Args[1], "_") // debug_http and its kin
		level := slices.Index(logging.LevelNames[:], name)
		target.Level = logging.Level(level)
		if level < 0 || name != c.Args[1] && target.Level != logging.Debug {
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

// AwaitLogs holds back the close of a connection until quiet logs have their lines,
// so that whoever has seen the response end can read about it. The session must
// have ended: the client may be back already, and need what it held.
func (s *Shard) AwaitLogs(task *loop.Task, logs []logging.Sink) {
	const longest = 20 * time.Millisecond
	if len(logs) == 0 || !s.MayAwaitLogs() {
		return
	}
	written := false
	s.logWaits++
	go func() {
		for _, sink := range logs {
			sink.Flush()
		}
		s.Post(func() {
			written = true
			s.logWaits--
			task.Wake()
		})
	}()
	for deadline := s.After(longest); !written && task.Park(deadline); {
	}
}

// mostLogWaits bounds what a stalled log holds up. One is too few, as connections that end together are common.
const mostLogWaits = 8

// MayAwaitLogs is false if [Shard.AwaitLogs] would return at once, as too many tasks are in it.
func (s *Shard) MayAwaitLogs() bool { return s.logWaits < mostLogWaits }
