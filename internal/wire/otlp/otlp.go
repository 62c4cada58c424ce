// Package otlp encodes spans in OpenTelemetry's protocol, and reads and writes the traceparent field.
//
// The field numbers are those of opentelemetry-proto, version 1.
package otlp

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// ExportMethod is the path of the gRPC call that takes spans.
const ExportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

// MaxText is the length at which a name or a value is cut.
const MaxText = 2048

// Field numbers, each named after its message.
const (
	requestResourceSpans = 1

	resourceSpansResource = 1
	resourceSpansScopes   = 2
	resourceAttributes    = 1

	scopeSpansScope = 1
	scopeSpansSpans = 2
	scopeName       = 1
	scopeVersion    = 2

	spanTraceID    = 1
	spanID         = 2
	spanTraceState = 3
	spanParentID   = 4
	spanName       = 5
	spanKind       = 6
	spanStart      = 7
	spanEnd        = 8
	spanAttributes = 9
	spanStatus     = 15
	statusCode     = 3

	attributeKey   = 1
	attributeValue = 2

	valueString = 1
	valueBool   = 2
	valueInt    = 3
	valueDouble = 4
	valueArray  = 5
	arrayValues = 1
)

// A Kind is the side of an exchange that a span describes.
type Kind uint8

// The kinds that a proxy has.
const (
	Server Kind = 2
	Client Kind = 3
)

// A Head is what every span has.
type Head struct {
	Trace      TraceID
	ID, Parent SpanID
	// State is the tracestate field.
	State, Name string
	Kind        Kind
	// Start and End are nanoseconds since 1970.
	Start, End int64
}

// A Span is one span, encoded. Its memory serves one after another.
type Span struct{ message }

// Begin starts a new span.
func (s *Span) Begin(h *Head) {
	s.buf = s.buf[:0]
	s.bytes(spanTraceID, h.Trace[:])
	s.bytes(spanID, h.ID[:])
	if h.State != "" {
		s.text(spanTraceState, h.State)
	}
	if h.Parent != (SpanID{}) {
		s.bytes(spanParentID, h.Parent[:])
	}
	s.text(spanName, h.Name)
	s.varint(spanKind, uint64(h.Kind))
	s.fixed64(spanStart, uint64(h.Start))
	s.fixed64(spanEnd, uint64(h.End))
}

// String adds an attribute.
func (s *Span) String(key, value string) {
	a := s.openAttribute(spanAttributes, key)
	s.text(valueString, value)
	s.closeAttribute(a)
}

// List adds an attribute that is a list of one string.
func (s *Span) List(key, value string) {
	a := s.openAttribute(spanAttributes, key)
	array := s.open(valueArray)
	item := s.open(arrayValues)
	s.text(valueString, value)
	s.close(item)
	s.close(array)
	s.closeAttribute(a)
}

// Int adds an attribute.
func (s *Span) Int(key string, value int64) {
	a := s.openAttribute(spanAttributes, key)
	s.varint(valueInt, uint64(value))
	s.closeAttribute(a)
}

// Bool adds an attribute.
func (s *Span) Bool(key string, value bool) {
	a := s.openAttribute(spanAttributes, key)
	s.varint(valueBool, protowire.EncodeBool(value))
	s.closeAttribute(a)
}

// Float adds an attribute.
func (s *Span) Float(key string, value float64) {
	a := s.openAttribute(spanAttributes, key)
	s.fixed64(valueDouble, math.Float64bits(value))
	s.closeAttribute(a)
}

// Fail gives the span the status ERROR.
func (s *Span) Fail() {
	const codeError = 2
	status := s.open(spanStatus)
	s.varint(statusCode, codeError)
	s.close(status)
}

// AppendTo adds the span to a batch, for [Source.Request].
func (s *Span) AppendTo(batch []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(batch, scopeSpansSpans, protowire.BytesType), s.buf)
}

// An Attribute describes a [Source].
type Attribute struct{ Key, Value string }

// A Source is who made the spans.
type Source struct {
	Resource         []Attribute
	Program, Version string
}

// Request returns the body of a call of [ExportMethod].
func (s *Source) Request(batch []byte) []byte {
	const grpcPrefix, ownFields = 5, 512
	m := message{make([]byte, grpcPrefix, len(batch)+ownFields)}
	all := m.open(requestResourceSpans)

	resource := m.open(resourceSpansResource)
	for _, each := range s.Resource {
		a := m.openAttribute(resourceAttributes, each.Key)
		m.text(valueString, each.Value)
		m.closeAttribute(a)
	}
	m.close(resource)

	spans := m.open(resourceSpansScopes)
	scope := m.open(scopeSpansScope)
	m.text(scopeName, s.Program)
	m.text(scopeVersion, s.Version)
	m.close(scope)
	m.buf = append(m.buf, batch...)
	m.close(spans)

	m.close(all)
	binary.BigEndian.PutUint32(m.buf[1:], uint32(len(m.buf)-grpcPrefix))
	return m.buf
}
