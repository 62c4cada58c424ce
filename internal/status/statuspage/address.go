package statuspage

import (
	"fmt"
	"slices"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/shared/block"
)

// AddressVariable is the variable of the environment that gives the status an address of its own.
const AddressVariable = "WARMLINE_STATUS"

const (
	ownName   = "(status)"
	ownServer = "server { listen %s; server_name " + ownName + "; access_log off; location / { warmline_status; } }"
)

// serveAtOwnAddress adds a server that stands outside the http block, so that the sites' logins, limits and logs do not apply.
func serveAtOwnAddress(b *httpd.Builder) {
	if b.StatusAddress == "" {
		return
	}
	file := &conf.File{Path: AddressVariable, Text: fmt.Appendf(nil, ownServer, b.StatusAddress)}
	b.During(engine.Adding, func() error {
		b.Schema.ApplyApart(conf.HTTP, file)
		return checkApart(b.Addresses(), func(s *block.Server) bool { return s.Scope.Pos().File == file })
	})
}

// checkApart refuses an address at which the status would take a site's requests, or a site the status's.
func checkApart(addresses []*block.Address, isOwn func(*block.Server) bool) error {
	for _, own := range addresses {
		if !slices.ContainsFunc(own.Servers, isOwn) {
			continue
		}
		for _, other := range addresses {
			overlaps := !own.Addr.IsUnix() && (other.SocketID == own.Wildcard() || own.SocketID == other.Wildcard())
			if (other == own || overlaps) && !isOwn(other.Servers[0]) {
				return other.Pos().Errorf("%s names %s, where this server listens too", AddressVariable, own.Addr).
					Hint("give the status a port of its own")
			}
		}
	}
	return nil
}
