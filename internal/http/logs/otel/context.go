package otel

import (
	"encoding/hex"
	"slices"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/otlp"
)

// A trace is a client's request's part in a trace. Its subrequests share it.
type trace struct {
	// parent is zero unless it was extracted. own is zero until somebody asks for it.
	parent, own otlp.Context
	// state is the client's tracestate, if it goes with parent.
	state string
	// decided tells that the request has been in a location, whose choice stands after internal redirects.
	decided bool
	// epoch turns the loop's clock into nanoseconds since 1970. It is read once, so that spans nest exactly.
	epoch int64
	span  otlp.Span
}

var traces = httpd.NewSlot[trace]()

// Reset implements [session.State].
func (t *trace) Reset() { *t = trace{span: t.span} }

func (t *trace) nanos(at loop.Instant) int64 { return t.epoch + int64(at) }

// sampledTrace returns nil unless the request's spans are exported.
func sampledTrace(r *httpd.Request) *trace {
	if t := traces.Peek(r.Main); t != nil && t.own.Sampled {
		return t
	}
	return nil
}

// traceOf returns the request's trace, with its identifiers.
func (m *Module) traceOf(r *httpd.Request) *trace {
	r = r.Main
	t := traces.Get(r)
	if t.own != (otlp.Context{}) {
		return t
	}
	if m.byLocation != nil && m.byLocation[r.Loc.Index].propagation&extract != 0 {
		t.extract(r)
	}
	t.own.Trace = t.parent.Trace
	if !t.hasParent() {
		t.own.Trace = otlp.NewTraceID()
	}
	t.own.Span = otlp.NewSpanID()
	return t
}

// shareIdentifiers puts a copy, such as a mirror's, in its original's trace. It exports no spans.
func (m *Module) shareIdentifiers(original, copied *httpd.Request) {
	from, to := m.traceOf(original), traces.Get(copied)
	to.parent = from.parent
	to.own = otlp.Context{Trace: from.own.Trace, Span: from.own.Span}
}

func (t *trace) hasParent() bool { return t.parent != otlp.Context{} }

const parentField, stateField = "traceparent", "tracestate"

func (t *trace) extract(r *httpd.Request) {
	parent, _ := r.In.Named(parentField)
	t.parent = otlp.ParseContext(parent)
	if t.hasParent() {
		t.state, _ = r.In.Named(stateField)
	}
}

// inject changes the request's own header, so that every protocol passes the context on.
func (t *trace) inject(r *httpd.Request) {
	value := r.Arena.End(t.own.Append(r.Arena.Begin(otlp.ContextLength)))
	r.EditFields(func(fields *header.List) {
		*fields = slices.DeleteFunc(*fields, func(f header.Field) bool {
			return header.EqualFold(f.Name, parentField) || !t.hasParent() && header.EqualFold(f.Name, stateField)
		})
		*fields = append(*fields, header.Field{Name: parentField, Value: value})
	})
}

// begin decides whether a request is traced.
func (m *Module) begin(r *httpd.Request) httpd.Result {
	if r.Parent != nil || r.InBackground() {
		return httpd.Next
	}
	t, s := traces.Get(r), m.byLocation[r.Loc.Index]
	if t.decided {
		return httpd.Next
	}
	t.decided = true
	sampled := s.trace != nil && isOn(r.Expand(s.trace))
	if sampled || s.propagation != 0 {
		m.traceOf(r).own.Sampled = sampled
		t.epoch = r.Loop.Wall().UnixNano() - int64(r.Loop.Now())
	}
	if s.propagation&inject != 0 {
		t.inject(r)
	}
	return httpd.Next
}

func (m *Module) declareVariables(b *httpd.Builder) {
	inHex := func(r *httpd.Request, id []byte) string {
		return r.Arena.End(hex.AppendEncode(r.Arena.Begin(2*len(id)), id))
	}
	b.Variable("otel_trace_id", httpd.Always(func(r *httpd.Request) string { return inHex(r, m.traceOf(r).own.Trace[:]) }))
	b.Variable("otel_span_id", httpd.Always(func(r *httpd.Request) string { return inHex(r, m.traceOf(r).own.Span[:]) }))
	b.Variable("otel_parent_id", httpd.Optional(func(r *httpd.Request) string {
		if t := m.traceOf(r); t.hasParent() {
			return inHex(r, t.parent.Span[:])
		}
		return ""
	}))
	b.Variable("otel_parent_sampled", httpd.Always(func(r *httpd.Request) string {
		if m.traceOf(r).parent.Sampled {
			return "1"
		}
		return "0"
	}))
}
