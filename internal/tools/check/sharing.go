package check

import (
	"fmt"
	"strings"

	"warmline/internal/conf"
)

// A use is one way in which a location fills an upstream's pool. nginx tells
// its connections apart by address alone, and so mixes uses that differ.
type use struct {
	pass *conf.Node
	// speaks is the protocol, with its version.
	speaks string
	// tlsName is "" unless it is sent or verified. credentials are the certificate and the verification.
	tlsName, credentials string
	nameAt               conf.Pos
}

func (u *upstream) use(r *request, to destination) {
	next := use{pass: r.pass, speaks: string(r.protocol), nameAt: r.pass.Pos}
	if version, _ := r.scope.setting("proxy_http_version", ""); r.protocol == grpc || r.protocol == proxy && version == "2" {
		next.speaks = "HTTP/2"
	} else if r.protocol == proxy {
		next.speaks = "HTTP/1"
	}
	if prefix := string(r.protocol) + "_ssl_"; to.secure {
		next.speaks += " over TLS"
		if name, _ := r.scope.setting(prefix+"name", "$proxy_host"); r.scope.isOn(prefix+"server_name") || r.scope.isOn(prefix+"verify") {
			name = strings.ReplaceAll(name, "$proxy_host", u.name)
			next.tlsName = r.expand(name, atPass).written()
			next.nameAt = r.blame(prefix + "name")
		}
		certificate, _ := r.scope.setting(prefix+"certificate", "")
		next.credentials = r.expand(certificate, atPass).written()
		if trusted, _ := r.scope.setting(prefix+"trusted_certificate", ""); r.scope.isOn(prefix + "verify") {
			next.credentials += " verified by " + strings.ReplaceAll(trusted, "$", "")
		}
	}
	if !u.isUsed[next] {
		u.isUsed[next] = true
		u.uses = append(u.uses, next)
	}
}

func (c *checker) checkSharing() {
	if c.Target == Warmline {
		return // all of this is part of its pool's key
	}
	for _, u := range c.inOrder {
		firstAt := map[*conf.Node]use{}
		for _, next := range u.uses {
			if _, seen := firstAt[next.pass]; !seen {
				firstAt[next.pass] = next
			}
			if !c.compareUses(u, firstAt[next.pass], next) && !u.local {
				c.compareUses(u, u.uses[0], next)
			}
		}
	}
}

// compareUses warns if two uses must not share connections, and tells whether it did.
func (c *checker) compareUses(u *upstream, first, next use) bool {
	fix := "Give each an `upstream` block of its own."
	if first.pass != next.pass && c.Target == NewNginx {
		fix = fmt.Sprintf("Write `keepalive %d local;`, or give each an `upstream` block of its own.", u.size)
	}
	pool := fmt.Sprintf("One pool, \"%s\",", u.name)
	switch {
	case first.speaks != next.speaks:
		c.warn(c.finding(MixedProtocols, next.pass.Pos, fmt.Sprintf("%s serves %s here and %s at %s. A request may get a connection of the wrong kind.",
			pool, next.speaks, first.speaks, first.pass.Pos), fix))
	case strings.Contains(next.tlsName, "$"):
		c.warn(c.finding(SharedTLS, next.nameAt, fmt.Sprintf("%s serves every TLS name that `%s` gives. A request may get a connection made for another.",
			pool, next.tlsName), fix))
	case first.tlsName != next.tlsName:
		c.warn(c.finding(SharedTLS, next.nameAt, fmt.Sprintf("%s serves the TLS name %q here and %q at %s. A request may get a connection made for the other.",
			pool, next.tlsName, first.tlsName, first.nameAt), fix))
	case first.credentials != next.credentials || strings.Contains(next.credentials, "$"):
		c.warn(c.finding(SharedTLS, next.pass.Pos, pool+" holds connections with different client certificates or verification. "+
			"A request may get one made for another.", fix))
	default:
		return false
	}
	return true
}
