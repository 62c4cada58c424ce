// Package tracing tests the otel module against a collector made of grpc-go and OpenTelemetry's own messages.
package tracing

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func begin(t *testing.T) {
	t.Helper()
	scenario.Differs(t, "its build lacks the otel module")
	t.Parallel()
}

type collector struct {
	collect.UnimplementedTraceServiceServer
	t *testing.T
	// admit, if set, may delay or refuse a call.
	admit func(context.Context) error

	mu    sync.Mutex
	spans []span
}

// A span has what its call said about it, too.
type span struct {
	*trace.Span
	resource []*common.KeyValue
	call     metadata.MD
}

// serve runs the collector until the test ends, and returns its address.
func (c *collector) serve(t *testing.T, addr string, options ...grpc.ServerOption) string {
	c.t = t
	listener, err := net.Listen("tcp", addr)
	scenario.Must(t, err)
	server := grpc.NewServer(options...)
	collect.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return addr
}

func (c *collector) Export(ctx context.Context, request *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	if c.admit != nil {
		if err := c.admit(ctx); err != nil {
			return nil, err
		}
	}
	call, _ := metadata.FromIncomingContext(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans = append(c.spans, span{s, resource.Resource.Attributes, call})
			}
		}
	}
	return new(collect.ExportTraceServiceResponse), nil
}

func (c *collector) all() []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// request waits for the span of a request.
func (c *collector) request(target string) (own span) {
	c.t.Helper()
	scenario.Eventually(c.t, "the span of "+target, func() bool {
		spans := c.all()
		i := slices.IndexFunc(spans, func(s span) bool { return texts(s.Attributes)["http.target"] == target })
		if i >= 0 {
			own = spans[i]
		}
		return i >= 0
	})
	return own
}

// attempts waits for n spans inside a request's, and returns them in order. They may come in different exports, which overlap.
func (c *collector) attempts(request span, n int) (attempts []span) {
	c.t.Helper()
	scenario.Eventually(c.t, fmt.Sprint(n, " attempts"), func() bool {
		attempts = c.children(request)
		return len(attempts) >= n
	})
	if len(attempts) != n {
		c.t.Fatalf("%s has the attempts %v, want %d", request.Name, attempts, n)
	}
	slices.SortFunc(attempts, func(a, b span) int { return cmp.Compare(a.StartTimeUnixNano, b.StartTimeUnixNano) })
	return attempts
}

func (c *collector) children(parent span) []span {
	return slices.DeleteFunc(c.all(), func(s span) bool { return !slices.Equal(s.ParentSpanId, parent.SpanId) })
}

// texts renders attributes so that their types show: only strings are bare.
func texts(attributes []*common.KeyValue) map[string]string {
	rendered := map[string]string{}
	for _, a := range attributes {
		switch v := a.Value.Value.(type) {
		case *common.AnyValue_StringValue:
			rendered[a.Key] = v.StringValue
		case *common.AnyValue_IntValue:
			rendered[a.Key] = fmt.Sprintf("int %d", v.IntValue)
		case *common.AnyValue_BoolValue:
			rendered[a.Key] = fmt.Sprintf("bool %t", v.BoolValue)
		case *common.AnyValue_DoubleValue:
			rendered[a.Key] = "double"
		case *common.AnyValue_ArrayValue:
			rendered[a.Key] = "list " + v.ArrayValue.Values[0].GetStringValue()
		}
	}
	return rendered
}

func wantAttributes(t *testing.T, attributes []*common.KeyValue, want map[string]string) {
	t.Helper()
	got := texts(attributes)
	for key, value := range want {
		if got[key] != value {
			t.Errorf("%s is %q, want %q", key, got[key], value)
		}
	}
}

func (s span) failed() bool { return s.Status.GetCode() == trace.Status_STATUS_CODE_ERROR }

func (s span) traceparent() string {
	return "00-" + hex.EncodeToString(s.TraceId) + "-" + hex.EncodeToString(s.SpanId) + "-01"
}

func echoContext(w http.ResponseWriter, r *http.Request) {
	for _, name := range []string{"Traceparent", "Tracestate"} {
		w.Header()["Got-"+name] = r.Header[name]
	}
	_, _ = io.WriteString(w, "ok")
}

// counted returns how many spans have had a result.
func counted(p *scenario.Proxy, result string) int {
	m := regexp.MustCompile(`warmline_otel_spans_total\{result="` + result + `"\} (\d+)`).FindStringSubmatch(p.Get("/status").Body)
	if m == nil {
		return -1
	}
	n, _ := strconv.Atoi(m[1])
	return n
}
