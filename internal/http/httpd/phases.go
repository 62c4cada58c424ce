package httpd

import (
	"strings"

	"warmline/internal/logging"
	"warmline/internal/wire/escape"
)

// A Result is what a handler decided: one of the values below, or an HTTP
// status, which is then answered with error_page or the built-in page.
type Result int

const (
	// Next passes the request to the next handler.
	Next Result = iota
	// Done means that the response has been written.
	Done
	// Abort ends the request without a complete response.
	Abort
	// Allow is an Access handler's yes. Under "satisfy any" it ends the phase.
	Allow
	// restart runs the phases again after an internal redirect.
	restart
)

// The statuses that the server itself acts on. Those from 444 to 499 are nginx's own.
const (
	StatusSwitchingProtocols  = 101
	StatusOK                  = 200
	StatusNoContent           = 204
	StatusPartialContent      = 206
	StatusMovedPermanently    = 301
	StatusFound               = 302
	StatusNotModified         = 304
	StatusBadRequest          = 400
	StatusUnauthorized        = 401
	StatusForbidden           = 403
	StatusNotFound            = 404
	StatusNotAllowed          = 405
	StatusProxyAuthRequired   = 407
	StatusRequestTimeout      = 408
	StatusPreconditionFailed  = 412
	StatusTooLarge            = 413
	StatusURITooLong          = 414
	StatusRangeNotSatisfiable = 416
	StatusClose               = 444
	StatusHeaderTooLarge      = 494
	StatusCertificateError    = 495
	StatusNoCertificate       = 496
	StatusPlainToTLS          = 497
	StatusUnknownHost         = 498
	StatusClientClosed        = 499
	StatusInternalServerError = 500
	StatusNotImplemented      = 501
	StatusBadGateway          = 502
	StatusUnavailable         = 503
	StatusGatewayTimeout      = 504
	StatusVersionNotSupported = 505
)

// A Handler takes part in one phase of a request. It runs on the request's task.
type Handler func(*Request) Result

// A Phase is a stage of a request, as in nginx.
type Phase uint8

// The phases, in order. The first two run on the server, before a location is chosen.
const (
	PostRead Phase = iota
	ServerRewrite
	findLocation
	Rewrite
	PreAccess
	Access
	PreContent
	// Content runs only in a location without [Location.Content].
	Content
	phaseCount
)

// maxRedirects limits a request's rewrites and internal redirects.
const maxRedirects = 10

// Serve runs the request. verdict is Next, or the status with which its head was refused.
func (r *Request) Serve(verdict Result) {
	if verdict == Next {
		r.beginWait()
		verdict = restart
	}
	for verdict != Done && verdict != Abort {
		if verdict == restart {
			verdict = r.runPhases()
		} else {
			verdict = r.respondWith(int(verdict))
		}
	}
	if verdict == Abort {
		r.progress = min(r.progress, responseBegun)
	}
}

func (r *Request) runPhases() Result {
	if r.Failed() {
		return StatusInternalServerError
	}
	for phase := r.resumeAt; phase < phaseCount; phase++ {
		var res Result
		switch {
		case phase == findLocation:
			res = r.findLocation()
		case phase == Content:
			res = r.generateContent()
		case len(r.Loc.phases[phase]) == 0:
			continue
		case phase == Access:
			res = r.checkAccess()
		default:
			res = r.run(r.Loc.phases[phase])
		}
		switch {
		case r.Failed() && res != Done && res != Abort:
			return StatusInternalServerError
		case res != Next:
			return res
		case phase == Rewrite && r.URIChanged:
			if !r.countRedirect("processing", r.URI) {
				return StatusInternalServerError
			}
			phase = findLocation - 1
		}
	}
	return Abort // not reached: generateContent always decides
}

func (r *Request) run(handlers []Handler) Result {
	for _, handle := range handlers {
		if res := handle(r); res != Next || r.Failed() {
			return res
		}
	}
	return Next
}

