// Package size answers what "keepalive N" an upstream block needs.
//
// Requests, from a log or drawn at random, are replayed through nginx's pool:
// one list of idle connections for each worker and block, newest taken first
// and oldest closed first. One pass gives the reuse at every size. The same
// requests go through [pool.Demand], for "keepalive auto".
package size

import "time"

// An idleList is one worker's pool for one block, without a limit on its size.
//
// Under "keepalive N" a connection is closed as soon as N newer ones are idle.
// So the most that were ever idle above it tells which sizes would have kept it.
type idleList struct {
	conns []idleConn // oldest first
	count []int32    // by server
	// turn is the worker's place in the round robin, where the log names no servers.
	turn int32
}

type idleConn struct {
	since  time.Duration
	server int32
	served int32
	// buried is the most newer connections that were idle at once. It is
	// brought up to date, from the newer neighbour's, only when one is taken.
	buried int32
}

func (l *idleList) put(now time.Duration, server, served int32) {
	for int(server) >= len(l.count) {
		l.count = append(l.count, 0)
	}
	l.count[server]++
	l.conns = append(l.conns, idleConn{since: now, server: server, served: served})
}

// take returns the newest connection to a server. need is the smallest size that would have kept it, or 0 if there is none.
func (l *idleList) take(server int32) (served int32, need int) {
	if int(server) >= len(l.count) || l.count[server] == 0 {
		return 0, 0
	}
	l.count[server]--
	for i := len(l.conns) - 1; ; i-- {
		c := l.conns[i]
		if i > 0 {
			l.conns[i-1].buried = max(l.conns[i-1].buried, c.buried+1)
		}
		if c.server == server {
			l.conns = append(l.conns[:i], l.conns[i+1:]...)
			return c.served, int(c.buried) + 1
		}
	}
}

// expire closes the connections that have been idle since before a time.
func (l *idleList) expire(before time.Duration, closed func(server int32)) {
	for len(l.conns) > 0 && l.conns[0].since < before {
		l.count[l.conns[0].server]--
		closed(l.conns[0].server)
		l.conns = l.conns[1:]
	}
}
