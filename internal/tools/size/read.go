package size

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"warmline/internal/tools/accesslog"
)

// Read adds the lines of one file, which may be gzipped. format is a
// log_format, the name of one in the configuration, or "" to find out.
func (l *Log) Read(name string, input io.Reader, format string) error {
	if err := l.read(name, input, format); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (l *Log) read(name string, input io.Reader, format string) error {
	format, err := l.setup.formats.For(format, name)
	if err != nil {
		return err
	}
	var split accesslog.Splitter
	var unknown int
	err = accesslog.Read(input, func(line accesslog.Line) (err error) {
		if line.Text == nil {
			l.skip(name, line.Number)
			return nil
		}
		if split == nil {
			split, err = splitterFor(format, line.Text)
			if err == errUnknownFormat && unknown < mostUnknownLines {
				unknown++
				l.skip(name, line.Number)
				return nil
			}
			if err != nil {
				return err
			}
		}
		err = l.addLine(split, line.Text, line.Unended)
		if err == errUnreadable {
			l.skip(name, line.Number)
			return nil
		}
		return err
	})
	if split == nil && unknown > 0 && (err == nil || err == accesslog.ErrCutShort) {
		return errUnknownFormat
	}
	if err == accesslog.ErrCutShort {
		l.note("%s is compressed and cut short; it was read as far as it goes.", name)
		return nil
	}
	return err
}

// mostUnknownLines may come before the one that shows the format: the first is often cut, and tail adds a heading.
const mostUnknownLines = 100

// SuggestedFormat has all that the replay can use.
const SuggestedFormat = `$msec $pid $request_time $proxy_host "$upstream_addr" "$upstream_response_time"`

func splitterFor(format string, line []byte) (accesslog.Splitter, error) {
	switch text := bytes.TrimSpace(line); {
	case format != "":
		f := accesslog.NewTextFormat(format)
		present := f.Present()
		return f, lacking(&present)
	case text[0] == '{' && text[len(text)-1] == '}':
		return accesslog.JSONFormat{}, nil
	}
	var sample accesslog.Fields
	if f := accesslog.NewTextFormat(SuggestedFormat); f.Split(line, &sample) {
		if _, ok := parseMillis(sample[accesslog.ExactTime]); ok {
			return f, nil
		}
	}
	return nil, errUnknownFormat
}

var errUnknownFormat = errors.New(`the log's format is not known, and nginx's default lacks $upstream_response_time. ` +
	"Name the format with --format or -c, or start a log that has the timings:\n" + suggestion)

const suggestion = "    log_format timing '" + SuggestedFormat + "';\n    access_log /var/log/nginx/timing.log timing;"

// lacking names a variable that the replay cannot do without.
func lacking(present *accesslog.Fields) error {
	missing := "$msec"
	if present[accesslog.UpstreamTimes] == nil && present[accesslog.RequestTime] == nil {
		missing = "$upstream_response_time"
	} else if present[accesslog.ExactTime] != nil || present[accesslog.AnyTime] != nil {
		return nil
	}
	return fmt.Errorf("the log lacks %s. Start one that has the timings:\n%s", missing, suggestion)
}