func (r *Request) findLocation() Result {
	r.URIChanged = false
	r.Loc = &r.Server.Location
	found := r.Loc.find(r)
	if r.Core().Internal && !r.Internal {
		return StatusNotFound
	}
	r.Enter(r.Loc)
	if limit := r.Core().MaxBodySize; limit > 0 && r.Body.Declared > limit && r.Body.state == bodyUnread {
		r.Logf(logging.Error, "client intended to send too large body: %d bytes", r.Body.Declared)
		r.Body.state = bodyDiscarded
		return StatusTooLarge
	}
	if found == matchedWithoutSlash {
		return r.RedirectToDirectory(r.Loc.Name)
	}
	return Next
}

// RedirectToDirectory answers 301 with a decoded path that ends in a slash, keeping the query.
func (r *Request) RedirectToDirectory(path string) Result {
	location := escape.Path.Append(r.Arena.Begin(len(path)+len(r.Args)+8), path)
	if r.Args != "" {
		location = append(append(location, '?'), r.Args...)
	}
	return r.Redirect(StatusMovedPermanently, r.Arena.End(location))
}

// Enter moves the request into a location, or into its limit_except block if that applies.
func (r *Request) Enter(loc *Location) {
	r.Loc = loc
	if loc.limited != nil && loc.limitsMethod(r.Method) {
		r.Loc = loc.limited
	}
}

func (r *Request) checkAccess() Result {
	if r.Parent != nil {
		return Next
	}
	refusal, anySuffices := Next, r.Core().SatisfyAny
	for _, check := range r.Loc.phases[Access] {
		switch res := check(r); {
		case res == Next, res == Allow && !anySuffices:
		case res == Allow:
			return r.admit()
		case !anySuffices || res != StatusForbidden && !asksForCredentials(res):
			return r.deny(res)
		case !asksForCredentials(refusal):
			refusal = res
		}
	}
	if refusal == StatusForbidden {
		r.Logf(logging.Error, "access forbidden by rule")
	}
	return r.deny(refusal)
}

func asksForCredentials(res Result) bool {
	return res == StatusUnauthorized || res == StatusProxyAuthRequired
}

func (r *Request) deny(res Result) Result {
	if delay := r.Core().AuthDelay; delay > 0 && asksForCredentials(res) {
		return r.Delay(r.Loop.After(delay), res)
	}
	return res
}

func (r *Request) generateContent() Result {
	if r.Loc.Content != nil {
		return r.Loc.Content(r)
	}
	if res := r.run(r.Loc.phases[Content]); res != Next {
		return res
	}
	if strings.HasSuffix(r.URI, "/") {
		path, _ := r.MapPath()
		r.Logf(logging.Error, `directory index of "%s" is forbidden`, path)
		return StatusForbidden
	}
	return StatusNotFound
}

func (r *Request) countRedirect(action, to string) bool {
	r.redirects++
	if r.redirects <= maxRedirects {
		return true
	}
	r.Logf(logging.Error, `rewrite or internal redirection cycle while %s "%s"`, action, to)
	return false
}

// InternalRedirect serves another URI in place of this one. The handler must return its result.
func (r *Request) InternalRedirect(uri, args string) Result {
	if !r.countRedirect("internally redirecting to", uri) {
		return StatusInternalServerError
	}
	r.URI = uri
	r.Args = args
	r.Loc = &r.Server.Location
	r.resumeAt = ServerRewrite
	r.Internal = true
	r.TargetValid = false
	r.LocationValid = true
	r.AppendURIToAlias = false
	return restart
}

// NamedLocation goes on in a location such as "@fallback". The handler must return its result.
func (r *Request) NamedLocation(name string) Result {
	loc := r.Server.named[name]
	switch {
	case !r.countRedirect("redirect to named location", name):
		return StatusInternalServerError
	case loc == nil:
		r.Logf(logging.Error, `could not find named location "%s"`, name)
		return StatusInternalServerError
	}
	r.Enter(loc)
	r.Internal = true
	r.URIChanged = false
	r.resumeAt = Rewrite
	return restart
}

// forward is NamedLocation for "@name", and InternalRedirect for a path with an optional query.
func (r *Request) forward(target string) Result {
	if strings.HasPrefix(target, "@") {
		return r.NamedLocation(target)
	}
	uri, args, _ := strings.Cut(target, "?")
	return r.InternalRedirect(uri, args)
}
