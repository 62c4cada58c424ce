// Package otel is OpenTelemetry tracing: a span for each request, and one inside it for each attempt at a backend.
package otel

import (
	"cmp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/otlp"
)

// A propagation says what is done with traceparent and tracestate.
type propagation uint8

const (
	extract propagation = 1 << iota
	inject
)

type settings struct {
	trace       *session.Template
	propagation propagation
	spanName    *session.Template
	attributes  []attribute
}

// An attribute is one otel_span_attr.
type attribute struct {
	key   string
	value *session.Template
	// isList is set for a header's value, which OpenTelemetry's conventions make a list.
	isList bool
}

// A Module is one load of the module.
type Module struct {
	section *conf.Section[settings]
	// byLocation is indexed by [httpd.Location.Index]. It is nil if no location has any of the directives.
	byLocation []*settings
	// firstTrace is the first otel_trace that is not off, or nil.
	firstTrace  *conf.Node
	export      *exportSettings
	serviceName string
	resource    []otlp.Attribute
	// exporter is nil unless something may be traced.
	exporter *exporter
}

// Declare adds the module to a load. It must come before the rewrite module, which may end a request.
func Declare(b *httpd.Builder) *Module {
	m := new(Module)
	m.declareExport(b)
	m.declareTracing(b)
	m.declareVariables(b)
	b.OnBackground(m.shareIdentifiers)
	b.Prepare(func() error { return m.prepare(b) })
	begin, end := m.begin, m.end
	b.EachLocation(func(loc *httpd.Location) error {
		// A request may begin in any location, and end in any other.
		if m.byLocation != nil {
			loc.On(httpd.Rewrite, begin)
		}
		if m.exporter != nil {
			loc.OnLog(end)
		}
		return nil
	})
	return m
}

// TraceAttempts gives the attempts at backends their spans.
func (m *Module) TraceAttempts(b *httpd.Builder, backends *upstreams.Set) {
	b.Prepare(func() error {
		if m.exporter != nil {
			backends.Observe(attemptTracer{m.exporter})
		}
		return nil
	})
}

const moduleName = "ngx_otel_module"

func (m *Module) declareExport(b *httpd.Builder) {
	conf.Declare(b.Schema, moduleName, []conf.Directive[struct{}]{{
		Name: "otel_exporter", In: conf.HTTP,
		Set: conf.Func("", 0, 0, func(_ *struct{}, c *conf.Call) (err error) {
			m.export, err = parseExporter(b, c)
			return err
		}).Block(),
		Doc: "The collector that gets the [traces](tracing.md): `endpoint`, `trusted_certificate`, `header`, `interval`, `batch_size`, `batch_count`.",
	}, {
		Name: "otel_service_name", In: conf.HTTP,
		Set: conf.String("name", func(*struct{}) *string { return &m.serviceName }),
		Doc: "The resource's `service.name`. The default is `unknown_service:nginx`.",
	}, {
		Name: "otel_resource_attr", In: conf.HTTP,
		Set: conf.Each("name value", 2, 2, func(_ *struct{}, c *conf.Call) error {
			m.setResource(c.Args[0], c.Args[1])
			return nil
		}),
		Doc: "Sets an attribute of the resource.",
	}})
}

func (m *Module) declareTracing(b *httpd.Builder) {
	m.section = conf.Declare(b.Schema, moduleName, []conf.Directive[settings]{{
		Name: "otel_trace", In: conf.AnyLevel, Default: "off",
		Set: conf.Func("on | off | $variable", 1, 1, func(s *settings, c *conf.Call) (err error) {
			s.trace, err = m.parseTrace(b, c)
			return err
		}),
		Doc: "Exports the request's spans. A variable must give `on` or `1`.",
	}, {
		Name: "otel_trace_context", In: conf.AnyLevel, Default: "ignore",
		Set: conf.Enum(func(s *settings) *propagation { return &s.propagation },
			map[string]propagation{"ignore": 0, "extract": extract, "inject": inject, "propagate": extract | inject}),
		Doc: "Continues the client's `traceparent` (`extract`), sends the backend a new one (`inject`), or both.",
	}, {
		Name: "otel_span_name", In: conf.AnyLevel,
		Set: conf.Value("name", func(s *settings) **session.Template { return &s.spanName }, b.Template),
		Doc: "Names the request's span. The default is the location's name.",
	}, {
		Name: "otel_span_attr", In: conf.AnyLevel,
		Set: conf.List("name value", 2, 2, func(s *settings) *[]attribute { return &s.attributes }, func(c *conf.Call) (attribute, error) {
			key := c.Args[0]
			value, err := b.Template(c, c.Args[1])
			return attribute{key, value, strings.HasPrefix(key, "http.request.header.") || strings.HasPrefix(key, "http.response.header.")}, err
		}),
		Doc: "Adds an attribute to the request's span.",
	}})
}

// parseTrace returns nil for off.
func (m *Module) parseTrace(b *httpd.Builder, c *conf.Call) (*session.Template, error) {
	arg := c.Args[0]
	if arg == "off" || arg == "0" {
		return nil, nil
	}
	if !isOn(arg) && !strings.Contains(arg, "$") {
		c.Warn(c.Invalid(arg).Hint(`it counts as "off"; write "on", "off" or a variable`))
		return nil, nil
	}
	m.firstTrace = cmp.Or(m.firstTrace, c.Node)
	return b.Template(c, arg)
}

func isOn(text string) bool { return text == "on" || text == "1" }

func (m *Module) setResource(key, value string) {
	m.resource = slices.DeleteFunc(m.resource, func(a otlp.Attribute) bool { return a.Key == key })
	m.resource = append(m.resource, otlp.Attribute{Key: key, Value: value})
}

func (m *Module) prepare(b *httpd.Builder) error {
	if m.section.Written() {
		for _, loc := range b.Locations() {
			m.byLocation = append(m.byLocation, m.section.At(loc.Scope))
		}
	}
	if m.firstTrace == nil {
		return nil
	}
	if m.export == nil {
		return m.firstTrace.Errorf(`"otel_exporter" block is missing`).Hint("add to the http block: otel_exporter { endpoint localhost:4317; }")
	}
	const nameKey = "service.name"
	named := slices.ContainsFunc(m.resource, func(a otlp.Attribute) bool { return a.Key == nameKey })
	if m.serviceName != "" || !named {
		m.setResource(nameKey, cmp.Or(m.serviceName, "unknown_service:nginx"))
	}
	m.export.source = otlp.Source{Resource: m.resource, Program: b.Identity.Name, Version: b.Identity.Version}
	m.exporter = keepExporter(b.Builder.Builder.Builder, m.export)
	return nil
}
