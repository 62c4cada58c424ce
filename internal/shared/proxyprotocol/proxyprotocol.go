// Package proxyprotocol is "listen ... proxy_protocol" and its variables.
package proxyprotocol

import (
	"io"
	"net/netip"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/wire/proxyproto"
)

const flag = "proxy_protocol"

// Declare adds the module to a block. It goes before ssl, as the header comes before the handshake.
func Declare(b *block.Builder) {
	b.ListenFlag(flag)
	b.Prepare(func() error {
		for _, a := range b.Addresses() {
			if a.Has(flag) {
				a.AddGreeter(block.Greeter{Step: block.ProxyHeader, Greet: readHeader})
			}
		}
		return nil
	})
	for name, end := range map[string]func(*proxyproto.Header) netip.AddrPort{
		"proxy_protocol_":        func(h *proxyproto.Header) netip.AddrPort { return h.Source },
		"proxy_protocol_server_": func(h *proxyproto.Header) netip.AddrPort { return h.Destination },
	} {
		b.Variable(name+"addr", ofHeader(func(s *session.Session, h *proxyproto.Header) (string, bool) {
			return s.HostText(netaddr.Addr{IP: end(h)}), true
		}))
		b.Variable(name+"port", ofHeader(func(s *session.Session, h *proxyproto.Header) (string, bool) {
			return s.PortText(netaddr.Addr{IP: end(h)}), true
		}))
	}
	b.VariablePrefix("proxy_protocol_tlv_", tlvGetter)
}

// readHeader takes exactly the header from the socket, and leaves the rest to TLS or HTTP.
func readHeader(g *block.Greeting) bool {
	const doing = "while reading PROXY protocol"
	t, c := g.Task, g.Client
	for {
		var scratch loop.Buffer
		data := scratch.Room(t.Loop, proxyproto.MaxSize)
		n, err := c.Peek(data)
		if err == nil {
			err = takeHeader(c, data[:n])
		}
		if err == proxyproto.ErrBroken || err == proxyproto.ErrTooLarge {
			c.Logf(logging.Error, "%v: %.64q %s", err, data[:n], doing)
		}
		scratch.Release(t.Loop)
		switch {
		case err == nil:
			return true
		case err == io.EOF, err == proxyproto.ErrIncomplete && c.HungUp():
			c.Logf(logging.Info, "client closed connection %s", doing)
			return false
		case err != loop.ErrAgain && err != proxyproto.ErrIncomplete:
			return false
		case !t.Park(g.Deadline):
			c.Logf(logging.Info, "client timed out (%s) %s", conf.Cause(loop.ErrTimeout), doing)
			return false
		}
	}
}

func takeHeader(c *engine.Client, data []byte) error {
	header, size, err := proxyproto.Parse(data)
	if err != nil {
		return err
	}
	if header.Source.IsValid() {
		c.Proxied = &header
	}
	_, err = c.ReadSocket(data[:size])
	return err
}

func ofHeader(get func(*session.Session, *proxyproto.Header) (string, bool)) session.Getter {
	return func(s *session.Session) (string, bool) {
		if s.Client.Proxied == nil {
			return "", false
		}
		return get(s, s.Client.Proxied)
	}
}

var (
	outerTypes = map[string]byte{"alpn": 0x01, "authority": 0x02, "unique_id": 0x05, "ssl": 0x20, "netns": 0x30}
	sslTypes   = map[string]byte{"version": 0x21, "cn": 0x22, "cipher": 0x23, "sig_alg": 0x24, "key_alg": 0x25}
)

// tlvGetter returns nil for a name that means nothing, which makes it an unknown variable.
func tlvGetter(name string) session.Getter {
	if name == "ssl_verify" {
		return ofHeader(func(s *session.Session, h *proxyproto.Header) (string, bool) {
			if verify, _, found := h.TLVs.SSL(); found {
				return s.Arena.Int(int64(verify)), true
			}
			return "", false
		})
	}
	name, nested := strings.CutPrefix(name, "ssl_")
	kind, known := outerTypes[name]
	if nested {
		kind, known = sslTypes[name]
	}
	if digits, numeric := strings.CutPrefix(name, "0x"); numeric {
		number, err := strconv.ParseUint(digits, 16, 8)
		kind = byte(number)
		known = err == nil
	}
	if !known {
		return nil
	}
	return ofHeader(func(_ *session.Session, h *proxyproto.Header) (string, bool) {
		tlvs := h.TLVs
		if nested {
			_, tlvs, _ = tlvs.SSL()
		}
		return tlvs.Find(kind)
	})
}
