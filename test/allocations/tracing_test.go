package allocations_test

import (
	"fmt"
	"testing"

	"warmline/test/scenario"
)

// An export allocates, off the loops. The batches here are large, so that many requests come between two.
func TestSpansAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	addr := backend(t, "\r\n\r\n", scenario.Answer(200, "0123456789abcdef"))
	conn := serve(t, fmt.Sprintf(`access_log off; keepalive_requests 1000000;
		otel_exporter { endpoint %s; batch_size 100000; interval 1h; }
		upstream app { server %s; keepalive_requests 1000000; }
		server {
			listen LISTEN;
			location / { proxy_pass http://app; otel_trace on; otel_trace_context propagate; otel_span_attr id $otel_span_id; }
		}`, scenario.FreeAddr(t), addr))
	request := scenario.Request("GET", "/", "", "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	if n := fewestAllocations(t, conn, []byte(request)); n != 0 {
		t.Fatalf("%d allocations in %d requests, want none", n, batch)
	}
}
