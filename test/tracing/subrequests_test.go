package tracing

import "testing"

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
	const caller = "traceparent: 00-" + callerTrace + "-" + callerSpan + "-01"
	wantShared := func(main string, others ...string) {
		t.Helper()
		own := p.WaitFor("ids.log", main+" "+callerTrace+" ([0-9a-f]{16}) "+callerSpan+" 1 ")[1]
		want := callerTrace + " " + own + " " + callerSpan + " 1 00-" + callerTrace + "-" + own + "-01"
		for _, uri := range others {
			if got := p.WaitFor("ids.log", uri+" (.*)\n")[1]; got != want {
				t.Errorf("%s has %q, want %q", uri, got, want)
			}
		}
	}
	p.Get("/guarded", caller).Want(200, "ok")
	wantShared("/guarded", "/auth", "/copy")
	p.Get("/redirected", caller).Want(200, "ok")
	wantShared("/page", "/part")

	p.Get("/plain").Want(200, "ok")
	p.WaitFor("ids.log", "/plain-copy "+p.WaitFor("ids.log", "/plain ([0-9a-f]{32} [0-9a-f]{16}) ")[1])

	p.Stop()
	if spans := c.all(); len(spans) > 5 {
		t.Errorf("got %d spans; two requests and three attempts have one, and a copy has none", len(spans))
	}
}
