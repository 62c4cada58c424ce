package tracing

import (
	"encoding/hex"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	trace "go.opentelemetry.io/proto/otlp/trace/v1"

	"warmline/test/scenario"
)

type addresses struct{ Collector, Backend, Dead string }

func start(t *testing.T, http string) (*scenario.Proxy, *collector, addresses) {
	begin(t)
	c := new(collector)
	at := addresses{c.serve(t, scenario.FreeAddr(t)), scenario.Serve(t, echoContext).Addr, scenario.FreeAddr(t)}
	return scenario.Config[addresses]{
		Main: "load_module modules/ngx_otel_module.so;",
		HTTP: `otel_exporter { endpoint {{.Collector}}; interval 10ms; batch_count 64; } upstream app { server {{.Backend}}; }` + http, Data: at,
	}.Start(t), c, at
}

func TestARequestHasASpanAndEachAttemptOneInsideIt(t *testing.T) {
	p, c, at := start(t, `
		otel_service_name shop;
		otel_resource_attr deployment.environment test;
		upstream flaky { server {{.Dead}}; server {{.Backend}} backup; }
		server {
			listen {{listen}};
			server_name shop.test;
			otel_trace on;
			otel_trace_context inject;
			location /api/ { proxy_pass http://app; otel_span_attr user $arg_user; otel_span_attr http.request.header.accept $http_accept; }
			location /flaky { proxy_pass http://flaky; otel_span_name "$request_method flaky"; }
			location /dead { proxy_pass http://{{.Dead}}; }
		}`)
	client := p.Dial()
	response := client.Post("/api/1?user=ann", "hello", "User-Agent: test", "Accept: text/plain").Want(200, "ok")
	own := c.request("/api/1?user=ann")
	response.WantHeader("Got-Traceparent", own.traceparent())
	_, port, _ := net.SplitHostPort(p.Addr())
	_, clientPort, _ := net.SplitHostPort(client.Conn.LocalAddr().String())
	wantAttributes(t, own.resource, map[string]string{"service.name": "shop", "deployment.environment": "test"})
	wantAttributes(t, own.Attributes, map[string]string{
		"http.method": "POST", "http.route": "/api/", "http.scheme": "http", "http.flavor": "1.1", "http.user_agent": "test",
		"http.request_content_length": "int 5", "http.response_content_length": "int 2", "http.status_code": "int 200",
		"net.host.name": "shop.test", "net.host.port": "int " + port, "net.sock.peer.addr": "127.0.0.1", "net.sock.peer.port": "int " + clientPort,
		"user": "ann", "http.request.header.accept": "list text/plain",
	})
	if own.Name != "/api/" || own.Kind != trace.Span_SPAN_KIND_SERVER || own.ParentSpanId != nil || own.failed() {
		t.Fatalf("got %v", own.Span)
	}
	a := c.attempts(own, 1)[0]
	wantAttributes(t, a.Attributes, map[string]string{
		"upstream.addr": at.Backend, "upstream.connection.reused": "bool false", "http.status_code": "int 200", "upstream.header_time": "double",
	})
	nested := slices.IsSorted([]uint64{own.StartTimeUnixNano, a.StartTimeUnixNano, a.EndTimeUnixNano, own.EndTimeUnixNano})
	if a.Name != "app" || a.Kind != trace.Span_SPAN_KIND_CLIENT || !slices.Equal(a.TraceId, own.TraceId) || !nested {
		t.Errorf("the attempt %v does not fit in %v", a.Span, own.Span)
	}

	client.Get("/api/2").Want(200, "ok")
	attempts := c.attempts(c.request("/api/2"), 1)
	wantAttributes(t, attempts[0].Attributes, map[string]string{"upstream.connection.reused": "bool true"})

	client.Get("/flaky").Want(200, "ok")
	own = c.request("/flaky")
	attempts = c.attempts(own, 2)
	if own.Name != "GET flaky" || own.failed() || !attempts[0].failed() || attempts[1].failed() {
		t.Fatalf("got %v, with the attempts %v", own.Span, attempts)
	}
	wantAttributes(t, attempts[0].Attributes, map[string]string{"upstream.addr": at.Dead, "error.type": "error", "http.status_code": ""})

	client.Get("/dead").WantStatus(502)
	own = c.request("/dead")
	if !own.failed() {
		t.Error("a 502 is no error")
	}
}

