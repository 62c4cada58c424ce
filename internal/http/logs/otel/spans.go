package otel

import (
	"cmp"
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
	"warmline/internal/wire/otlp"
)

// end exports the request's span.
func (m *Module) end(r *httpd.Request) {
	t := sampledTrace(r)
	if t == nil || r.Parent != nil {
		return
	}
	s, name := m.byLocation[r.Loc.Index], cmp.Or(r.Loc.Name, r.Method)
	if s.spanName != nil {
		name = r.Expand(s.spanName)
	}
	t.span.Begin(&otlp.Head{
		Trace: t.own.Trace, ID: t.own.Span, Parent: t.parent.Span, State: t.state, Name: name, Kind: otlp.Server,
		Start: t.nanos(r.Started), End: t.nanos(r.Loop.Now()),
	})
	describeRequest(&t.span, r)
	describeConnection(&t.span, r)
	for _, a := range s.attributes {
		if a.isList {
			t.span.List(a.key, r.Expand(a.value))
		} else {
			t.span.String(a.key, r.Expand(a.value))
		}
	}
	m.exporter.add(r.Loop, &t.span)
}

// describeRequest uses nginx's names, which are those of version 1.16 of OpenTelemetry's conventions.
func describeRequest(span *otlp.Span, r *httpd.Request) {
	span.String("http.method", r.Method)
	span.String("http.target", r.Target)
	if r.Loc.Name != "" {
		span.String("http.route", r.Loc.Name)
	}
	span.String("http.scheme", r.Scheme())
	if version, ok := strings.CutPrefix(r.Protocol, "HTTP/"); ok {
		span.String("http.flavor", version)
	}
	if r.Has(header.UserAgent) {
		span.String("http.user_agent", r.In.Get(header.UserAgent))
	}
	span.Int("http.request_content_length", max(r.Body.Length(), 0))
	span.Int("http.response_content_length", max(r.Outbox.Sent()-r.Outbox.HeadBytes, 0))
	if r.Status() != 0 {
		span.Int("http.status_code", int64(r.Status()))
	}
	if r.Status() >= httpd.StatusInternalServerError {
		span.Fail()
	}
}

func describeConnection(span *otlp.Span, r *httpd.Request) {
	span.String("net.host.name", cmp.Or(r.ServerName(), r.Host))
	usualPort := uint16(80)
	if r.Client.Secure() {
		usualPort = 443
	}
	if local := r.Client.Local(); !local.IsUnix() && local.IP.Port() != usualPort {
		span.Int("net.host.port", int64(local.IP.Port()))
	}
	span.String("net.sock.peer.addr", r.RemoteText())
	span.Int("net.sock.peer.port", int64(r.Remote.IP.Port()))
}

// An attemptTracer exports a span for each attempt of a request that is traced.
type attemptTracer struct{ exporter *exporter }

// Accepted implements [upstreams.Observer].
func (attemptTracer) Accepted(*upstreams.Attempts) {}

// Ended implements [upstreams.Observer].
func (at attemptTracer) Ended(a *upstreams.Attempts) {
	r := httpd.RequestOf(a.Session)
	if r == nil {
		return
	}
	t := sampledTrace(r)
	if t == nil {
		return
	}
	attempt := a.Current()
	t.span.Begin(&otlp.Head{
		Trace: t.own.Trace, ID: otlp.NewSpanID(), Parent: t.own.Span, State: t.state, Name: a.Target.Group.Name, Kind: otlp.Client,
		Start: t.nanos(attempt.Began), End: t.nanos(attempt.Began + attempt.Ended),
	})
	describeAttempt(&t.span, attempt)
	at.exporter.add(r.Loop, &t.span)
}

// describeAttempt names the attributes after the $upstream_* variables.
func describeAttempt(span *otlp.Span, attempt *upstreams.Attempt) {
	span.String("upstream.addr", attempt.Address)
	span.Bool("upstream.connection.reused", attempt.Reused)
	if attempt.Connected >= 0 {
		span.Int("upstream.connection.requests", int64(attempt.ConnectionRequests))
		span.Float("upstream.connect_time", attempt.Connected.Seconds())
	}
	if attempt.Answered >= 0 {
		span.Float("upstream.header_time", attempt.Answered.Seconds())
		span.Int("http.status_code", int64(attempt.Status))
	}
	if attempt.RetryReason != "" {
		span.String("upstream.retry_reason", attempt.RetryReason)
	}
	failed := attempt.Failure.Condition != 0 && !attempt.Failure.Harmless
	if failed {
		span.String("error.type", attempt.Failure.Name)
	}
	if failed || attempt.Status >= httpd.StatusInternalServerError {
		span.Fail()
	}
}
