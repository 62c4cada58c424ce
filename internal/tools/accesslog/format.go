// Package accesslog reads access logs, in any log_format or as JSON.
package accesslog

import (
	"bytes"
	"regexp"
	"strings"
)

// A Field is something that a reader wants from a line.
type Field int

const (
	Unwanted Field = iota
	// ExactTime is $msec; AnyTime, a time that may be only to the second.
	ExactTime
	AnyTime
	RequestTime
	UpstreamTimes
	UpstreamAddrs
	UpstreamName
	WorkerID
	ConnectionID
	Status
	// RequestLine is $request; Target is $request_uri; Path and Query are its parts.
	RequestLine
	Method
	Target
	Path
	Query
	Host
	ServerName
	Scheme
	ClientAddr
	UserAgent
	Referer
	fieldCount
)

// fieldNames are nginx's variables, and the names that JSON logs commonly give them.
var fieldNames = map[string]Field{
	"msec": ExactTime, "time_iso8601": AnyTime, "time_local": AnyTime, "time": AnyTime, "timestamp": AnyTime, "@timestamp": AnyTime,
	"request_time": RequestTime, "upstream_response_time": UpstreamTimes, "upstream_addr": UpstreamAddrs,
	"proxy_host": UpstreamName, "proxy_upstream_name": UpstreamName, "upstream_name": UpstreamName,
	"pid": WorkerID, "connection": ConnectionID, "status": Status,
	"request": RequestLine, "request_method": Method, "method": Method, "request_uri": Target, "uri": Path, "path": Path,
	"args": Query, "query_string": Query, "host": Host, "http_host": Host, "vhost": Host, "server_name": ServerName,
	"scheme": Scheme, "remote_addr": ClientAddr, "http_user_agent": UserAgent, "user_agent": UserAgent,
	"http_referer": Referer, "referer": Referer,
}

// Fields are parts of a line. One that the line lacks is nil.
type Fields [fieldCount][]byte

// A Splitter finds the fields of a line, and tells whether it is whole.
type Splitter interface {
	Split(line []byte, into *Fields) bool
}

// A TextFormat is a log_format: a prefix, and then variables, each followed by text.
type TextFormat struct {
	prefix []byte
	parts  []formatPart
}

type formatPart struct {
	field Field
	// spaces is how many the value has of its own.
	spaces int
	then   []byte
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// NewTextFormat compiles a log_format.
func NewTextFormat(format string) *TextFormat {
	literals := variable.Split(format, -1)
	f := &TextFormat{prefix: []byte(literals[0])}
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

// Present marks the fields that the format has.
func (f *TextFormat) Present() (all Fields) {
	for _, part := range f.parts {
		all[part.field] = []byte{}
	}
	return all
}

func (f *TextFormat) Split(line []byte, into *Fields) bool {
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
		listed := p.field == UpstreamTimes || p.field == UpstreamAddrs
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

// JSONFormat goes by the keys of an object, at any depth. encoding/json would take longer than all else together.
type JSONFormat struct{}

func (JSONFormat) Split(line []byte, into *Fields) bool {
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
