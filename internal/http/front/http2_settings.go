package front

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/http2"
)

const http2Module = "ngx_http_v2_module"

type http2Settings struct {
	enabled            bool
	streams            int
	preread, chunkSize int64
}

func declareHTTP2(b *httpd.Builder) *conf.Section[http2Settings] {
	type S = http2Settings
	section := conf.Declare(b.Schema, http2Module, append([]conf.Directive[S]{{
		Name: "http2", In: conf.HTTP | conf.Server, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.enabled }),
		Doc: "Offers HTTP/2: by ALPN under TLS, and otherwise to clients that begin with its preface.",
	}, {
		Name: "http2_max_concurrent_streams", In: conf.HTTP | conf.Server, Default: "128",
		Set: conf.Number(func(s *S) *int { return &s.streams }),
		Doc: "Most requests at once on one connection.",
	}, {
		Name: "http2_body_preread_size", In: conf.HTTP | conf.Server, Default: "64k",
		Set: conf.Value("size", func(s *S) *int64 { return &s.preread }, sizeBetween(0, http2.MaxWindow)),
		Doc: "How much of a body a client may send before it is read.",
	}, {
		Name: "http2_chunk_size", In: conf.AnyLevel, Default: "8k",
		Set: conf.Value("size", func(s *S) *int64 { return &s.chunkSize }, sizeBetween(1, 1<<62)),
		Doc: "Largest DATA frame of a response.",
	}}, obsoleteHTTP2Directives()...))
	b.Schema.Ignore(http2Module, "http2_recv_buffer_size", conf.HTTP, conf.Form{Syntax: "size", Min: 1, Max: 1},
		"Memory is borrowed as it is needed.")
	for _, name := range []string{"http2_pool_size", "http2_streams_index_size"} {
		b.Schema.Ignore(http2Module, name, conf.HTTP|conf.Server, conf.Form{Syntax: "size", Min: 1, Max: 1},
			"Memory is borrowed as it is needed.")
	}
	b.ListenFlag("http2")
	return section
}

func sizeBetween(least, most int64) func(*conf.Call, string) (int64, error) {
	return func(c *conf.Call, arg string) (int64, error) {
		size, err := c.Size(arg)
		if err == nil && (size < least || size > most) {
			return 0, c.Invalid(arg).Hint("write a size from %d to %d", least, min(most, http2.MaxWindow))
		}
		return size, err
	}
}

// obsoleteHTTP2Directives are those that nginx too only warns of.
func obsoleteHTTP2Directives() (table []conf.Directive[http2Settings]) {
	const noPush = "HTTP/2 server push is gone from browsers; early_hints takes its place"
	for _, row := range []struct {
		name   string
		in     conf.Context
		remedy string
	}{
		{"http2_idle_timeout", conf.HTTP | conf.Server, "use keepalive_timeout"},
		{"http2_max_requests", conf.HTTP | conf.Server, "use keepalive_requests"},
		{"http2_recv_timeout", conf.HTTP | conf.Server, "use client_header_timeout"},
		{"http2_max_field_size", conf.HTTP | conf.Server, "use large_client_header_buffers"},
		{"http2_max_header_size", conf.HTTP | conf.Server, "use large_client_header_buffers"},
		{"http2_max_concurrent_pushes", conf.HTTP | conf.Server, noPush},
		{"http2_push", conf.AnyLevel, noPush},
		{"http2_push_preload", conf.AnyLevel, noPush},
	} {
		table = append(table, conf.Directive[http2Settings]{
			Name: row.name, In: row.in, Doc: "Obsolete, as in nginx, and ignored with a warning: " + row.remedy + ".",
			Set: conf.Each("value", 1, 1, func(_ *http2Settings, c *conf.Call) error {
				c.Warn(c.Errorf(`the "%s" directive is obsolete, ignored`, row.name).Hint("%s", row.remedy))
				return nil
			}),
		})
	}
	return table
}
