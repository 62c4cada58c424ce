package stream

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
)

// A headerVersion is proxy_protocol.
type headerVersion uint8

const (
	noHeader headerVersion = iota
	textHeader
	binaryHeader
)

type proxySettings struct {
	connectTimeout, timeout   time.Duration
	bufferSize                int64
	uploadRate, downloadRate  session.SizeValue
	requests, responses       int
	nextUpstream              bool
	retry                     upstreams.RetryPolicy
	header                    headerVersion
	halfClose                 bool
	bind                      upstreams.Binding
	keepAlive                 bool
	receiveBuffer, sendBuffer int64
	secure                    bool
	protocols                 []*session.Template
	// countsResponses tells that proxy_responses is written.
	countsResponses bool
}

func proxyDirectives(b *Builder) []conf.Directive[proxySettings] {
	type S = proxySettings
	table := []conf.Directive[S]{{
		Name: "proxy_connect_timeout", Default: "60s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.connectTimeout }),
		Doc: "Longest wait for a connection, with its TLS handshake.",
	}, {
		Name: "proxy_timeout", Default: "10m",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.timeout }),
		Doc: "Ends a session in which nothing has moved for so long.",
	}, {
		Name: "proxy_buffer_size", Default: "16k",
		Set: conf.Size(func(s *S) *int64 { return &s.bufferSize }),
		Doc: "Most bytes that are copied at once, up to 1m. Datagrams are always passed whole.",
	}, {
		Name: "proxy_upload_rate", Default: "0",
		Set: conf.Value("rate", func(s *S) *session.SizeValue { return &s.uploadRate }, b.SizeValue),
		Doc: "Most bytes a second from one client. It may hold variables; 0 is no limit.",
	}, {
		Name: "proxy_download_rate", Default: "0",
		Set: conf.Value("rate", func(s *S) *session.SizeValue { return &s.downloadRate }, b.SizeValue),
		Doc: "The same towards the client.",
	}, {
		Name: "proxy_requests", Default: "0",
		Set: conf.Number(func(s *S) *int { return &s.requests }),
		Doc: "After so many datagrams, a client's next one begins a new session. 0 is no limit.",
	}, {
		Name: "proxy_responses",
		Set: conf.Func("number", 1, 1, func(s *S, c *conf.Call) (err error) {
			s.responses, err = c.Number(c.Args[0])
			s.countsResponses = true
			return err
		}),
		Doc: "Datagrams expected for each of the client's. The session ends when they have come; without it, at `proxy_timeout`.",
	}, {
		Name: "proxy_next_upstream", Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.nextUpstream }),
		Doc: "Tries another server when no connection can be made.",
	}, {
		Name: "proxy_next_upstream_tries", Default: "0",
		Set: conf.Number(func(s *S) *int { return &s.retry.Tries }),
		Doc: "Most servers that are tried. 0 is no limit.",
	}, {
		Name: "proxy_next_upstream_timeout", Default: "0",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.retry.Timeout }),
		Doc: "Time after which no other server is tried. 0 is no limit.",
	}, {
		Name: "proxy_protocol", Default: "off",
		Set: conf.Enum(func(s *S) *headerVersion { return &s.header }, map[string]headerVersion{"off": noHeader, "on": textHeader, "v2": binaryHeader}),
		Doc: "Names the client to the backend in a PROXY header. `v2` also describes its TLS connection.",
	}, {
		Name: "proxy_half_close", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.halfClose }),
		Doc: "Passes the end of one direction on, and keeps the other open. Otherwise it ends the session.",
	}, {
		Name: "proxy_bind",
		Set:  conf.Func("address [transparent] | off", 1, 2, func(s *S, c *conf.Call) error { return s.bind.Parse(b.Builder, c) }),
		Doc:  "Local address of connections to the backend. It may hold variables.",
	}, {
		Name: "proxy_socket_keepalive", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.keepAlive }),
		Doc: "Turns on TCP probes towards the backend, with the system's timings.",
	}, {
		Name: "proxy_socket_rcvbuf",
		Set:  conf.Size(func(s *S) *int64 { return &s.receiveBuffer }),
		Doc:  "The kernel's receive buffer for the backend's socket.",
	}, {
		Name: "proxy_socket_sndbuf",
		Set:  conf.Size(func(s *S) *int64 { return &s.sendBuffer }),
		Doc:  "Its send buffer.",
	}, {
		Name: "proxy_ssl", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.secure }),
		Doc: "Speaks TLS to a TCP backend.",
	}, {
		Name: "proxy_ssl_alpn",
		Set: conf.Func("protocol ...", 1, conf.Many, func(s *S, c *conf.Call) (err error) {
			if err := checkProtocols(c); err != nil {
				return err
			}
			s.protocols, err = b.Templates(c, c.Args)
			return err
		}),
		Doc: "The protocols to offer it by ALPN. They may hold variables, and empty ones are left out.",
	}}
	for i := range table {
		table[i].In = b.Kind.AnyLevel
	}
	return table
}
