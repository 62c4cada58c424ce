package tls_test

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

func resuming(name string, version uint16) hello {
	return hello{name: name, version: version, sessions: &anySession{}}
}

// anySession offers its last session to every server.
type anySession struct{ last *tls.ClientSessionState }

func (s *anySession) Get(string) (*tls.ClientSessionState, bool) { return s.last, s.last != nil }
func (s *anySession) Put(_ string, last *tls.ClientSessionState) { s.last = last }

func TestSessionsSurviveAReload(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx makes new ticket keys on a reload, and Go's client has no session IDs")
	http := own + `
		server { listen {{listen "tickets"}} ssl; return 200 $ssl_session_reused; }
		server { listen {{listen "cache"}} ssl; ssl_session_tickets off; ssl_session_cache shared:s:1m; return 200 $ssl_session_reused; }
		server { listen {{listen "none"}} ssl; ssl_session_tickets off; return 200 $ssl_session_reused; }`
	p := start(t, http, nil)
	for _, version := range bothVersions {
		clients := map[string]hello{"tickets": resuming("a", version), "cache": resuming("a", version), "none": resuming("a", version)}
		for server, client := range clients {
			client.dial(t, p.AddrOf(server)).Get("/").Want(200, ".")
		}
		p.Reload(http)
		for server, want := range map[string]string{"tickets": "r", "cache": "r", "none": "."} {
			clients[server].dial(t, p.AddrOf(server)).Get("/").Want(200, want)
		}
		elsewhere := clients["tickets"]
		elsewhere.name = "b"
		elsewhere.dial(t, p.AddrOf("tickets")).Get("/").Want(200, ".")
	}
}

func TestSessionEndsHoweverOftenItIsResumed(t *testing.T) {
	t.Parallel()
	p := start(t, own+`server { listen {{listen}} ssl; ssl_session_timeout 1s; return 200 $ssl_session_reused; }`, nil)
	client := resuming("a", tls.VersionTLS13)
	client.dial(t, p.Addr()).Get("/").Want(200, ".")
	scenario.Eventually(t, "a full handshake", func() bool {
		c := client.dial(t, p.Addr())
		defer c.Close()
		return c.Get("/").Body == "."
	})
}

func TestTicketKeysAreSharedAndRotated(t *testing.T) {
	t.Parallel()
	keys := files{"old": strings.Repeat("o", 80), "new": strings.Repeat("n", 48)}
	server := func(keys string) string {
		return own + keys + `server { listen {{listen}} ssl; return 200 $ssl_session_reused; }`
	}
	first := start(t, server("ssl_session_ticket_key old;"), keys)
	rotated := start(t, server("ssl_session_ticket_key new; ssl_session_ticket_key old;"), keys)
	client := resuming("a", tls.VersionTLS13)
	client.dial(t, first.Addr()).Get("/").Want(200, ".")
	client.dial(t, rotated.Addr()).Get("/").Want(200, "r")
	client.dial(t, first.Addr()).Get("/").Want(200, ".")
}

func TestReloadPicksUpARenewedCertificate(t *testing.T) {
	t.Parallel()
	http := own + `server { listen {{listen}} ssl; }`
	p := start(t, http, nil)
	established := hello{}.dial(t, p.Addr())
	renewed := root.Issue("localhost")
	p.WriteFile("site.pem", renewed.Bundle())
	scenario.Must(t, os.Chtimes(p.Path("site.pem"), time.Time{}, time.Now().Add(time.Hour))) // nginx goes by whole seconds
	p.Reload(http)
	scenario.Eventually(t, "the new certificate", func() bool {
		return hello{}.state(t, p.Addr()).PeerCertificates[0].Equal(renewed.Certificate)
	})
	scenario.Differs(t, "client connections survive a reload")
	established.Get("/ok").Want(200, "ok")
}
