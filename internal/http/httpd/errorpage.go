package httpd

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// An ErrorPage is one status of an error_page directive.
type ErrorPage struct {
	Status int
	// Becomes is the status that the page is sent with, or 0 for the page's own.
	Becomes int
	Target  *session.Template
}

// errorState is what a request remembers of the errors that it has answered.
type errorState struct {
	// status replaces that of the response, which is an error page.
	status int
	// paged tells that error_page has been used, and may not be again.
	paged bool
	// refusals counts the responses that a filter has refused.
	refusals uint8
}

func (b *Builder) setErrorPage(s *Core, c *conf.Call) error {
	codes := c.Args[:len(c.Args)-1]
	target, err := b.Template(c, c.Args[len(codes)])
	if err != nil {
		return err
	}
	becomes := -1
	if text, ok := strings.CutPrefix(codes[len(codes)-1], "="); ok {
		becomes, ok = conf.ParseNumber("0" + text)
		if !ok || becomes > 999 || len(codes) == 1 {
			return c.Errorf(`invalid value "=%s"`, text)
		}
		codes = codes[:len(codes)-1]
	}
	var pages []ErrorPage
	for _, code := range codes {
		page := ErrorPage{Target: target, Becomes: becomes}
		var ok bool
		page.Status, ok = conf.ParseNumber(code)
		if !ok || page.Status == StatusClientClosed {
			return c.Errorf(`invalid value "%s"`, code)
		} else if page.Status < 300 || page.Status > 599 {
			return c.Errorf(`value "%s" must be between 300 and 599`, code)
		}
		if becomes < 0 {
			page.Becomes = publicStatus(page.Status)
		}
		pages = append(pages, page)
	}
	conf.Append(c, &s.ErrorPages, pages...)
	return nil
}

// publicStatus hides nginx's own kinds of bad request.
func publicStatus(status int) int {
	if status >= StatusHeaderTooLarge && status <= StatusPlainToTLS {
		return StatusBadRequest
	}
	return status
}

// ErrorPage returns the location's page for a status, or nil.
func (r *Request) ErrorPage(status int) *ErrorPage {
	pages := r.Core().ErrorPages
	if i := slices.IndexFunc(pages, func(p ErrorPage) bool { return p.Status == status }); i >= 0 {
		return &pages[i]
	}
	return nil
}

// IsRedirect tells the statuses that take a Location.
func IsRedirect(status int) bool {
	return status >= 301 && status <= 303 || status == 307 || status == 308
}

// respondWith answers a status that a handler returned.
func (r *Request) respondWith(status int) Result {
	r.ClearFailure()
	switch {
	case r.HeaderSent():
		return Abort
	case status == StatusClose, status == StatusClientClosed, status == StatusRequestTimeout:
		r.Out.Status = status
		r.errors.status = 0
		if status == StatusClose {
			r.TimeOut()
		}
		return Abort
	}
	// StatusHeaderTooLarge is not among these: a header that really was too large ends its connection in any case.
	switch status {
	case StatusBadRequest, StatusTooLarge, StatusURITooLong, StatusCertificateError, StatusNoCertificate, StatusPlainToTLS,
		StatusInternalServerError, StatusNotImplemented:
		if r.Parent == nil {
			r.CloseAfter()
		}
	}
	r.errors.status = status
	r.Out.ContentType = ""
	if !r.errors.paged && r.redirects <= maxRedirects && len(r.Core().ErrorPages) > 0 {
		r.errors.paged = !r.Core().RecursiveErrorPages
		if page := r.ErrorPage(status); page != nil {
			return r.followErrorPage(page)
		}
	}
	return r.sendBuiltinPage(status)
}

func (r *Request) followErrorPage(page *ErrorPage) Result {
	r.noteErrorPage(page.Status)
	r.errors.status = page.Becomes
	if page.Becomes != 0 && page.Becomes != StatusOK {
		r.Body.continued = true // the client is not to be asked for its body
	}
	target := r.Expand(page.Target)
	switch {
	case strings.HasPrefix(target, "/"):
		if r.Method != "HEAD" {
			r.Method = "GET"
		}
		return r.ForwardFrom(page.Target, target)
	case strings.HasPrefix(target, "@"):
		return r.forward(target)
	case !IsRedirect(page.Becomes):
		return r.sendBuiltinPage(int(r.Redirect(StatusFound, target)))
	}
	return r.sendBuiltinPage(int(r.Redirect(Result(page.Becomes), target)))
}

var pageTitles = map[int]string{
	StatusFound:            "302 Found",
	StatusUnauthorized:     "401 Authorization Required",
	StatusHeaderTooLarge:   "400 Request Header Or Cookie Too Large",
	StatusCertificateError: "400 The SSL certificate error",
	StatusNoCertificate:    "400 No required SSL certificate was sent",
	StatusPlainToTLS:       "400 The plain HTTP request was sent to HTTPS port",
}

// Some browsers replace error pages under 512 bytes with their own.
var pagePadding = strings.Repeat("<!-- a padding to disable MSIE and Chrome friendly error page -->\r\n", 6)

func (r *Request) sendBuiltinPage(status int) Result {
	if r.Parent == nil {
		r.Body.continued = true
		if r.DiscardBody() != Next {
			r.CloseAfter()
		}
	}
	out := &r.Out
	page := r.builtinPage(status)
	r.errors.status = publicStatus(status)
	if r.wantsRefreshPage(status) {
		page = r.Arena.Join(`<html><head><meta http-equiv="Refresh" content="0; URL=`,
			r.Escape(refreshEscapes, out.Location), `"></head><body></body></html>`+"\r\n")
		r.errors.status = StatusOK
		out.Location = ""
	}
	out.ClearValidators()
	out.Length = int64(len(page))
	if page != "" {
		out.ContentType = "text/html"
	}
	if res := r.SendHeader(); res != Next {
		return res
	}
	return Outcome(r.Write(loop.Bytes(page), Last))
}

var refreshEscapes = escape.NewSet("\"'<>\\^`{|}")

func (r *Request) wantsRefreshPage(status int) bool {
	return r.Core().MSIERefresh && (status == StatusMovedPermanently || status == StatusFound) &&
		strings.Contains(r.In.Get(header.UserAgent), "MSIE ")
}

func (r *Request) builtinPage(status int) string {
	if status == StatusUnknownHost {
		status = StatusNotFound // only for the page, as in nginx
	}
	heading, title := http1.StatusText(publicStatus(status)), pageTitles[status]
	if status < 300 || status == StatusNotModified || heading == "" {
		return ""
	}
	var detail, padding string
	switch {
	case title == "":
		title = heading
	case status == StatusFound, status == StatusUnauthorized:
		heading = title
	default:
		detail = r.Arena.Join("<center>", title[len("400 "):], "</center>\r\n")
	}
	if agent := r.In.Get(header.UserAgent); r.Core().MSIEPadding && status >= 400 &&
		(strings.Contains(agent, "MSIE ") || strings.Contains(agent, "Chrome/")) {
		padding = pagePadding
	}
	return r.Arena.Join("<html>\r\n<head><title>", title, "</title></head>\r\n<body>\r\n<center><h1>", heading,
		"</h1></center>\r\n", detail, "<hr><center>", r.ServerToken(), "</center>\r\n</body>\r\n</html>\r\n", padding)
}

// admit takes back the challenges of Access handlers that another has overruled.
func (r *Request) admit() Result {
	r.Out.Header.Delete(header.WWWAuthenticate)
	r.Out.Header.Delete(header.ProxyAuthenticate)
	return Next
}
