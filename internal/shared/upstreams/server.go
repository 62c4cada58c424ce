package upstreams

import (
	"cmp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/balance"
)

const (
	// maxWeight keeps a consistent hash's ring, and sums of weights, small.
	maxWeight = 1 << 20
	maxRoute  = 32
)

func isParameter(arg string) bool { return strings.Contains(arg, "=") }

func (s *Set) addServer(block *Block, c *conf.Call) error {
	block.serverLine++
	f := &followed{template: balance.DefaultServer(c.Args[0], netaddr.Addr{}), at: c.Pos}
	server := &f.template
	var follows bool
	var service string
	err := c.Params(c.Args[1:], conf.Params{
		"weight=": func(value string) (ok bool) {
			server.Weight, ok = conf.ParseNumber(value)
			f.weighted = server.Weight != 1
			return ok && server.Weight > 0 && server.Weight <= maxWeight
		},
		"max_fails=":    conf.Into(&server.MaxFails, conf.ParseNumber),
		"max_conns=":    conf.Into(&server.MaxConns, conf.ParseNumber),
		"fail_timeout=": conf.Into(&server.FailTimeout, conf.ParseDuration),
		"slow_start=":   conf.Into(&server.SlowStart, conf.ParseDuration),
		"backup":        conf.Present(&server.Backup),
		"down":          conf.Present(&server.Down),
		"drain":         conf.Present(&server.Draining),
		"route=":        conf.Into(&server.Route, conf.ParseText),
		"resolve":       conf.Present(&follows),
		"service=":      conf.Into(&service, conf.ParseText),
	})
	if err != nil {
		return err
	}
	if s.forStream() && server.Route != "" {
		return c.InvalidParameter("route=" + server.Route).Hint("only HTTP has sticky routes")
	}
	if len(server.Route) > maxRoute {
		return c.Errorf("route is longer than %d", maxRoute)
	}
	if (server.Backup || server.SlowStart > 0) && slices.Contains([]string{"hash", "ip_hash", "random"}, block.methodName) {
		return c.Errorf(`balancing method does not support parameter "backup" or "slow_start"`).
			Hint("remove the parameter, or the %s directive", block.methodName)
	}
	e, err := netaddr.ParseEndpoint(server.Name)
	if err != nil {
		return c.Errorf(`%v in upstream "%s"`, err, server.Name).Hint("write host:port or unix:path, without a scheme or URI")
	}
	switch _, literal := e.Literal(); {
	case service == "":
	case !follows:
		return c.Errorf(`service upstream "%s" requires "resolve" parameter`, server.Name)
	case e.Port != 0:
		return c.Errorf(`service upstream "%s" may not have port`, server.Name).Hint("the SRV records name the ports")
	case literal:
		return c.Errorf(`service upstream "%s" requires domain name`, server.Name)
	}
	if s.forStream() && e.Port == 0 && e.Path == "" && service == "" {
		return c.Errorf(`no port in upstream "%s"`, server.Name).Hint("write %s:PORT", server.Name)
	}
	e.Port = cmp.Or(e.Port, 80)
	if _, literal := e.Literal(); follows && !literal {
		s.follow(block, f, e, service)
		return nil
	}
	addrs, ok := s.b.Resolve(e)
	if !ok {
		return hostNotFound(c.Pos, server.Name)
	}
	for _, server.Addr = range addrs {
		block.Servers = append(block.Servers, *server)
	}
	return nil
}
