package size

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// MaxLine is the longest line that is read. Longer ones are skipped.
const MaxLine = 1 << 20

// Read adds the lines of one file, which may be gzipped. format is a
// log_format, the name of one in the configuration, or "" to find out.
func (l *Log) Read(name string, input io.Reader, format string) error {
	if err := l.read(name, input, format); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (l *Log) read(name string, input io.Reader, format string) error {
	format, err := l.setup.formatFor(format, name)
	if err != nil {
		return err
	}
	lines, err := openLines(input)
	if err != nil {
		return err
	}
	var split splitter
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		tooLong := err == bufio.ErrBufferFull
		for err == bufio.ErrBufferFull {
			_, err = lines.ReadSlice('\n')
		}
		last := err != nil
		if err == io.ErrUnexpectedEOF {
			l.note("%s is compressed and cut short; it was read as far as it goes.", name)
		} else if err != nil && err != io.EOF {
			return err
		}
		// Files that were joined have a byte order mark each; one that was truncated under nginx begins with NULs.
		line = bytes.TrimPrefix(bytes.TrimLeft(bytes.TrimRight(line, "\r\n"), "\x00"), []byte("\xef\xbb\xbf"))
		if tooLong {
			l.skip(name, number)
		} else if len(bytes.TrimSpace(line)) > 0 {
			if split == nil {
				split, err = splitterFor(format, line)
				if err != nil {
					return err
				}
			}
			err = l.addLine(split, line, last)
			if err == errUnreadable {
				l.skip(name, number)
			} else if err != nil {
				return err
			}
		}
		if last {
			return nil
		}
	}
}

func openLines(input io.Reader) (*bufio.Reader, error) {
	lines := bufio.NewReaderSize(input, MaxLine)
	if magic, _ := lines.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(lines)
		if err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
		lines = bufio.NewReaderSize(unzipped, MaxLine)
	}
	magic, _ := lines.Peek(4)
	for prefix, what := range map[string]string{
		"\xff\xfe": "in UTF-16; convert it with: iconv -f UTF-16 -t UTF-8", "\xfe\xff": "in UTF-16; convert it with: iconv -f UTF-16 -t UTF-8",
		"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat", "\xfd7zX": "compressed with xz; pipe it through xzcat",
		"BZh9": "compressed with bzip2; pipe it through bzcat",
	} {
		if bytes.HasPrefix(magic, []byte(prefix)) {
			return nil, errors.New("the log is " + what)
		}
	}
	return lines, nil
}

// SuggestedFormat has all that the replay can use.
const SuggestedFormat = `$msec $pid $request_time $proxy_host "$upstream_addr" "$upstream_response_time"`

func splitterFor(format string, firstLine []byte) (splitter, error) {
	switch first := bytes.TrimSpace(firstLine); {
	case format != "":
		f := newTextFormat(format)
		present := f.present()
		return f, lacking(&present)
	case first[0] == '{' || first[len(first)-1] == '}':
		return jsonFormat{}, nil
	}
	var sample fields
	if f := newTextFormat(SuggestedFormat); f.split(firstLine, &sample) {
		if _, ok := parseMillis(sample[exactTime]); ok {
			return f, nil
		}
	}
	return nil, errors.New(`the log's format is not known, and nginx's default lacks $upstream_response_time. ` +
		"Name the format with --format or -c, or start a log that has the timings:\n" + suggestion)
}

const suggestion = "    log_format timing '" + SuggestedFormat + "';\n    access_log /var/log/nginx/timing.log timing;"

// lacking names a variable that the replay cannot do without.
func lacking(present *fields) error {
	missing := "$msec"
	if present[upstreamTimes] == nil && present[requestTime] == nil {
		missing = "$upstream_response_time"
	} else if present[exactTime] != nil || present[anyTime] != nil {
		return nil
	}
	return fmt.Errorf("the log lacks %s. Start one that has the timings:\n%s", missing, suggestion)
}
