package tracing

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"warmline/test/certs"
	"warmline/test/scenario"
)

const site = `server { listen {{listen}}; location / { otel_trace on; return 204; } location = /status { warmline_status; } }`

func get(p *scenario.Proxy, n int) {
	client := p.Dial()
	defer client.Close()
	for range n {
		client.Get("/").WantStatus(204)
	}
}

func TestAStalledCollectorHoldsNoRequestAndOnlyItsBatches(t *testing.T) {
	begin(t)
	resume := make(chan struct{})
	c := &collector{admit: func(ctx context.Context) error {
		select {
		case <-resume:
		case <-ctx.Done():
		}
		return ctx.Err()
	}}
	p := scenario.Start(t, `otel_exporter { endpoint {{.}}; batch_size 10; batch_count 3; interval 1h; }`+site, c.serve(t, scenario.FreeAddr(t)))
	get(p, 200)
	scenario.Eventually(t, "all but three batches to be dropped", func() bool { return counted(p, "dropped") == 170 })
	close(resume)
	scenario.Eventually(t, "those to arrive", func() bool { return counted(p, "exported") == 30 && len(c.all()) == 30 })
	get(p, 10)
	scenario.Eventually(t, "exports to go on", func() bool { return len(c.all()) == 40 })
}

func TestACollectorThatIsDownIsReportedOnceAndTriedAgain(t *testing.T) {
	begin(t)
	addr := scenario.FreeAddr(t)
	p := scenario.Start(t, `otel_exporter { endpoint http://{{.}}; interval 10ms; }`+site, addr)
	for i := range 3 {
		get(p, 1)
		scenario.Eventually(t, "the export to fail", func() bool { return counted(p, "failed") == i+1 })
	}
	c := new(collector)
	c.serve(t, addr)
	p.Get("/back")
	c.request("/back")
	p.Stop()
	if log := p.File("error.log"); strings.Count(log, "are being lost") != 1 || !strings.Contains(log, "connection refused") {
		t.Error(log)
	}
}

func TestARefusalIsLoggedWithItsReason(t *testing.T) {
	begin(t)
	c := &collector{admit: func(context.Context) error { return status.Error(codes.Unauthenticated, "no token") }}
	p := scenario.Start(t, `otel_exporter { endpoint {{.}}; interval 10ms; }`+site, c.serve(t, scenario.FreeAddr(t)))
	get(p, 1)
	p.WaitFor("error.log", `gRPC status 16, "no token"`)
}

func TestTLSAndHeaders(t *testing.T) {
	begin(t)
	authority := certs.SelfSigned("authority", certs.Authority)
	certificate := authority.Issue("collector", certs.Names("localhost")).TLS()
	c := new(collector)
	addr := c.serve(t, scenario.FreeAddr(t), grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}})))
	p := scenario.Config[string]{
		HTTP:  `otel_exporter { endpoint https://{{.}}; trusted_certificate ca.pem; header X-API-Token "my token"; interval 10ms; }` + site,
		Files: map[string]string{"ca.pem": authority.PEM()}, Data: strings.Replace(addr, "127.0.0.1", "localhost", 1),
	}.Start(t)
	p.Get("/secure")
	if own := c.request("/secure"); !slices.Equal(own.call.Get("x-api-token"), []string{"my token"}) {
		t.Errorf("the call had %v", own.call)
	}
	p.Reload(`otel_exporter { endpoint https://{{.}}; interval 10ms; }` + site)
	p.Get("/untrusted")
	p.WaitFor("error.log", `being lost: .*certificate`)
}

func TestReloadsAndTheStopLoseNoSpan(t *testing.T) {
	begin(t)
	const exporter = `otel_exporter { endpoint {{.}}; interval 1h; }`
	c := new(collector)
	p := scenario.Start(t, exporter+site, c.serve(t, scenario.FreeAddr(t)))
	p.Get("/first")
	p.Reload(exporter + site)
	p.Get("/second")
	p.Reload(exporter + "otel_service_name renamed;" + site)
	p.Get("/third")
	p.Stop()
	for target, name := range map[string]string{"/first": "unknown_service:nginx", "/second": "unknown_service:nginx", "/third": "renamed"} {
		own := c.request(target)
		wantAttributes(t, own.resource, map[string]string{"service.name": name})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	begin(t)
	for http, want := range map[string]string{
		`otel_trace on;`:                 `"otel_exporter" block is missing`,
		`otel_exporter { interval 1s; }`: `requires "endpoint"`,
		`otel_exporter { endpoint http://127.0.0.1:1/v1/traces; }`:                `OTLP over gRPC`,
		`otel_exporter { endpoint 127.0.0.1:1; batchsize 1; }`:                    `did you mean "batch_size"`,
		`otel_exporter { endpoint 127.0.0.1:1; batch_count 0; }`:                  `from 1 to 1024`,
		`otel_exporter { endpoint 127.0.0.1:1; interval 0; }`:                     `1ms or more`,
		`otel_exporter { endpoint 127.0.0.1:1; header "a b" c; }`:                 `invalid header name`,
		`otel_exporter { endpoint 127.0.0.1:1; trusted_certificate nginx.conf; }`: `no certificate in`,
	} {
		out, err := scenario.Config[struct{}]{HTTP: http}.Write(t).Command("-t").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || !strings.Contains(string(out), "nginx.conf:") {
			t.Errorf("%s: got %s", http, out)
		}
	}
}
