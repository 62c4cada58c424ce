package headersmore

import (
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

func (s *settings) editRequest(r *httpd.Request) httpd.Result {
	for i := range s.commands {
		cmd := &s.commands[i]
		if !cmd.suits(r.In.Get(header.ContentType)) {
			continue
		}
		for j := range cmd.edits {
			e := &cmd.edits[j]
			if !e.applyToRequest(r, r.Expand(e.value), cmd.mode) {
				return httpd.StatusInternalServerError
			}
		}
	}
	return httpd.Next
}

// applyToRequest returns false, having logged why, for a value that the request cannot have.
func (e *edit) applyToRequest(r *httpd.Request, value string, how mode) bool {
	value = r.ValueForBackend(e.Name, value)
	if r.Failed() {
		return false
	}
	switch e.ID {
	case header.Host:
		host, port, valid := http1.SplitAuthority(value)
		if !valid && value != "" {
			r.Logf(logging.Error, `more_set_input_headers: invalid "Host" value "%s"`, value)
			return false
		}
		r.Host = r.Arena.Lower(host)
		r.Port = port
	case header.Connection:
		if header.HasToken(value, "close") {
			r.CloseAfter()
		}
	}
	r.EditFields(func(fields *header.List) { e.apply(fields, value, how) })
	return true
}
