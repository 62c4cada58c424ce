// Package mux has what HTTP/2 and HTTP/3 share towards clients: the meaning of
// a request's fields, those of a response, and WebSocket on one stream of a connection.
package mux

import (
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/http2"
)

// statusMisdirected answers a request for a server that the connection cannot reach.
const statusMisdirected = 421

// Limits returns what the field sections of a connection may expand to. mostFields is the most that any server allows.
func Limits(core *httpd.Core, mostFields int) http2.Limits {
	large := core.LargeHeaderBuffers
	// A few more fields, so that it is AddField that refuses them.
	return http2.Limits{Field: int(large.Size), Total: int(min(int64(large.Count)*large.Size, 1<<30)), Count: mostFields + 8}
}

// A Head is a request's decoded header.
type Head struct {
	Fields header.List
	// Overflowed tells that there were too many fields to keep, and Bodiless that the stream ended with them.
	Overflowed, Bodiless bool
	// WebSocket is set by Parse for a request that opens one.
	WebSocket bool
}

// Parse fills in a request that has its Protocol. It returns httpd.Next, or the status that refuses it.
func (h *Head) Parse(r *httpd.Request) httpd.Result {
	fields := h.Fields
	var pseudo pseudoFields
	for ; len(fields) > 0 && http2.IsPseudo(&fields[0]); fields = fields[1:] {
		place := pseudo.place(fields[0].Name)
		if place == nil || *place != nil {
			return r.Refuse(httpd.StatusBadRequest, `client sent unknown or duplicate pseudo-header "%s"`, fields[0].Name)
		}
		*place = &fields[0]
	}
	res := takePseudoFields(r, &pseudo)
	if res == httpd.Next {
		res = takeFields(r, fields, pseudo.authority)
	}
	switch {
	case res != httpd.Next:
		return res
	case h.Overflowed:
		return r.Refuse(httpd.StatusHeaderTooLarge, "client sent too many header lines")
	case !r.Has(header.Host):
		return r.Refuse(httpd.StatusBadRequest, `client sent neither ":authority" nor "Host" header`)
	case pseudo.protocol != nil:
		h.WebSocket = true
		return askForUpgrade(r)
	}
	res = r.EndHead(!h.Bodiless)
	if res == httpd.Next && h.Bodiless && r.Body.Declared > 0 {
		r.Body.Discard()
		return r.Refuse(httpd.StatusBadRequest, "client prematurely closed stream")
	}
	return res
}

// Misdirected refuses a request for a server that does not offer the connection's version of HTTP.
func Misdirected(r *httpd.Request) httpd.Result {
	return r.Refuse(statusMisdirected, "client attempted to request the server name for which the negotiated protocol is disabled")
}

// pseudoFields are a request's pseudo-headers.
type pseudoFields struct{ method, scheme, path, authority, protocol *header.Field }

func (p *pseudoFields) place(name string) **header.Field {
	switch name {
	case ":method":
		return &p.method
	case ":scheme":
		return &p.scheme
	case ":path":
		return &p.path
	case ":authority":
		return &p.authority
	case ":protocol":
		return &p.protocol
	}
	return nil
}

func takePseudoFields(r *httpd.Request, p *pseudoFields) httpd.Result {
	if p.method == nil || p.method.Value == "" || http1.MethodLength(p.method.Value) < len(p.method.Value) {
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :method header")
	}
	r.Method = p.method.Value
	switch {
	case p.protocol != nil && r.Method != "CONNECT":
		return r.Refuse(httpd.StatusBadRequest, "client sent :protocol header without CONNECT method")
	case p.protocol != nil && !header.EqualFold(p.protocol.Value, "websocket"):
		return r.Refuse(httpd.StatusNotImplemented, "client sent unknown :protocol %.64q", p.protocol.Value)
	case p.protocol == nil && r.Method == "CONNECT":
		return r.Refuse(httpd.StatusNotAllowed, "client sent CONNECT method")
	case p.scheme == nil || !http1.ValidScheme(p.scheme.Value):
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :scheme header")
	case p.path == nil || !http2.ValidPath(p.path.Value):
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :path header")
	}
	if p.protocol != nil {
		r.Method = "GET"
	}
	r.Line = r.Arena.Join(r.Method, " ", p.path.Value, " ", r.Protocol)
	r.HeadSize = len(r.Line)
	if res := r.SetTarget(p.path.Value); res != httpd.Next || p.authority == nil {
		return res
	}
	return r.SetAuthority(p.authority.Value)
}

// takeFields refuses whatever an HTTP/1 backend could read in another way.
func takeFields(r *httpd.Request, fields header.List, authority *header.Field) httpd.Result {
	cookieSize := 0
	for i := range fields {
		f := &fields[i]
		odd, ok := http2.CheckField(f)
		f.Value = http2.TrimValue(f.Value)
		r.HeadSize += len(f.Name) + len(f.Value) + len(": \r\n")
		switch {
		case !ok:
			return r.Refuse(httpd.StatusBadRequest, `client sent invalid header: %.64q`, f.Name)
		case http2.ConnectionSpecific.Has(f.ID), f.ID == header.TE && !header.EqualFold(f.Value, "trailers"):
			return r.Refuse(httpd.StatusBadRequest, `client sent "%s" header, which %.6s forbids`, f.Name, r.Protocol)
		case f.ID == header.Cookie:
			cookieSize += len(f.Value) + len("; ")
		case f.ID == header.Host && authority != nil && f.Value != authority.Value:
			return r.Refuse(httpd.StatusBadRequest, `client sent ":authority" and "Host" headers with different values`)
		default:
			if res := r.AddField(*f, odd); res != httpd.Next {
				return res
			}
		}
	}
	if cookieSize > 0 {
		if res := r.AddField(joinCookies(r, fields, cookieSize), 0); res != httpd.Next {
			return res
		}
	}
	if authority != nil && !r.Has(header.Host) {
		r.AppendField(header.Field{Name: "host", Value: authority.Value, ID: header.Host})
	}
	return httpd.Next
}

// joinCookies undoes the splitting of Cookie that both versions allow.
func joinCookies(r *httpd.Request, fields header.List, size int) header.Field {
	cookie := r.Arena.Begin(size)
	for i := range fields {
		if fields[i].ID == header.Cookie {
			cookie = append(append(cookie, fields[i].Value...), "; "...)
		}
	}
	return header.Field{Name: "cookie", Value: r.Arena.End(cookie[:size-len("; ")]), ID: header.Cookie}
}
