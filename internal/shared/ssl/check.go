package ssl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// The reasons why [Servers.Check] refuses a session, in nginx's words.
var (
	ErrPlain          = errors.New("client sent plain HTTP request to HTTPS port")
	ErrOtherName      = errors.New("client attempted to request the server name different from the one that was negotiated")
	ErrNoCertificate  = errors.New("client sent no required SSL certificate")
	ErrBadCertificate = errors.New("client SSL certificate verify error")
)

// Secured tells whether any address of a server has TLS, so that its sessions need [Servers.Check].
func (ss *Servers) Secured(server *block.Server) bool { return ss.secured[server] != nil }

// Check decides whether a connection may have a session with a server, which need
// not be that of its handshake. host is the name that the session asks for, or "".
// It comes before anything else is done for the session, and may park its task.
func (ss *Servers) Check(s *session.Session, address *block.Address, server *block.Server, host string) error {
	c := clientOf(s.Client)
	switch {
	case c == nil && address.Has("ssl"):
		return ErrPlain
	case c == nil || !secures(address): // the stream block may have shaken hands, and passed the connection on
		return nil
	case c.verdict != nil && c.verdict.isOlderThan(s):
		ss.listeners[address].judgeAgain(s, c)
	}
	p := ss.secured[server].clients
	switch {
	case p == nil:
		return nil
	case c.named && host != "" && !strings.EqualFold(host, c.serverName):
		return ErrOtherName
	case c.verdict == nil && p.demand == demandRequired:
		return ErrNoCertificate
	case c.verdict == nil:
		return nil
	}
	if earlier := c.verdict; earlier.rules != p.rules {
		// The handshake was with another server. The certificate must satisfy both.
		v := p.judge(s.Task, s.Client, c.State().PeerCertificates)
		if v.fault == nil || v.fault.LacksAuthority() {
			v.fault = cmp.Or(c.verdict.fault, v.fault)
		}
		c.verdict = v
	}
	if fault := c.verdict.fault; fault != nil && (p.demand != demandAnyAuthority || !fault.LacksAuthority()) {
		return fmt.Errorf("%w: (%v)", ErrBadCertificate, fault)
	}
	return nil
}

// judgeAgain follows a reload, since when a certificate may have been revoked or have expired.
func (ln *listener) judgeAgain(s *session.Session, c *client) {
	p := ln.findHost(c, s.FindFirst).clients
	if p == nil {
		c.verdict = nil
		return
	}
	c.verdict = p.judge(s.Task, s.Client, c.State().PeerCertificates)
}
