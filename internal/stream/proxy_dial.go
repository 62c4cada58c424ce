package stream

import (
	"strings"

	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/ssl"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/proxyproto"
)

// prepare describes the connection that a session or a health check needs. host is the default
// for proxy_ssl_name. header is the PROXY header, if that is left to go with the first bytes.
func (p *proxy) prepare(s *session.Session, host string, network engine.Network, cancel loop.Canceller) (want *pool.Want, header []byte, ok bool) {
	want = &pool.Want{Key: pool.Key{Dial: p.options}, Reuse: pool.ReuseNever, Cancel: cancel}
	want.Key.Dial.Datagram = network == engine.UDP
	p.bind.Complete(s, &want.Key.Dial)
	header = p.proxyHeader(s, network)
	if p.connector == nil || network == engine.UDP {
		return want, header, true
	}
	if !p.connector.Offering(p.offeredProtocols(s)).Secure(s, want, host) {
		return nil, nil, false
	}
	if header != nil {
		want.Handshake = headerFirst{header, want.Handshake}
	}
	return want, nil, true
}

func (p *proxy) offeredProtocols(s *session.Session) (names []string) {
	for _, template := range p.protocols {
		if name := s.Expand(template); name != "" && len(name) <= longestProtocol {
			names = append(names, strings.Clone(name))
		}
	}
	return names
}

func (p *proxy) proxyHeader(s *session.Session, network engine.Network) []byte {
	if p.header == noHeader {
		return nil
	}
	const usualSize = 112
	header := proxyproto.Header{Source: s.Remote.IP, Destination: s.Client.Local().IP}
	room := make([]byte, 0, usualSize)
	switch {
	case p.header == textHeader:
		return header.AppendText(room)
	case network == engine.UDP:
		return header.AppendBinary(room, proxyproto.Datagram, nil)
	}
	return header.AppendBinary(room, proxyproto.Stream, ssl.Describe(s.Client))
}

// headerFirst sends the PROXY header in the clear, before a TLS handshake.
type headerFirst struct {
	header []byte
	then   pool.Handshaker
}

// Handshake implements [pool.Handshaker].
func (h headerFirst) Handshake(t *loop.Task, c *pool.Conn, deadline loop.Instant) error {
	if err := c.Write(t, h.header, deadline); err != nil {
		return err
	}
	return h.then.Handshake(t, c, deadline)
}
