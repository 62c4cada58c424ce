package size

import (
	"bytes"
	"regexp"
	"strings"
)

// A field is something that the replay wants from a line.
type field int

const (
	unwanted field = iota
	// exactTime is $msec; anyTime, a time that may be only to the second.
	exactTime
	anyTime
	requestTime
	upstreamTimes
	upstreamAddrs
	upstreamName
	workerID
	connectionID
	status
	fieldCount
)

// fieldNames are nginx's variables, and the names that JSON logs commonly give them.
var fieldNames = map[string]field{
	"msec": exactTime, "time_iso8601": anyTime, "time_local": anyTime, "time": anyTime, "timestamp": anyTime, "@timestamp": anyTime,
	"request_time": requestTime, "upstream_response_time": upstreamTimes, "upstream_addr": upstreamAddrs,
	"proxy_host": upstreamName, "proxy_upstream_name": upstreamName, "upstream_name": upstreamName,
	"pid": workerID, "connection": connectionID, "status": status,
}

// fields are parts of a line. One that the line lacks is nil.
type fields [fieldCount][]byte

// A splitter finds the fields of a line, and tells whether it is whole.
type splitter interface {
	split(line []byte, into *fields) bool
}

// A textFormat is a log_format: a prefix, and then variables, each followed by text.
type textFormat struct {
	prefix []byte
	parts  []formatPart
}

type formatPart struct {
	field field
	// spaces is how many the value has of its own.
	spaces int
	then   []byte
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

func newTextFormat(format string) *textFormat {
	literals := variable.Split(format, -1)
	f := &textFormat{prefix: []byte(literals[0])}
	for i, written := range variable.FindAllString(format, -1) {
		name := strings.ToLower(strings.Trim(written, "${}"))
		part := formatPart{field: fieldNames[name], then: []byte(literals[i+1])}
		if strings.HasPrefix(literals[i+1], " ") {
			part.spaces = map[string]int{"time_local": 1, "request": 2}[name]
		}
		f.parts = append(f.parts, part)
	}
	return f
}

// present marks the fields that the format has.
func (f *textFormat) present() (all fields) {
	for _, part := range f.parts {
		all[part.field] = []byte{}
	}
	return all
}

func (f *textFormat) split(line []byte, into *fields) bool {
	line, ok := bytes.CutPrefix(line, f.prefix)
	for i := 0; ok && i < len(f.parts); i++ {
		part, end := &f.parts[i], len(line)
		if len(part.then) > 0 || i < len(f.parts)-1 {
			end = part.valueEnd(line)
		}
		ok = end >= 0
		if ok {
			into[part.field] = line[:end]
			line = line[end+len(part.then):]
		}
	}
	return ok
}

// valueEnd finds the text that follows the variable, passing over what only looks like it.
func (p *formatPart) valueEnd(line []byte) int {
	for from, spaces := 0, p.spaces; ; {
		i := bytes.Index(line[from:], p.then)
		if i < 0 || len(p.then) == 0 {
			return i
		}
		i += from
		listed := p.field == upstreamTimes || p.field == upstreamAddrs
		switch first := p.then[0]; {
		case spaces > 0 && len(p.then) == 1:
			spaces--
		case first == '"' && escaped(line, i):
		case first == ' ' && len(p.then) == 1 && i > 0 && line[i-1] == ',': // within "a, b"
		case listed && first == ',' && len(p.then) == 1 && bytes.HasPrefix(line[i:], []byte(", ")):
		case listed && first == ' ' && bytes.HasPrefix(line[i:], []byte(" : ")):
			i += 2
		default:
			return i
		}
		from = i + 1
	}
}

func escaped(line []byte, i int) bool {
	return (i-len(bytes.TrimRight(line[:i], `\`)))%2 == 1
}

// jsonFormat goes by the keys of an object, at any depth. encoding/json would take longer than all else together.
type jsonFormat struct{}

func (jsonFormat) split(line []byte, into *fields) bool {
	line = bytes.TrimSpace(line)
	if len(line) < 2 || line[0] != '{' || line[len(line)-1] != '}' {
		return false
	}
	for {
		start := bytes.IndexByte(line, '"')
		if start < 0 {
			return true
		}
		key, rest, ok := cutString(line[start:])
		if !ok {
			return false
		}
		line = skipSpaces(rest)
		if len(line) < 2 || line[0] != ':' {
			continue // an element of an array
		}
		var value []byte
		line = skipSpaces(line[1:])
		switch {
		case len(line) == 0:
			return false
		case line[0] == '{' || line[0] == '[':
			continue
		case line[0] != '"':
			end := bytes.IndexAny(line, ",} ") // the line ends in a brace
			value = line[:end]
			line = line[end:]
		default:
			value, line, ok = cutString(line)
			if !ok {
				return false
			}
		}
		into[fieldNames[string(key)]] = value
	}
}

func skipSpaces(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// cutString takes a quoted string from the start of text, without decoding it.
func cutString(text []byte) (content, rest []byte, ok bool) {
	for end := 1; ; end++ {
		i := bytes.IndexByte(text[end:], '"')
		if i < 0 {
			return nil, nil, false
		}
		end += i
		if text[end-1] != '\\' || !escaped(text, end) {
			return text[1:end], text[end+1:], true
		}
	}
}
