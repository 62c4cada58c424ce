package status

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"warmline/internal/status"
	"warmline/test/scenario"
)

func TestHTTP2AndTLSAreCounted(t *testing.T) {
	for name, pass := range map[string]string{
		"HTTP/2": "proxy_pass https://app; proxy_http_version 2;",
		"gRPC":   "grpc_pass grpcs://app;",
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			backend := httptest.NewUnstartedServer(http.HandlerFunc(answerOK))
			backend.EnableHTTP2 = true
			backend.StartTLS()
			t.Cleanup(backend.Close)
			p := scenario.Start(t, `upstream app { server {{.}}; keepalive_requests 2; }
				server { listen {{listen}}; location / { `+pass+` } location = /status { warmline_status; } }`, backend.Listener.Addr())
			get(p, "/", 40)
			metrics := p.Get("/status").Body
			for prefix, want := range map[string]int64{
				"warmline_upstream_requests_total": 40, "warmline_upstream_dials_total": 20, "warmline_upstream_tls_handshakes_total": 20,
				"warmline_upstream_response_duration_seconds_count": 40,
			} {
				if got := total(metrics, prefix); got != want {
					t.Errorf("%s is %d, want %d", prefix, got, want)
				}
			}
			if r := report(t, p); find(r, status.RetiredEarly) == nil {
				t.Error(r.Text(false))
			}
			promtool(t, metrics, "check", "metrics")
		})
	}
}
