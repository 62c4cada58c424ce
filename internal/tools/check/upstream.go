package check

import (
	"fmt"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// defaultPoolSize is what nginx keeps, from 1.29.7, where no keepalive is written.
const defaultPoolSize = 32

// An upstream is an upstream block, as the target runs it.
type upstream struct {
	*scope
	name      string
	keepalive *conf.Node
	// size is the most idle connections in one of nginx's workers.
	size int
	// local tells that locations do not share connections.
	local bool
	// causes keep it from pooling at all.
	causes []Finding
	uses   []use
	isUsed map[use]bool
}

var balancingMethods = []string{"least_conn", "ip_hash", "hash", "random", "least_time", "fair"}

func (c *checker) addUpstream(n *conf.Node) {
	u := &upstream{scope: newScope(nil, n, n.Block), name: n.Args[0], size: defaultPoolSize, local: true, isUsed: map[use]bool{}}
	c.upstreams[strings.ToLower(u.name)], c.inOrder = u, append(c.inOrder, u)
	u.keepalive = u.first("keepalive")
	if u.keepalive != nil && len(u.keepalive.Args) == 0 {
		u.keepalive = nil
	}
	if u.keepalive != nil {
		u.size, _ = conf.ParseNumber(u.keepalive.Args[0])
		u.local = slices.Contains(u.keepalive.Args, "local")
	}
	u.causes = append(c.sizeCauses(u), c.limitCauses(u)...)
	if !u.asksForPool() {
		return
	}
	for _, server := range u.all("server") {
		if len(server.Args) > 0 {
			c.byServer[server.Args[0]] = u
		}
	}
}

func (u *upstream) asksForPool() bool { return u.keepalive != nil && u.keepalive.Args[0] != "0" }

func (c *checker) sizeCauses(u *upstream) []Finding {
	fix := "Write `keepalive 32;`; `warmline size` finds the right number."
	if c.Target == Warmline {
		fix = "Write `keepalive auto;`."
	}
	one := func(kind Kind, at *conf.Node, summary, fix string) []Finding {
		return []Finding{c.finding(kind, at.Pos, summary, fix)}
	}
	switch n := u.keepalive; {
	case n == nil && c.Target == OldNginx:
		return one(NoKeepalive, u.node, "The upstream has no `keepalive`, so nothing is kept.",
			"Write `keepalive 32;` at the end of the block; `warmline size` finds the right number.")
	case n == nil:
		return nil
	case c.Target != Warmline && n.Args[0] == "auto", c.Target == OldNginx && (len(n.Args) > 1 || u.size == 0):
		return one(Rejected, n, fmt.Sprintf("%s does not know `keepalive %s`, and will not start.", c.Target, strings.Join(n.Args, " ")), fix)
	case !u.asksForPool():
		return one(KeepaliveOff, n, "`keepalive 0` turns the pool off.", fix)
	}
	for _, later := range u.nodes[slices.Index(u.nodes, u.keepalive):] {
		if c.Target == OldNginx && slices.Contains(balancingMethods, later.Name) {
			return one(KeepaliveTooEarly, u.keepalive, fmt.Sprintf("`keepalive` stands before `%s`, which replaces it.", later.Name),
				fmt.Sprintf("Move it below line %d.", later.Line))
		}
	}
	return nil
}

func (c *checker) limitCauses(u *upstream) (causes []Finding) {
	off := func(n *conf.Node, usual string) {
		causes = append(causes, c.finding(KeepaliveOff, n.Pos, fmt.Sprintf("`%s %s` ends each connection after one request.", n.Name, n.Args[0]),
			fmt.Sprintf("Write `%s %s;`.", n.Name, usual)))
	}
	if text, n := u.setting("keepalive_requests", ""); n != nil {
		if requests, ok := conf.ParseNumber(text); ok && requests <= 1 {
			off(n, "1000")
		}
	}
	for _, limit := range [][2]string{{"keepalive_timeout", "60s"}, {"keepalive_time", "1h"}} {
		if text, n := u.setting(limit[0], ""); n != nil {
			if d, ok := conf.ParseDuration(text); ok && d == 0 {
				off(n, limit[1])
			}
		}
	}
	return causes
}

// checkIdleTotal looks for pools that can crowd clients out. warmline's idle connections give way.
func (c *checker) checkIdleTotal(main *scope) {
	const defaultLimit = 512
	limit, total := defaultLimit, 0
	if events := main.enter(main.first("events")); events != nil {
		text, _ := events.setting("worker_connections", "")
		if n, ok := conf.ParseNumber(text); ok {
			limit = n
		}
	}
	var largest *upstream
	for _, u := range c.inOrder {
		if len(u.uses) > 0 {
			total += u.size
			if largest == nil || u.size > largest.size {
				largest = u
			}
		}
	}
	if c.Target == Warmline || largest == nil || total < limit {
		return
	}
	at := largest.node.Pos
	if largest.keepalive != nil {
		at = largest.keepalive.Pos
	}
	c.warn(c.finding(TooManyIdle, at,
		fmt.Sprintf("A worker may keep %d idle connections, but `worker_connections` is %d for those and clients together.", total, limit),
		fmt.Sprintf("Write `worker_connections %d;` or more, or lower `keepalive`.", total+limit)))
}
