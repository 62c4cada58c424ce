package headersmore

import (
	"slices"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/wire/header"
)

func (s *settings) editResponse(r *httpd.Request) httpd.Result {
	for i := range s.commands {
		cmd := &s.commands[i]
		if !cmd.suits(r.Out.ContentType) || cmd.statuses != nil && !slices.Contains(cmd.statuses, r.Out.Status) {
			continue
		}
		for j := range cmd.edits {
			e := &cmd.edits[j]
			e.applyToResponse(r, r.OneLine(r.Expand(e.value)), cmd.mode)
		}
	}
	return httpd.Next
}

// applyToResponse knows the fields that a response holds outside its list.
func (e *edit) applyToResponse(r *httpd.Request, value string, how mode) {
	out := &r.Out
	switch e.ID {
	case header.ContentType:
		out.ContentType = value
		return
	case header.ContentLength:
		setLength(r, value)
		return
	case header.Location:
		out.Header.Delete(header.Location)
		out.Location = value
		return
	case header.Server, header.Date:
		out.Omitted |= header.MaskOf(e.ID)
	case header.AcceptRanges:
		out.AllowRanges = out.AllowRanges && value != ""
	}
	e.apply(&out.Header, value, how)
}

func setLength(r *httpd.Request, value string) {
	length, valid := header.ParseLength(value)
	switch {
	case value == "":
		r.Out.Length = -1
	case !valid:
		r.Logf(logging.Error, `more_set_headers: invalid "Content-Length" value "%s"`, value)
	case length != r.Out.Length:
		r.Out.Length = length
		if r.Method != "HEAD" {
			r.CloseAfter() // if the body is of another length, no response may follow it
		}
	}
}
