package tracing

import (
	"encoding/hex"
	"testing"
)

func TestSubrequestsAndCopiesHaveTheRequestsIdentifiers(t *testing.T) {
	const callerTrace, callerSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	p, c, _ := start(t, `
		log_format ids '$uri $otel_trace_id $otel_span_id $otel_parent_id $otel_parent_sampled $upstream_http_got_traceparent';
		access_log ids.log ids;
		log_subrequest on;
		server {
			listen {{listen}};
			location /redirected { otel_trace on; otel_trace_context propagate; try_files /none /page; }
			location /page { ssi on; default_type text/html; return 200 '<!--# include virtual="/part" -->'; }
			location /plain { mirror /plain-copy; proxy_pass http://app; }
			location /guarded { otel_trace on; otel_trace_context propagate; mirror /copy; auth_request /auth; proxy_pass http://app; }
			location / { proxy_pass http://app; }
		}`)
	identifiers := func(own span) string {
		return callerTrace + " " + hex.EncodeToString(own.SpanId) + " " + callerSpan + " 1 "
	}
	caller := "traceparent: 00-" + callerTrace + "-" + callerSpan + "-01"

	p.Get("/guarded", caller).Want(200, "ok")
	own, attempts := c.request("/guarded")
	for _, uri := range []string{"/guarded", "/auth", "/copy"} {
		if got, want := p.WaitFor("ids.log", uri+" (.*)\n")[1], identifiers(own)+own.traceparent(); got != want {
			t.Errorf("%s has %q, want %q", uri, got, want)
		}
	}
	if len(attempts) != 2 {
		t.Errorf("got %d attempts, want the request's own and that of auth_request", len(attempts))
	}

	p.Get("/redirected", caller).Want(200, "ok")
	own, _ = c.request("/redirected")
	p.WaitFor("ids.log", "/page "+identifiers(own))
	p.WaitFor("ids.log", "/part "+identifiers(own)+own.traceparent())

	p.Get("/plain").Want(200, "ok")
	p.WaitFor("ids.log", "/plain-copy "+p.WaitFor("ids.log", "/plain ([0-9a-f]{32} [0-9a-f]{16}) ")[1])
}
