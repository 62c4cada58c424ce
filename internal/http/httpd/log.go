package httpd

import (
	"errors"
	"fmt"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A LogContext describes what a request is busy with, such as its upstream.
type LogContext interface{ AppendLogContext(dst []byte) []byte }

// ErrorLog implements [session.Owner].
func (r *Request) ErrorLog() logging.ErrorLog { return r.Loc.ErrorLog }

// DescribeForLog implements [session.Owner], in nginx's words.
func (r *Request) DescribeForLog(line []byte) []byte {
	const longest = 1024
	line = fmt.Appendf(line, ", server: %s", r.Server.Name())
	if r.Line != "" {
		line = fmt.Appendf(line, `, request: "%.*s"`, longest, r.Line)
	}
	if r.Parent != nil {
		line = fmt.Appendf(line, `, subrequest: "%.*s"`, longest, r.URI)
	}
	if r.LogContext != nil {
		line = r.LogContext.AppendLogContext(line)
	}
	if r.Has(header.Host) {
		line = fmt.Appendf(line, `, host: "%s"`, r.In.Get(header.Host))
	}
	if r.Has(header.Referer) {
		line = fmt.Appendf(line, `, referrer: "%s"`, r.In.Get(header.Referer))
	}
	return line
}

// Log runs the location's log handlers, once the response has been sent.
func (r *Request) Log() {
	if r.Parent == nil {
		r.Task.Client = nil // what follows is done whether or not the client is still there
		r.home.counts.Responses[r.Status()/100%10]++
		r.countOutcome()
		if r.Loc.PostAction != "" {
			r.runPostAction()
		}
	}
	for _, log := range r.Loc.loggers {
		log(r)
	}
	r.AwaitErrorLog()
}

// NotRun returns the answer to [loop.ErrAbandoned] or [loop.ErrBusy], and logs it. what names the thing that was waited for.
func (r *Request) NotRun(err error, what string) Result {
	if errors.Is(err, loop.ErrAbandoned) {
		r.Logf(logging.Info, "client prematurely closed connection while waiting for %s", what)
		return StatusClientClosed
	}
	r.Logf(logging.Error, "refused, as too many requests are waiting for %s", what)
	return StatusUnavailable
}

// Status returns the status for logs.
func (r *Request) Status() int {
	if r.errors.status != 0 {
		return r.errors.status
	}
	return r.Out.Status
}
