// Package cgi has what FastCGI, uwsgi and SCGI take from CGI: the names of
// parameters, and the header that a response begins with.
package cgi

import (
	"errors"
	"fmt"
	"strings"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// AppendParamName appends the parameter that a request's field becomes, such as HTTP_USER_AGENT.
func AppendParamName(dst []byte, field string) []byte {
	dst = append(append(dst, "HTTP_"...), field...)
	name := dst[len(dst)-len(field):]
	for i, c := range name {
		if c == '-' {
			name[i] = '_'
		} else if c-'a' < 26 {
			name[i] = c &^ 0x20
		}
	}
	return dst
}

// HeadEnd is [http1.HeadEnd] for a header that may have no lines.
func HeadEnd(data string, scanned int) int {
	if strings.HasPrefix(data, "\n") || strings.HasPrefix(data, "\r\n") {
		return strings.IndexByte(data, '\n') + 1
	}
	return http1.HeadEnd(data, scanned)
}

// A Head is what a response's header says of the response.
type Head struct {
	Status int
	// StatusText is the code and reason, or "" if no reason was given.
	StatusText string
	// Length is the Content-Length, or -1.
	Length int64
}

// ParseHead reads a whole header, appending its fields to list. With
// statusLine set it may begin as an HTTP response does.
func ParseHead(text string, statusLine bool, list *header.List) (Head, error) {
	h := Head{Length: -1}
	if first, rest, _ := http1.CutLine(text); statusLine && http1.MayBeResponse(first) {
		var line http1.StatusLine
		if http1.ParseStatusLine(first, &line) == nil {
			h.Status = line.Code
			h.StatusText = line.Text
			text = rest
		}
	}
	if http1.ParseResponseFields(text, list) != nil {
		return h, errors.New("invalid header")
	}
	var seen header.Mask
	for i := range *list {
		var ok bool
		f := &(*list)[i]
		seen |= 1 << f.ID
		switch {
		case f.ID == header.ContentLength:
			earlier := h.Length
			h.Length, ok = header.ParseLength(f.Value)
			if !ok || earlier >= 0 {
				return h, fmt.Errorf(`invalid or duplicate "Content-Length" header: "%s"`, f.Value)
			}
		case f.ID == header.Status && h.Status == 0:
			code, ok := header.ParseLength(f.Value[:min(3, len(f.Value))])
			if !ok || code < 100 || len(f.Value) > 3 && f.Value[3]-'0' < 10 {
				return h, fmt.Errorf(`invalid status "%s"`, f.Value)
			}
			h.Status = int(code)
			h.StatusText = f.Value
		}
	}
	switch {
	case h.Length >= 0 && seen.Has(header.TransferEncoding):
		return h, errors.New(`"Content-Length" and "Transfer-Encoding" headers at the same time`)
	case h.Status == 0 && seen.Has(header.Location):
		h.Status = 302
	case h.Status == 0:
		h.Status = 200
	case len(h.StatusText) == len("200"):
		h.StatusText = ""
	}
	return h, nil
}
