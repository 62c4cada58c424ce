package ssl

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/tlsconn"
)

// A demand is ssl_verify_client.
type demand uint8

const (
	demandNone demand = iota
	demandRequired
	demandOptional
	demandAnyAuthority
)

// An ocspScope is ssl_ocsp.
type ocspScope uint8

const (
	ocspOff ocspScope = iota
	ocspChain
	ocspLeaf
)

type serverSettings struct {
	common
	ownOrder, reject bool
	bufferSize       int64
	echFiles         []file
	ramps            bool
	ramp             tlsconn.Ramp

	sessionCache   zone
	tickets        bool
	ticketKeys     []file
	sessionTimeout time.Duration

	demand        demand
	clientCAs     file
	ocsp          ocspScope
	ocspResponder string
	ocspCache     zone

	stapling, staplingVerify bool
	staplingFile             file
	staplingResponder        string
}

type serverDirective = conf.Directive[serverSettings]

// Declare adds TLS to clients to a block. The block must ask [Servers.Check] before it serves a session.
func Declare(b *block.Builder) *Servers {
	l := newLoader(b)
	in := b.Kind.Top | b.Kind.Server
	table := commonDirectives(l, "ssl_", "client", in, func(s *serverSettings) *common { return &s.common })
	for _, group := range [][]serverDirective{handshakeDirectives(l), rampDirectives(), sessionDirectives(), clientDirectives(), staplingDirectives()} {
		for _, d := range group {
			d.In = in
			table = append(table, d)
		}
	}
	servers := newServers(l, conf.Declare(b.Schema, b.Kind.Module("ssl"), table))
	b.ListenFlag("ssl")
	declareVariables(b)
	b.Prepare(servers.compileAll)
	b.Finish(servers.listen)
	return servers
}

// DeclareMain adds the directives of the main context, once for all blocks.
func DeclareMain(schema *conf.Schema) {
	flag := conf.Form{Syntax: "on | off", Min: 1, Max: 1}
	schema.Ignore("ngx_core_module", "ssl_object_cache_inheritable", conf.Main, flag, "A reload always reads certificates again.")
	schema.Refuse("ngx_core_module", "ssl_engine", "There is no OpenSSL; keys come from PEM files.")
}

func handshakeDirectives(l *loader) []serverDirective {
	type S = serverSettings
	lacking := func(why string) conf.Setter[S] {
		return conf.Func("on | off", 1, 1, func(_ *S, c *conf.Call) error {
			on, err := c.Flag(c.Args[0])
			if on {
				l.warnOnce(c, c.Name, `"`+c.Name+`" has no effect: `+why)
			}
			return err
		})
	}
	return []serverDirective{{
		Name: "ssl_prefer_server_ciphers", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.ownOrder }),
		Doc: "Below TLS 1.3, chooses by the order of `ssl_ciphers`, not the client's.",
	}, {
		Name: "ssl_ecdh_curve", Default: "auto",
		Set: conf.Func("curve:curve...", 1, 1, func(s *S, c *conf.Call) (err error) {
			s.curves, err = l.curves(c, c.Args[0])
			return err
		}),
		Doc: "The groups allowed for key exchange. Their order is ignored.",
	}, {
		Name: "ssl_reject_handshake", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.reject }),
		Doc: "Refuses handshakes for this server with the alert `unrecognized_name`.",
	}, {
		Name: "ssl_buffer_size", Default: "16k",
		Set: conf.Size(func(s *S) *int64 { return &s.bufferSize }),
		Doc: "Most data in one record, from 512 bytes to 16k.",
	}, {
		Name: "ssl_ech_file",
		Set: conf.List("file", 1, 1, func(s *S) *[]file { return &s.echFiles }, func(c *conf.Call) (file, error) {
			return file{c.Pos, &session.Template{Source: c.Args[0]}}, nil
		}),
		Doc: "A key and configuration for Encrypted Client Hello. Those of an address's default server apply.",
	}, {
		Name: "ssl_dhparam",
		Set: conf.Func("file", 1, 1, func(_ *S, c *conf.Call) error {
			l.warnOnce(c, "DHE", "DHE ciphers are not available; clients use ECDHE or the others in the list")
			return nil
		}),
		Doc: "Accepted with a warning: there are no DHE ciphers.",
	}, {
		Name: "ssl_early_data", Default: "off", Set: lacking("requests wait for the end of the handshake, and a ticket from nginx that allows early data fails it"),
		Doc: "`on` is accepted with a warning: early data is never offered.",
	}, {
		Name: "ssl_certificate_compression", Default: "off", Set: lacking("certificates are sent as they are"),
		Doc: "`on` is accepted with a warning: certificates are not compressed.",
	}}
}

