// Package accesslog is access_log and log_format.
package accesslog

import (
	"maps"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A log is one access_log directive.
type log struct {
	// Either sink is set, or path has variables.
	sink      logging.Sink
	path      *session.Template
	format    *format
	condition *session.Template
}

type settings struct {
	logs    []log
	off     bool
	written bool
	cache   *fileCache
}

type module struct {
	b       *block.Builder
	formats map[string]*format
}

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	m := &module{b: b, formats: map[string]*format{}}
	if b.Kind == block.HTTP { // the stream block has no default format, and so no default log
		combined := escapings["default"]
		combined.text = b.MustTemplate(combinedFormat)
		m.formats["combined"] = &combined
	}
	section := conf.Declare(b.Schema, b.Kind.Module("log"), []conf.Directive[settings]{{
		Name: "access_log", In: b.Kind.AnyLevel | b.Kind.LocationIf | b.Kind.LimitExcept,
		Set: conf.Each("path [format [buffer=size] [gzip[=level]] [flush=time] [if=condition]] | off", 1, conf.Many, m.addLog),
		Doc: "Logs requests or sessions. In `http` the default is the `combined` format, to `logs/access.log`.",
	}, {
		Name: "log_format", In: b.Kind.Top,
		Set: conf.Each("name [escape=default|json|none] string ...", 2, conf.Many, m.addFormat),
		Doc: "Names a format for `access_log`.",
	}, {
		Name: "open_log_file_cache", In: b.Kind.AnyLevel,
		Set: conf.Func("max=N [inactive=time] [min_uses=N] [valid=time] | off", 1, 4, m.setCache),
		Doc: "Keeps logs whose paths have variables open.",
	}})
	logger := conf.Memo(func(s *settings) func(*session.Session) {
		if !s.written {
			s = &settings{logs: []log{{sink: b.DefaultLog("access.log"), format: m.formats["combined"]}}}
		}
		return s.write
	})
	b.EachPlace(func(place block.Place) error {
		if s := section.At(place.Block()); !s.off && (s.written || b.Kind == block.HTTP) {
			place.AddLog(logger(s))
		}
		return nil
	})
}

func (m *module) addLog(s *settings, c *conf.Call) (err error) {
	if c.First {
		s.logs = nil
		s.off = false
		s.written = true
	}
	if c.Args[0] == "off" {
		s.off = true
		return c.Params(c.Args[1:], nil)
	}
	added := log{format: m.formats["combined"]}
	if len(c.Args) > 1 {
		added.format = m.formats[c.Args[1]]
		if added.format == nil {
			e := c.Errorf(`unknown log format "%s"`, c.Args[1]).Hint("define it with log_format, above this line")
			if near := conf.Closest(c.Args[1], maps.Keys(m.formats)); near != "" {
				e = e.Hint(`did you mean "%s"?`, near)
			}
			return e
		}
	}
	if added.format == nil {
		return c.Errorf("log format is not specified").Hint("define one with log_format, and name it after the path")
	}
	switch path := c.Args[0]; {
	case strings.HasPrefix(path, "$"), strings.Contains(path, "$") && !strings.HasPrefix(path, "syslog:"):
		added.path, err = m.b.Template(c, m.variablePath(path))
	default:
		added.sink, err = m.b.LogSink(c, path)
	}
	if err == nil && len(c.Args) > 2 {
		err = m.parseParams(c, &added)
	}
	s.logs = append(s.logs, added)
	return err
}

func (m *module) variablePath(path string) string {
	if strings.HasPrefix(path, "$") {
		return path
	}
	return m.b.Path(path)
}

func (m *module) parseParams(c *conf.Call, l *log) error {
	var buffering logging.Buffering
	var condition string
	err := c.Params(c.Args[2:], conf.Params{
		"buffer=": conf.Into(&buffering.Size, conf.ParseSize),
		"flush=":  conf.Into(&buffering.Delay, conf.ParseDuration),
		"if=":     conf.Into(&condition, conf.ParseText),
		"gzip":    func(string) bool { buffering.Gzip = 1; return true },
		"gzip=": func(value string) bool {
			return conf.Into(&buffering.Gzip, conf.ParseNumber)(value) && buffering.Gzip >= 1 && buffering.Gzip <= 9
		},
	})
	if err == nil && condition != "" {
		l.condition, err = m.b.Template(c, condition)
	}
	if buffering.Gzip > 0 && buffering.Size == 0 {
		buffering.Size = 64 << 10
	}
	file, isFile := l.sink.(*logging.File)
	switch {
	case err != nil || buffering == logging.Buffering{}:
		return err
	case buffering.Size == 0:
		return c.Errorf(`no buffer is defined for access_log "%s"`, c.Args[0]).Hint("flush= needs buffer=")
	case !isFile:
		return c.Errorf("buffered logs cannot have variables in name, or go to syslog").Hint("remove buffer= and gzip")
	}
	if agrees := m.b.BufferLog(file, buffering); !agrees {
		return c.Errorf(`access_log "%s" already defined with conflicting parameters`, c.Args[0]).
			Hint("write the same buffer=, gzip and flush= everywhere")
	}
	return nil
}

func (set *settings) write(s *session.Session) {
	const typicalLine = 2048
	var scratch loop.Buffer
	defer scratch.Release(s.Loop)
	for i := range set.logs {
		l := &set.logs[i]
		if l.condition != nil && !session.Truthy(s.Expand(l.condition)) {
			continue
		}
		if line := l.format.appendLine(scratch.Begin(s.Loop, typicalLine), s); l.sink != nil {
			s.WriteLog(l.sink, line)
		} else {
			set.cache.write(s, l.path, line)
		}
	}
	scratch.Release(s.Loop)
	for i := range set.logs {
		if sink := set.logs[i].sink; sink != nil {
			sink.AwaitRoom(s.Task)
		}
	}
}
