package otel

import (
	"cmp"
	"crypto/x509"
	"net/http"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/netaddr"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
	"warmline/internal/wire/otlp"
)

// maxBatchCount limits batch_count, since a queue of that length is made in advance.
const maxBatchCount = 1024

// exportSettings are the otel_exporter block, and the resource.
type exportSettings struct {
	endpoint netaddr.Endpoint
	secure   bool
	// trusted is PEM, or "" for the system's authorities.
	trusted               string
	header                http.Header
	interval              time.Duration
	batchSize, batchCount int
	source                otlp.Source
}

// parseExporter reads the block with a schema of its own, as its directives are known nowhere else.
func parseExporter(b *httpd.Builder, block *conf.Call) (*exportSettings, error) {
	type S = exportSettings
	schema := conf.NewSchema()
	section := conf.Declare(schema, moduleName, []conf.Directive[S]{{
		Name: "endpoint", In: conf.Main,
		Set: conf.Func("[http:// | https://]host:port", 1, 1, (*S).setEndpoint),
	}, {
		Name: "trusted_certificate", In: conf.Main,
		Set: conf.Value("file", func(s *S) *string { return &s.trusted }, func(c *conf.Call, path string) (string, error) {
			return readAuthorities(b, c, b.ConfPath(path))
		}),
	}, {
		Name: "header", In: conf.Main,
		Set: conf.Each("name value", 2, 2, (*S).addHeader),
	}, {
		Name: "interval", In: conf.Main, Default: "5s",
		Set: conf.Value("time", func(s *S) *time.Duration { return &s.interval }, parseInterval),
	}, {
		Name: "batch_size", In: conf.Main, Default: "512",
		Set: conf.Value("number", func(s *S) *int { return &s.batchSize }, countUpTo(1<<30)),
	}, {
		Name: "batch_count", In: conf.Main, Default: "4",
		Set: conf.Value("number", func(s *S) *int { return &s.batchCount }, countUpTo(maxBatchCount)),
	}})
	schema.Apply(block.Block)
	for _, problem := range schema.Errors {
		b.Schema.Errors.Add(block.Pos, problem)
	}
	s := section.At(schema.Root)
	if len(schema.Errors) == 0 && s.endpoint == (netaddr.Endpoint{}) {
		return s, block.Errorf(`"otel_exporter" requires "endpoint"`).Hint("add a line such as: endpoint localhost:4317;")
	}
	return s, nil
}

func (s *exportSettings) setEndpoint(c *conf.Call) (err error) {
	address := c.Args[0]
	s.secure = header.HasPrefixFold(address, "https://")
	if s.secure || header.HasPrefixFold(address, "http://") {
		_, address, _ = strings.Cut(strings.TrimSuffix(address, "/"), "://")
	}
	s.endpoint, err = netaddr.ParseEndpoint(address)
	if err != nil || strings.ContainsAny(s.endpoint.Host, "/$ ") {
		return c.Invalid(c.Args[0]).Hint("write the collector's address for OTLP over gRPC, such as localhost:4317, with no path or variable")
	}
	if s.endpoint.Path == "" {
		const grpcDefault = 443
		s.endpoint.Port = cmp.Or(s.endpoint.Port, grpcDefault)
	}
	return nil
}

func (s *exportSettings) addHeader(c *conf.Call) error {
	name, value := c.Args[0], c.Args[1]
	if _, ok := http1.CheckName(name); !ok {
		return c.Errorf(`invalid header name "%s"`, name)
	}
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return c.Errorf(`invalid value of header "%s"`, name).Hint("gRPC allows only printable ASCII")
	}
	if s.header == nil {
		s.header = http.Header{}
	}
	s.header.Add(name, value)
	return nil
}

func readAuthorities(b *httpd.Builder, c *conf.Call, path string) (string, error) {
	text, err := b.Host.ReadFile(path)
	if err != nil {
		return "", c.Errorf(`open() "%s" failed (%s)`, path, conf.Cause(err))
	}
	if !x509.NewCertPool().AppendCertsFromPEM(text) {
		return "", c.Errorf(`no certificate in "%s"`, path).Hint("the file must be in the PEM format")
	}
	return string(text), nil
}

func parseInterval(c *conf.Call, arg string) (time.Duration, error) {
	interval, err := c.Duration(arg)
	if err == nil && interval < time.Millisecond {
		return 0, c.Invalid(arg).Hint("write 1ms or more")
	}
	return interval, err
}

func countUpTo(most int64) func(*conf.Call, string) (int, error) {
	return func(c *conf.Call, arg string) (int, error) {
		if n, ok := conf.ParseSize(arg); ok && n >= 1 && n <= most {
			return int(n), nil
		}
		return 0, c.Invalid(arg).Hint("write a number from 1 to %d", most)
	}
}
