package http1

import (
	"errors"
	"strings"

	"warmline/internal/wire/header"
)

// ErrStatusLine means that a response does not begin as HTTP/1 does.
var ErrStatusLine = errors.New("no valid HTTP/1.0 header")

// A StatusLine is the first line of a response.
type StatusLine struct {
	Version Version
	Code    int
	// Text is the code and the reason, as sent.
	Text string
}

const protocolPrefix = "HTTP/"

// MayBeResponse tells whether data, however short, can be the start of a response.
func MayBeResponse(data string) bool {
	if len(data) >= len(protocolPrefix) {
		return data[:len(protocolPrefix)] == protocolPrefix
	}
	return strings.HasPrefix(protocolPrefix, data)
}

// ParseStatusLine reads a status line without its line end. Like nginx, it takes any later version for 1.1.
func ParseStatusLine(line string, s *StatusLine) error {
	if line == "HTTP/1.1 200 OK" {
		*s = StatusLine{Version: Version11, Code: 200, Text: "200 OK"}
		return nil
	}
	version, text, ok := cutVersion(line)
	if !ok {
		return ErrStatusLine
	}
	text = strings.TrimLeft(text, " ")
	if len(text) < 3 || !allDigits(text[:3]) || text[0] == '0' || len(text) > 3 && text[3] != ' ' && text[3] != '.' {
		return ErrStatusLine
	}
	for i := 3; i < len(text); i++ {
		switch text[i] {
		case '\r':
			return ErrStatusLine
		case 0:
			text = text[:i]
		}
	}
	s.Version = version
	s.Text = text
	s.Code = int(text[0]-'0')*100 + int(text[1]-'0')*10 + int(text[2]-'0')
	return nil
}

// cutVersion splits a status line after its first word.
func cutVersion(line string) (version Version, rest string, ok bool) {
	if rest, ok := strings.CutPrefix(line, "HTTP/1.1 "); ok {
		return Version11, rest, true
	}
	protocol, rest, _ := strings.Cut(line, " ")
	number, named := strings.CutPrefix(protocol, protocolPrefix)
	major, minor, _ := strings.Cut(number, ".")
	switch {
	case !named || !allDigits(major) || major[0] == '0' || !allDigits(minor):
		return 0, "", false
	case major == "1" && strings.Trim(minor, "0") == "":
		return Version10, rest, true
	}
	return Version11, rest, true
}

// ParseResponseFields appends the fields of a backend's header or trailer, up to its empty line, to list.
// Beyond [ParseField], it accepts the slips that nginx does: more than one CR at
// a line's end, a name without a colon, and a repeated status line, which is skipped.
func ParseResponseFields(text string, list *header.List) error {
	for text != "\r\n" {
		var f header.Field
		if n := CutOrdinaryField(text, &f); n > 0 {
			*list = append(*list, f)
			text = text[n:]
			continue
		}
		line, rest, _ := CutLine(text)
		if line == "" {
			return nil
		}
		text = rest
		if strings.HasPrefix(line, protocolPrefix) {
			continue
		}
		if _, err := ParseField(line, &f); err != nil && !parseSloppyField(line, &f) {
			return err
		}
		*list = append(*list, f)
	}
	return nil
}

func parseSloppyField(line string, f *header.Field) bool {
	line = strings.TrimRight(line, "\r")
	if _, isName := CheckName(line); isName {
		*f = header.New(line, "")
		return true
	}
	_, err := ParseField(line, f)
	return err == nil
}

// StatusText returns a code with nginx's reason phrase, or "" for a code that has none.
func StatusText(code int) string {
	if code < 0 || code >= len(statusTexts) {
		return ""
	}
	return statusTexts[code]
}

var statusTexts = [...]string{
	100: "100 Continue", 101: "101 Switching Protocols", 103: "103 Early Hints",
	200: "200 OK", 201: "201 Created", 202: "202 Accepted", 204: "204 No Content", 206: "206 Partial Content",
	301: "301 Moved Permanently", 302: "302 Moved Temporarily", 303: "303 See Other", 304: "304 Not Modified",
	307: "307 Temporary Redirect", 308: "308 Permanent Redirect",
	400: "400 Bad Request", 401: "401 Unauthorized", 402: "402 Payment Required", 403: "403 Forbidden",
	404: "404 Not Found", 405: "405 Not Allowed", 406: "406 Not Acceptable",
	407: "407 Proxy Authentication Required", 408: "408 Request Time-out", 409: "409 Conflict",
	410: "410 Gone", 411: "411 Length Required", 412: "412 Precondition Failed",
	413: "413 Request Entity Too Large", 414: "414 Request-URI Too Large", 415: "415 Unsupported Media Type",
	416: "416 Requested Range Not Satisfiable", 421: "421 Misdirected Request", 429: "429 Too Many Requests",
	500: "500 Internal Server Error", 501: "501 Not Implemented", 502: "502 Bad Gateway",
	503: "503 Service Temporarily Unavailable", 504: "504 Gateway Time-out",
	505: "505 HTTP Version Not Supported", 507: "507 Insufficient Storage",
}
