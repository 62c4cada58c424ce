// Package h3 speaks HTTP/3 to clients. QUIC is quic-go's, and runs on goroutines. They only
// move bytes, which they pass to a connection's loop with [loop.Loop.Post]. All of HTTP/3 is on
// that loop, and it calls only those of quic-go's methods that never wait for the network.
package h3

import (
	"crypto/sha256"

	"warmline/internal/carry"
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/shared/block"
	"warmline/internal/wire/http1"
)

const (
	module   = "ngx_http_v3_module"
	protocol = "h3"
)

type settings struct {
	enabled, retry bool
	streams        int
	streamBuffer   int64
	// hostKey is nil unless quic_host_key is written.
	hostKey *secret
}

type secret = [sha256.Size]byte

// A service is HTTP/3 at one address.
type service struct {
	*httpd.Address
	settings map[*httpd.Server]*settings
	carried  *carry.Store
	// mostFields is the most that any of the address's servers allows.
	mostFields int
}

// Declare adds HTTP/3 to a load. It returns the way to make the service for an address of `listen ... quic`.
func Declare(b *httpd.Builder, carried *carry.Store) func(*httpd.Address) engine.Service {
	section := declareDirectives(b)
	b.DatagramFlag("quic")
	b.Variable("http3", httpd.Always(func(r *httpd.Request) string {
		if r.Main.Version == http1.Version3 {
			return protocol
		}
		return ""
	}))
	return func(a *httpd.Address) engine.Service {
		if at := a.Listen.Pos(); a.Listen.Addr.IsUnix() {
			b.Schema.Errors.Add(at, at.Errorf(`"quic" cannot be used with a Unix socket`).Hint("write an IP address and a port"))
		}
		s := &service{Address: a, settings: map[*httpd.Server]*settings{}, carried: carried}
		for _, virtual := range a.Listen.Servers {
			server := a.Server(virtual)
			s.settings[server] = section.At(server.Scope)
			s.mostFields = max(s.mostFields, server.Core.MaxHeaders)
		}
		a.Listen.Protocols = s.protocols
		return s
	}
}

func declareDirectives(b *httpd.Builder) *conf.Section[settings] {
	type S = settings
	const in = conf.HTTP | conf.Server
	flag := conf.Form{Syntax: "on | off", Min: 1, Max: 1}
	b.Schema.Ignore(module, "quic_bpf", conf.Main, flag, "Packets always reach their connection, after a migration or an upgrade too.")
	b.Schema.Ignore(module, "quic_gso", in, flag, "Packets are sent in batches wherever the kernel can do so.")
	b.Schema.Ignore(module, "quic_active_connection_id_limit", in, conf.Form{Syntax: "number", Min: 1, Max: 1},
		"Four of a client's connection IDs are kept.")
	return conf.Declare(b.Schema, module, []conf.Directive[S]{{
		Name: "http3", In: in, Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.enabled }),
		Doc: "Offers HTTP/3 on the addresses of `listen ... quic`.",
	}, {
		Name: "http3_hq", In: in,
		Set: conf.Func("on | off", 1, 1, func(_ *S, c *conf.Call) error {
			on, err := c.Flag(c.Args[0])
			if on {
				c.Warn(c.Errorf(`"http3_hq" is ignored`).Hint("only tests of QUIC libraries speak HTTP/0.9 over QUIC; remove the line"))
			}
			return err
		}),
		Doc: "Ignored, with a warning if it is on: HTTP/0.9 over QUIC is not offered.",
	}, {
		Name: "http3_max_concurrent_streams", In: in, Default: "128",
		Set: conf.Value("number", func(s *S) *int { return &s.streams }, func(c *conf.Call, arg string) (int, error) {
			n, err := c.Number(arg)
			if err == nil && (n < 1 || n > 1<<20) {
				return 0, c.Invalid(arg).Hint("write a number from 1 to %d", 1<<20)
			}
			return n, err
		}),
		Doc: "Most requests at once on one connection.",
	}, {
		Name: "http3_stream_buffer_size", In: in, Default: "64k",
		Set: conf.Value("size", func(s *S) *int64 { return &s.streamBuffer }, func(c *conf.Call, arg string) (int64, error) {
			size, err := c.Size(arg)
			if err == nil && (size < 1 || size > 1<<30) {
				return 0, c.Invalid(arg).Hint("write a size from 1 to 1024m")
			}
			return size, err
		}),
		Doc: "How much of a request a client may send before it is read.",
	}, {
		Name: "quic_retry", In: in, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.retry }),
		Doc: "Has every new client prove its address first. Under a flood of handshakes that is done anyway.",
	}, {
		Name: "quic_host_key", In: in,
		Set: conf.Value("file", func(s *S) **secret { return &s.hostKey }, func(c *conf.Call, arg string) (*secret, error) {
			path := b.ConfPath(arg)
			content, err := b.Host.ReadFile(path)
			switch {
			case err != nil:
				return nil, c.Errorf(`cannot read "%s" (%s)`, path, conf.Cause(err))
			case len(content) == 0:
				return nil, c.Errorf(`"%s" is empty`, path).Hint("make a key with: openssl rand 32")
			}
			return new(sha256.Sum256(content)), nil
		}),
		Doc: "The secret behind address tokens and stateless resets. Without it, one is made at each start.",
	}})
}

// NewOwner implements [engine.Service]. A socket's receiver makes the clients itself.
func (s *service) NewOwner() engine.Owner { return new(conn) }

// ErrorLog implements [engine.Service].
func (s *service) ErrorLog() logging.ErrorLog { return s.Default.ErrorLog }

func (s *service) protocols(server *block.Server) []string {
	if s.settings[s.Server(server)].enabled {
		return []string{protocol}
	}
	return []string{"none"} // crypto/tls takes an empty list to allow anything
}
