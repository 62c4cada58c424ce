package mux

import (
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// An Encoder writes a response's field sections, as HPACK or as QPACK. They are made in the request's arena.
type Encoder struct {
	// Prefix begins every section.
	Prefix       []byte
	AppendStatus func(dst []byte, status int) []byte
	AppendLength func(dst []byte, length int64) []byte
	AppendField  func(dst []byte, f header.Field) []byte
}

// Head returns the header in r.Out, with the fields that the server adds. webSocket may be nil.
func (e *Encoder) Head(r *httpd.Request, webSocket *WebSocket) []byte {
	out := &r.Out
	contentType := r.FullContentType() // it uses the arena, so it comes before begin
	section := e.AppendStatus(e.begin(r, out.Header), webSocket.status(out))
	if !out.Header.Has(header.Server) && !out.Omitted.Has(header.Server) {
		section = e.AppendField(section, known(header.Server, r.ServerToken()))
	}
	if !out.Header.Has(header.Date) && !out.Omitted.Has(header.Date) {
		section = e.AppendField(section, known(header.Date, r.Client.Shard.Date()))
	}
	if out.ContentType != "" {
		section = e.AppendField(section, known(header.ContentType, contentType))
	}
	if out.Length >= 0 {
		section = e.AppendLength(section, out.Length)
	}
	return e.end(r, section, out.Header)
}

// Interim returns the header of a 1xx response.
func (e *Encoder) Interim(r *httpd.Request, status int, fields header.List) []byte {
	return e.end(r, e.AppendStatus(e.begin(r, fields), status), fields)
}

// Trailer returns the trailer in r.Out.
func (e *Encoder) Trailer(r *httpd.Request) []byte {
	return e.end(r, e.begin(r, r.Out.Trailer), r.Out.Trailer)
}

func known(id header.ID, value string) header.Field {
	return header.Field{Name: id.String(), Value: value, ID: id}
}

func (e *Encoder) begin(r *httpd.Request, fields header.List) []byte {
	const ownFields = 192
	size := ownFields
	for i := range fields {
		size += len(fields[i].Name) + len(fields[i].Value) + 4
	}
	return append(r.Arena.Begin(size), e.Prefix...)
}

func (e *Encoder) end(r *httpd.Request, section []byte, fields header.List) []byte {
	for i := range fields {
		if !http2.ConnectionSpecific.Has(fields[i].ID) {
			section = e.AppendField(section, fields[i])
		}
	}
	return loop.Bytes(r.Arena.End(section))
}