const (
	traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	parent            = "00-" + traceID + "-" + parentID + "-01"
)

func TestContextIsPassedOnAsAsked(t *testing.T) {
	p, c, _ := start(t, `server {
		listen {{listen}};
		otel_trace on;
		add_header Variables "$otel_trace_id $otel_span_id $otel_parent_id $otel_parent_sampled";
		location /ignore { proxy_pass http://app; }
		location /extract { proxy_pass http://app; otel_trace_context extract; }
		location /inject { proxy_pass http://app; otel_trace_context inject; }
		location /propagate { proxy_pass http://app; otel_trace_context propagate; }
		location /unsampled { proxy_pass http://app; otel_trace_context propagate; otel_trace off; }
	}`)
	for _, each := range []struct {
		target, sent        string
		continues, replaces bool
		state               string
	}{
		{"/ignore", parent, false, false, "a=1"},
		{"/extract", parent, true, false, "a=1"},
		{"/inject", parent, false, true, ""},
		{"/propagate", parent, true, true, "a=1"},
		{"/propagate?invalid", parent + "x", false, true, ""},
	} {
		response := p.Get(each.target, "TraceParent: "+each.sent, "tracestate: a=1").WantHeader("Got-Tracestate", each.state)
		own := c.request(each.target)
		variables, passed := hex.EncodeToString(own.TraceId)+" "+hex.EncodeToString(own.SpanId)+"  0", each.sent
		if each.continues {
			variables = traceID + " " + hex.EncodeToString(own.SpanId) + " " + parentID + " 1"
		}
		if each.replaces {
			passed = own.traceparent()
		}
		response.WantHeader("Variables", variables).WantHeader("Got-Traceparent", passed)
		continues := hex.EncodeToString(own.TraceId) == traceID && hex.EncodeToString(own.ParentSpanId) == parentID && own.TraceState == "a=1"
		if continues != each.continues {
			t.Errorf("%s: got %v", each.target, own.Span)
		}
	}
	got := p.Get("/unsampled", "traceparent: "+parent).Header.Get("Got-Traceparent")
	if !regexp.MustCompile("^00-" + traceID + "-[0-9a-f]{16}-00$").MatchString(got) {
		t.Errorf("without a span, the backend got %q", got)
	}
}

func TestTheFirstLocationDecides(t *testing.T) {
	p, c, _ := start(t, `
		split_clients $otel_trace_id $always { 100% on; }
		server {
			listen {{listen}};
			rewrite ^/old$ /guarded;
			location /guarded { otel_trace $always; auth_request /plain; proxy_pass http://app; }
			location /redirected { otel_trace on; try_files /none /plain; }
			location /untraced { try_files /none /guarded; }
			location /chosen { otel_trace $arg_trace; return 204; }
			location /plain { proxy_pass http://app; log_subrequest on; }
		}`)
	for _, target := range []string{"/untraced", "/plain", "/chosen?trace=no", "/chosen?trace=1", "/old", "/redirected"} {
		p.Get(target)
	}
	p.Stop() // which sends what is left
	for target, want := range map[string]int{"/chosen?trace=1": 0, "/old": 2, "/redirected": 1} {
		if attempts := c.children(c.request(target)); len(attempts) != want {
			t.Errorf("%s has %d attempts, want %d", target, len(attempts), want)
		}
	}
	if spans := c.all(); len(spans) != 6 {
		t.Errorf("got %d spans, want 6", len(spans))
	}
}

func TestAClientsBytesCannotSpoilABatch(t *testing.T) {
	p, c, _ := start(t, `
		server { listen {{listen}}; otel_trace on; otel_span_attr long $http_long; location / { return 204; } }`)
	p.Get("/odd", "User-Agent: a\xff\xfeb", "Long: x"+strings.Repeat("é", 3000)).WantStatus(204)
	own := c.request("/odd")
	wantAttributes(t, own.resource, map[string]string{"service.name": "unknown_service:nginx"})
	wantAttributes(t, own.Attributes, map[string]string{"http.user_agent": "a?b", "long": "x" + strings.Repeat("é", 1023) + "?"})
}
