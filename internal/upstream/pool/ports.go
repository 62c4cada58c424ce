package pool

import (
	"fmt"
	"os"
	"time"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// timeWait is how long Linux holds the port of a connection that we closed.
const timeWait = time.Minute

// portRules are the kernel's settings for outgoing connections.
type portRules struct {
	// ports is the size of net.ipv4.ip_local_port_range.
	ports int
	// reuse is net.ipv4.tcp_tw_reuse.
	reuse int
}

// readPortRules takes Linux's defaults for what it cannot read.
func readPortRules() *portRules {
	low, high, reuse := 32768, 60999, 2
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &low, &high)
	}
	if text, err := os.ReadFile("/proc/sys/net/ipv4/tcp_tw_reuse"); err == nil {
		_, _ = fmt.Sscan(string(text), &reuse)
	}
	return &portRules{ports: high - low + 1, reuse: reuse}
}

// held returns how long a port to the address stays in use after its connection is closed.
func (r *portRules) held(to netaddr.Addr) time.Duration {
	const always, onLoopback = 1, 2
	if r.reuse == always || r.reuse == onLoopback && to.IP.Addr().IsLoopback() {
		return time.Second
	}
	return timeWait
}

// portUse estimates how many ports are held by connections that served one request each.
type portUse struct {
	start             loop.Instant
	current, previous int
}

// add counts a connection, and returns how many there were in the last span of time.
func (u *portUse) add(now loop.Instant, span time.Duration) int {
	switch elapsed := now - u.start; {
	case elapsed >= 2*span:
		*u = portUse{start: now}
	case elapsed >= span:
		*u = portUse{start: u.start + span, previous: u.current}
	}
	u.current++
	overlap := 1 - float64(now-u.start)/float64(span)
	return u.current + int(float64(u.previous)*overlap)
}

func (s *server) portsShort(now loop.Instant) bool { return int64(now) < s.portsShortUntil.Load() }

// spendPort counts a dial that reuse could have saved. Waiting for the kernel to
// refuse one would be too late: no port would come free for a minute. s.mu is held.
func (s *server) spendPort(now loop.Instant) {
	rules := s.manager.portRules.Load()
	if !s.addr.IsUnix() && s.portUse.add(now, rules.held(s.addr)) > rules.ports*3/4 {
		s.notePortsShort(now)
	}
}

func (s *server) notePortsShort(now loop.Instant) {
	earlier := loop.Instant(s.portsShortUntil.Swap(int64(now + timeWait)))
	if earlier == 0 || now-earlier > quirkMemory {
		s.manager.log().Printf(logging.Warn, "local ports for %s are running short, so requests of every method "+
			"reuse connections for a while; write an upstream block for it to make that the rule", s.addr)
	}
}
