package front

import (
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/http2"
)

// pseudoFields are a request's pseudo-headers.
type pseudoFields struct{ method, scheme, path, authority *header.Field }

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
	}
	return nil
}

func takePseudoFields(r *httpd.Request, p *pseudoFields) httpd.Result {
	if p.method == nil || p.method.Value == "" || http1.MethodLength(p.method.Value) < len(p.method.Value) {
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :method header")
	}
	r.Method = p.method.Value
	switch {
	case r.Method == "CONNECT":
		return r.Refuse(httpd.StatusNotAllowed, "client sent CONNECT method")
	case p.scheme == nil || !http1.ValidScheme(p.scheme.Value):
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :scheme header")
	case p.path == nil || !http2.ValidPath(p.path.Value):
		return r.Refuse(httpd.StatusBadRequest, "client sent no valid :path header")
	}
	r.Line = r.Arena.Join(r.Method, " ", p.path.Value, " HTTP/2.0")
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
			return r.Refuse(httpd.StatusBadRequest, `client sent "%s" header, which HTTP/2 forbids`, f.Name)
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

// joinCookies undoes the splitting of Cookie that HTTP/2 allows.
func joinCookies(r *httpd.Request, fields header.List, size int) header.Field {
	cookie := r.Arena.Begin(size)
	for i := range fields {
		if fields[i].ID == header.Cookie {
			cookie = append(append(cookie, fields[i].Value...), "; "...)
		}
	}
	return header.Field{Name: "cookie", Value: r.Arena.End(cookie[:size-len("; ")]), ID: header.Cookie}
}
