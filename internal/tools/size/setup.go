package size

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/accesslog"
)

// A Setup is what is known of the proxy, from flags and its configuration.
type Setup struct {
	// Workers and Servers apply where a log does not name them.
	Workers, Servers int
	Limits
	// Ports is the size of the range of local ports.
	Ports int
	// BackendWorkers is how many connections a server can serve at once, or 0 if that is no concern.
	BackendWorkers int
	// Sizes are shown in the table, beside those chosen for it.
	Sizes []int

	upstreams map[string]upstream
	// byAddress gives the block that a server stands in first.
	byAddress map[string]string
	formats   accesslog.Formats
}

type upstream struct {
	Limits
	size int
}

// DefaultPorts is Linux's default net.ipv4.ip_local_port_range.
const DefaultPorts = 60999 - 32768 + 1

func (s Setup) check() error {
	switch {
	case s.Workers < 1 || s.Workers > MaxWorkers:
		return fmt.Errorf("--workers must be from 1 to %d", MaxWorkers)
	case s.Servers < 1 || s.Servers > MaxServers:
		return fmt.Errorf("--servers must be from 1 to %d", MaxServers)
	case s.Requests < 1 || s.IdleTimeout <= 0 || s.Ports < 1 || s.BackendWorkers < 0:
		return errors.New("--keepalive-requests, --keepalive-timeout, --ports and --backend-workers must be above zero")
	}
	return nil
}

func (s Setup) newBlock(name string) *block {
	written, known := s.upstreams[name]
	if !known {
		return newBlock(name, s.Limits)
	}
	b := newBlock(name, Limits{cmp.Or(written.IdleTimeout, s.IdleTimeout), cmp.Or(written.Requests, s.Requests)})
	b.written = written.size
	return b
}

// anonymousBlock has Servers servers without names.
func (s Setup) anonymousBlock(name string) *block {
	b := s.newBlock(name)
	for range s.Servers {
		b.addServer("")
	}
	return b
}

// ReadConfig takes the workers, upstream blocks and log formats from a configuration.
// It looks at nothing else, so the file need not be one that warmline can run.
func (s *Setup) ReadConfig(source conf.Source, path string) error {
	tree, errs := conf.Parse(source, path, "")
	if len(errs) > 0 {
		return errs[0]
	}
	s.upstreams = map[string]upstream{}
	s.byAddress = map[string]string{}
	s.formats = accesslog.FormatsOf(tree.Nodes)
	s.walk(tree.Nodes)
	return nil
}

func (s *Setup) walk(nodes []*conf.Node) {
	for _, n := range nodes {
		switch {
		case n.Name == "stream" || n.Name == "map":
		case n.Name == "upstream" && len(n.Args) == 1:
			s.readUpstream(n.Args[0], n.Block)
		case n.IsBlock:
			s.walk(n.Block)
		case n.Name == "worker_processes" && len(n.Args) == 1:
			count, _ := conf.ParseNumber(n.Args[0])
			s.Workers = cmp.Or(count, runtime.NumCPU())
		}
	}
}

func (s *Setup) readUpstream(name string, nodes []*conf.Node) {
	var u upstream
	for _, n := range nodes {
		if len(n.Args) == 0 {
			continue
		}
		switch arg := n.Args[0]; n.Name {
		case "keepalive":
			u.size, _ = conf.ParseNumber(arg)
		case "keepalive_requests":
			u.Requests, _ = conf.ParseNumber(arg)
		case "keepalive_timeout":
			u.IdleTimeout, _ = conf.ParseDuration(arg)
		case "server":
			if strings.LastIndexByte(arg, ':') <= strings.LastIndexByte(arg, ']') {
				arg += ":80"
			}
			s.byAddress[arg] = cmp.Or(s.byAddress[arg], name)
		}
	}
	s.upstreams[name] = u
}
