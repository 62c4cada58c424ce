// Package accesslog is access_log and log_format.
package accesslog

import (
	"maps"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A log is one access_log directive.
type log struct {
	// Either sink is set, or path has variables.
	sink      logging.Sink
	path      *httpd.Template
	format    *format
	condition *httpd.Template
}

type settings struct {
	logs    []log
	off     bool
	written bool
	cache   *fileCache
}

type module struct {
	b         *httpd.Builder
	formats   map[string]*format
	buffering map[*logging.File]logging.Buffering
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	combined := escapings["default"]
	combined.text = b.MustTemplate(Combined)
	m := &module{b: b, formats: map[string]*format{"combined": &combined}, buffering: map[*logging.File]logging.Buffering{}}
	section := conf.Declare(b.Schema, "ngx_http_log_module", []conf.Directive[settings]{{
		Name: "access_log", In: conf.AnyLevel | conf.LocationIf | conf.LimitExcept,
		Set: conf.Each("path [format [buffer=size] [gzip[=level]] [flush=time] [if=condition]] | off", 1, conf.Many, m.addLog),
		Doc: "Logs requests, by default in the `combined` format to `logs/access.log`.",
	}, {
		Name: "log_format", In: conf.HTTP,
		Set: conf.Each("name [escape=default|json|none] string ...", 2, conf.Many, m.addFormat),
		Doc: "Names a format for `access_log`.",
	}, {
		Name: "open_log_file_cache", In: conf.AnyLevel,
		Set: conf.Func("max=N [inactive=time] [min_uses=N] [valid=time] | off", 1, 4, m.setCache),
		Doc: "Keeps logs whose paths have variables open.",
	}})
	logger := conf.Memo(func(s *settings) func(*httpd.Request) {
		if !s.written {
			s = &settings{logs: []log{{sink: b.DefaultLog("access.log"), format: &combined}}}
		}
		return s.write
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); !s.off {
			loc.OnLog(logger(s))
		}
		return nil
	})
	b.OnStart(func() {
		for _, file := range b.Config().Logs {
			file.SetBuffering(m.buffering[file])
		}
	})
}

func (m *module) addLog(s *settings, c *conf.Call) (err error) {
	if c.First {
		s.logs, s.off, s.written = nil, false, true
	}
	if c.Args[0] == "off" {
		s.off = true
		return c.Params(c.Args[1:], nil)
	}
	added := log{format: m.formats["combined"]}
	if len(c.Args) > 1 {
		if added.format = m.formats[c.Args[1]]; added.format == nil {
			e := c.Errorf(`unknown log format "%s"`, c.Args[1]).Hint("define it with log_format, above this line")
			if near := conf.Closest(c.Args[1], maps.Keys(m.formats)); near != "" {
				e = e.Hint(`did you mean "%s"?`, near)
			}
			return e
		}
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
	switch earlier, buffered := m.buffering[file]; {
	case err != nil || buffering == logging.Buffering{}:
		return err
	case buffering.Size == 0:
		return c.Errorf(`no buffer is defined for access_log "%s"`, c.Args[0]).Hint("flush= needs buffer=")
	case !isFile:
		return c.Errorf("buffered logs cannot have variables in name, or go to syslog").Hint("remove buffer= and gzip")
	case buffered && earlier != buffering:
		return c.Errorf(`access_log "%s" already defined with conflicting parameters`, c.Args[0]).
			Hint("write the same buffer=, gzip and flush= everywhere")
	}
	m.buffering[file] = buffering
	return nil
}

func (s *settings) write(r *httpd.Request) {
	const typicalLine = 2048
	var scratch loop.Buffer
	defer scratch.Release(r.Worker.Loop)
	for i := range s.logs {
		l := &s.logs[i]
		if l.condition != nil && !httpd.Truthy(l.condition.Eval(r)) {
			continue
		}
		if line := l.format.appendLine(scratch.Begin(r.Worker.Loop, typicalLine), r); l.sink != nil {
			r.WriteLog(l.sink, line)
		} else {
			s.cache.write(r, l.path.Eval(r), line)
		}
	}
}
