package httpd

import (
	"strings"

	"warmline/internal/logging"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// The methods here check a request's head in the same way for every version
// of HTTP. Each returns Next, or the status that refuses the request.

// Refuse logs why a client's request is bad, and returns the status.
func (r *Request) Refuse(status Result, format string, args ...any) Result {
	r.Logf(logging.Info, format, args...)
	return status
}

// SetTarget takes the path and query as the client sent them.
func (r *Request) SetTarget(target string) Result {
	if !strings.HasPrefix(target, "/") {
		target = r.Arena.Join("/", target)
	}
	path, query, plain := http1.SplitTarget(target)
	r.EncodedURI = strings.IndexByte(path, '+') >= 0
	if !plain {
		r.EncodedURI = r.EncodedURI || strings.IndexByte(path, '%') >= 0
		normal, ok := http1.AppendNormalPath(r.Arena.Begin(len(path)), path, r.Core().MergeSlashes)
		path = r.Arena.End(normal)
		if !ok {
			return r.Refuse(StatusBadRequest, "client sent invalid request")
		}
	}
	r.Target = target
	r.URI = path
	r.Args = query
	r.TargetValid = true
	return Next
}

// SetAuthority takes a host and port, and chooses the server. Only the first one counts.
func (r *Request) SetAuthority(authority string) Result {
	host, port, ok := http1.SplitAuthority(authority)
	if !ok {
		return r.Refuse(StatusBadRequest, "client sent invalid host header")
	}
	if r.Host != "" {
		return Next
	}
	r.Host = r.Arena.Lower(host)
	r.Port = port
	return r.chooseServer()
}

func (r *Request) chooseServer() Result {
	if r.address.Listen.HasOneServer() {
		return Next
	}
	r.UseServer(r.address.Server(r.address.Listen.FindServer(r.Host, r.MatchFirst)))
	if r.Failed() {
		return StatusInternalServerError
	}
	return Next
}

// Backends could disagree on which of two such fields counts.
var uniqueFields = header.MaskOf(header.Host, header.ContentLength, header.ContentRange, header.TransferEncoding,
	header.Expect, header.Authorization, header.ProxyAuthorization, header.IfModifiedSince,
	header.IfUnmodifiedSince, header.IfMatch, header.IfNoneMatch, header.IfRange)

// AddField takes one field, whose name has the given oddities.
func (r *Request) AddField(f header.Field, odd http1.Oddities) Result {
	core := r.Core()
	if core.UnderscoresInHeaders {
		odd &^= http1.Underscore
	}
	switch {
	case odd != 0 && core.IgnoreInvalidHeaders:
		if r.Loc.ErrorLog.Wants(logging.Info) {
			r.Logf(logging.Info, `client sent invalid header line: "%s"`, f.Name)
		}
		return Next
	case len(r.In) >= core.MaxHeaders:
		return r.Refuse(StatusHeaderTooLarge, "client sent too many header lines")
	case (r.present & uniqueFields).Has(f.ID):
		return r.Refuse(StatusBadRequest, `client sent duplicate header line: "%s"`, f.Name)
	}
	r.AppendField(f)
	if f.ID == header.Host {
		return r.SetAuthority(f.Value)
	}
	return Next
}

// AppendField adds a field that needs no checks, as the client did not send it in this form.
func (r *Request) AppendField(f header.Field) {
	r.In = append(r.In, f)
	r.present |= 1 << f.ID
}

// EndHead follows the last field. unsized tells that a body follows even without a Content-Length.
func (r *Request) EndHead(unsized bool) Result {
	if r.Host == "" {
		if res := r.chooseServer(); res != Next {
			return res
		}
	}
	if r.Has(header.ContentLength) {
		length, ok := header.ParseLength(r.In.Get(header.ContentLength))
		if !ok {
			return r.Refuse(StatusBadRequest, `client sent invalid "Content-Length" header`)
		}
		r.Body.Declared = length
	}
	r.Body.Unsized = unsized && r.Body.Declared < 0
	if unsized || r.Body.Declared > 0 {
		r.Body.state = bodyUnread
	}
	if r.Method == "CONNECT" {
		r.CloseAfter() // if it is refused, what was sent for the tunnel must not be taken for a request
	}
	switch {
	case r.Method == "CONNECT" && r.Port == "":
		return r.Refuse(StatusBadRequest, "client sent invalid request")
	case r.Method == "TRACE", r.Method == "CONNECT" && (!r.Server.AllowsConnect || r.Version != http1.Version11):
		return r.Refuse(StatusNotAllowed, "client sent %s method", r.Method)
	}
	return Next
}

// IsMSIE6 tells Internet Explorer 4 to 6, before Windows XP's second service pack.
func (r *Request) IsMSIE6() bool {
	agent := r.In.Get(header.UserAgent)
	_, version, _ := strings.Cut(agent, "MSIE ")
	return len(version) > 2 && version[1] == '.' && !strings.Contains(agent, "Opera") &&
		(version[0] == '4' || version[0] == '5' || version[0] == '6' && !strings.Contains(version, "SV1"))
}