func sessionDirectives() []serverDirective {
	type S = serverSettings
	return []serverDirective{{
		Name: "ssl_session_cache", Default: "none",
		Set: conf.Func("off | none | [builtin[:size]] [shared:name:size]", 1, 2, func(s *S, c *conf.Call) (err error) {
			s.sessionCache, err = parseZone(c, "session cache")
			return err
		}),
		Doc: "Keeps sessions in memory, where `ssl_session_tickets` is off.",
	}, {
		Name: "ssl_session_tickets", Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.tickets }),
		Doc: "Lets clients keep their sessions, encrypted under a key that rotates.",
	}, {
		Name: "ssl_session_ticket_key",
		Set: conf.List("file", 1, 1, func(s *S) *[]file { return &s.ticketKeys }, func(c *conf.Call) (file, error) {
			return file{c.Pos, &session.Template{Source: c.Args[0]}}, nil
		}),
		Doc: "A fixed key of 48 or 80 bytes. The first encrypts, and all decrypt.",
	}, {
		Name: "ssl_session_timeout", Default: "5m",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.sessionTimeout }),
		Doc: "How long after a full handshake a session may be resumed, up to 7 days.",
	}}
}

func clientDirectives() []serverDirective {
	type S = serverSettings
	return []serverDirective{{
		Name: "ssl_verify_client", Default: "off",
		Set: conf.Enum(func(s *S) *demand { return &s.demand }, map[string]demand{
			"off": demandNone, "on": demandRequired, "optional": demandOptional, "optional_no_ca": demandAnyAuthority}),
		Doc: "Asks clients for a certificate. A bad one is status 495, and a missing one 496.",
	}, {
		Name: "ssl_client_certificate",
		Set:  conf.Value("file", func(s *S) *file { return &s.clientCAs }, fixedFile),
		Doc:  "Like `ssl_trusted_certificate`, and their names are sent to the client.",
	}, {
		Name: "ssl_ocsp", Default: "off",
		Set: conf.Enum(func(s *S) *ocspScope { return &s.ocsp }, map[string]ocspScope{"off": ocspOff, "on": ocspChain, "leaf": ocspLeaf}),
		Doc: "Asks an OCSP responder about a client's chain, or only its own certificate.",
	}, {
		Name: "ssl_ocsp_responder",
		Set:  conf.Value("url", func(s *S) *string { return &s.ocspResponder }, parseResponder),
		Doc:  "Replaces the responder that the certificate names.",
	}, {
		Name: "ssl_ocsp_cache", Default: "off",
		Set: conf.Func("off | shared:name:size", 1, 1, func(s *S, c *conf.Call) (err error) {
			s.ocspCache, err = parseZone(c, "OCSP cache")
			return err
		}),
		Doc: "Remembers those answers until they expire.",
	}}
}

func staplingDirectives() []serverDirective {
	type S = serverSettings
	return []serverDirective{{
		Name: "ssl_stapling", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.stapling }),
		Doc: "Fetches an OCSP response for our certificate, and sends it in handshakes.",
	}, {
		Name: "ssl_stapling_verify", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.staplingVerify }),
		Doc: "Sends it only if the issuer, or its delegate, has signed it.",
	}, {
		Name: "ssl_stapling_file",
		Set:  conf.Value("file", func(s *S) *file { return &s.staplingFile }, fixedFile),
		Doc:  "A response in DER to send, in place of fetching one.",
	}, {
		Name: "ssl_stapling_responder",
		Set:  conf.Value("url", func(s *S) *string { return &s.staplingResponder }, parseResponder),
		Doc:  "Replaces the responder that the certificate names.",
	}}
}

func parseResponder(c *conf.Call, url string) (string, error) {
	if rest, ok := strings.CutPrefix(url, "http://"); !ok || rest == "" {
		return "", c.Errorf(`invalid URL prefix in OCSP responder "%s"`, url).Hint("write http://host[:port][/path]")
	}
	return url, nil
}

// A zone is the name and size in bytes of a cache. The zero zone is none.
type zone struct {
	name string
	size int
}

func parseZone(c *conf.Call, what string) (z zone, err error) {
	const bytesPerSession, builtinSessions = 256, 20480
	for _, arg := range c.Args {
		kind, rest, _ := strings.Cut(arg, ":")
		name, sizeText, _ := strings.Cut(rest, ":")
		size, hasSize := conf.ParseSize(sizeText)
		count, hasCount := conf.ParseNumber(rest)
		switch {
		case arg == "off" || arg == "none":
		case arg == "builtin":
			count = builtinSessions
			fallthrough
		case kind == "builtin" && hasCount:
			if z.name == "" {
				z = zone{"builtin", count * bytesPerSession}
			}
		case kind != "shared" || name == "" || !hasSize:
			return z, c.Errorf(`invalid %s "%s"`, what, arg)
		case size < 32<<10:
			return z, c.Errorf(`%s "%s" is too small`, what, arg).Hint("give it at least 32k")
		default:
			z = zone{"shared " + name, int(size)}
		}
	}
	return z, nil
}
