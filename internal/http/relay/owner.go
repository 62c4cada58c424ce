package relay

import (
	"slices"

	"warmline/internal/engine"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// NTLM and Negotiate authenticate a connection, not a request. A backend
// connection that has carried them belongs to that client, and they end together.

// AuthenticatesConnection tells an Authorization value of that kind.
func AuthenticatesConnection(credentials string) bool {
	return header.HasPrefixFold(credentials, "NTLM") || header.HasPrefixFold(credentials, "Negotiate")
}

// owners has, for each loop, the backend connections that clients own.
type owners struct {
	loops []map[*engine.Client][]ownedConn
}

type ownedConn struct {
	peer *balance.Peer
	key  pool.Key
}

func newOwners(loops int) *owners {
	o := &owners{}
	for range loops {
		o.loops = append(o.loops, map[*engine.Client][]ownedConn{})
	}
	return o
}

func (*owners) Close() {}

func (x *Exchange) ownedConns() []ownedConn {
	if !x.R.Client.HasOnClose() { // as each owner has; this is quicker than the table
		return nil
	}
	return x.Relay.hub.owners.loops[x.R.Loop.ID][x.R.Client]
}

// returnToOwnServer applies the ntlm directive.
func (x *Exchange) returnToOwnServer() {
	for _, p := range x.ownedConns() {
		if x.to.Block.NTLM && p.peer.Dest.Pool == x.to.Group.State.Pool {
			x.attempts.Prefer(p.peer)
		}
	}
}

// ownerAt returns the client's ID if it owns a connection to the address, or else 0.
func (x *Exchange) ownerAt(dest *pool.Dest) uint64 {
	for _, p := range x.ownedConns() {
		if p.peer.Dest == dest {
			return x.R.Client.ID
		}
	}
	return 0
}

// claimForClient makes the connection the client's, and tells whether it can be kept.
func (x *Exchange) claimForClient() bool {
	client, l := x.R.Client, x.R.Loop
	if client.Closed() {
		x.Response.CloseAfter(pool.ClosedRetired)
		return false
	}
	x.conn.Own(client.ID)
	x.conn.OnLost = client.CloseIfIdle
	owned, mine := x.Relay.hub.owners.loops[l.ID], ownedConn{x.attempts.Server().Peer, x.conn.Key()}
	if owned[client] == nil {
		client.OnClose(func() {
			for _, p := range owned[client] {
				p.peer.Dest.Disown(l, p.key)
			}
			delete(owned, client)
		})
	}
	if !slices.Contains(owned[client], mine) {
		owned[client] = append(owned[client], mine)
	}
	return true
}
