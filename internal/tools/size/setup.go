package size

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"warmline/internal/conf"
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
	formats   map[string]string
	// logs pairs each access_log's file name with the name of its format.
	logs [][2]string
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
	s.formats = map[string]string{}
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
		case n.Name == "log_format" && len(n.Args) > 1:
			parts := n.Args[1:]
			if strings.HasPrefix(parts[0], "escape=") {
				parts = parts[1:]
			}
			s.formats[n.Args[0]] = strings.Join(parts, "")
		case n.Name == "access_log" && len(n.Args) > 0 && n.Args[0] != "off":
			s.logs = append(s.logs, [2]string{filepath.Base(n.Args[0]), slices.Concat(n.Args, []string{"combined"})[1]})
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

const combined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

// formatFor returns a log's format, or "" if only the log can tell. asked is a format, the name of one, or "".
func (s Setup) formatFor(asked, path string) (string, error) {
	if strings.Contains(asked, "$") {
		return asked, nil
	}
	if asked == "" {
		var own, all []string
		for _, log := range s.logs {
			all = append(all, log[1])
			if strings.HasPrefix(filepath.Base(path), log[0]) { // also access.log.2.gz
				own = append(own, log[1])
			}
		}
		if own == nil {
			own = all
		}
		own = slices.Compact(slices.Sorted(slices.Values(own)))
		switch len(own) {
		case 0:
			return "", nil
		case 1:
			asked = own[0]
		default:
			return "", fmt.Errorf("the configuration logs in several formats (%s); name this log's with --format", strings.Join(own, ", "))
		}
	}
	if format, known := s.formats[asked]; known {
		return format, nil
	} else if asked == "combined" {
		return combined, nil
	}
	return "", fmt.Errorf(`no log_format is named %q; give the configuration with -c, or the format itself in single quotes`, asked)
}
