package site

import (
	"cmp"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/probe"
)

// Needs are what a configuration expects of the machine and the network.
type Needs struct {
	// Prefix is the -p flag.
	Prefix string
	// Endpoints are those of the HTTP servers. Listens has those of the other blocks too.
	Endpoints, Listens []probe.Endpoint
	// OwnAddresses are those that it listens on, or connects from.
	OwnAddresses []netip.Addr
	// Ports, Sockets and Hosts are where backends may be.
	Ports          []uint16
	Sockets, Hosts []string
	Resolvers      []HostPort
	// Authorities are the files that backends' certificates are verified with; CertificateNames, what those may need.
	Authorities, CertificateNames []string
	// Directories are the URLs of ACME's issuers.
	Directories []string
	// Logs are files, Caches folders, and Leftovers what a running server has made: its pid file and its sockets.
	Logs, Caches, Leftovers []string
}

// maxPorts bounds the ports that are guessed from the values of variables.
const maxPorts = 2000

var (
	socketText = regexp.MustCompile(`unix:([^:$]+)`)
	portText   = regexp.MustCompile(`(?:^|:)(\d{2,5})(?:$|[/$?])|:(\d)$`)
	hostText   = regexp.MustCompile(`^(?:\w+://)?(\[[\da-fA-F:.]+\]|[\w.-]+)(?:$|[:/$])`)
)

// Needs returns the configuration's needs.
func (c *Config) Needs() Needs {
	n := Needs{Endpoints: c.Endpoints(), Ports: []uint16{80, 443}, Hosts: []string{"localhost", "127.0.0.1"}}
	n.Listens = slices.Clone(n.Endpoints)
	for _, name := range []string{"access.log", "error.log"} {
		n.Logs = append(n.Logs, filepath.Join(c.paths.LogDir, name))
	}
	n.Leftovers = []string{filepath.Join(c.paths.RunDir, "nginx.pid"), filepath.Join(c.paths.RunDir, "warmline.pid")}
	for node := range Walk(c.Main) {
		c.addNeeds(&n, node)
	}
	for _, e := range n.Listens {
		if e.Socket == "" {
			n.OwnAddresses = append(n.OwnAddresses, e.Addr.Addr())
			continue
		}
		n.Leftovers = append(n.Leftovers, e.Socket)
		n.Sockets = slices.DeleteFunc(n.Sockets, func(socket string) bool { return socket == e.Socket })
	}
	n.Sockets = distinct(n.Sockets)
	n.Hosts = distinct(n.Hosts)
	n.Caches = distinct(n.Caches)
	n.Authorities = distinct(n.Authorities)
	n.CertificateNames = distinct(slices.Concat(n.CertificateNames, n.Hosts, slices.Collect(maps.Keys(c.Upstreams))))
	return n
}

func distinct[T cmp.Ordered](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}

func (c *Config) addNeeds(n *Needs, node *conf.Node) {
	ends := func(suffix string) bool { return strings.HasSuffix(node.Name, suffix) }
	if node.Name == "server" && node.IsBlock && !slices.Contains(c.HTTP.Block, node) {
		for _, l := range listensOf(node) {
			n.Listens = append(n.Listens, l.Endpoint)
		}
	}
	if len(node.Args) == 0 {
		return
	}
	switch first := node.Args[0]; {
	case ends("_pass") || node.Name == "server":
		n.addBackend(first)
		if host := hostText.FindStringSubmatch(first); host != nil && host[1] != "unix" && c.Upstreams[host[1]] == nil {
			n.Hosts = append(n.Hosts, strings.Trim(host[1], "[]"))
		}
	case node.Name == "set":
		n.guessBackend(node.Args[len(node.Args)-1])
	case node.IsBlock && !HasDirectives(node):
		for entry := range node.Entries() {
			n.guessBackend(strings.Join(entry.Args, ""))
		}
	case node.Name == "resolver":
		for _, arg := range node.Args {
			if resolver := SplitAddress(arg, 53); !strings.Contains(arg, "=") {
				n.Resolvers = append(n.Resolvers, resolver)
				n.Hosts = append(n.Hosts, resolver.Host)
			}
		}
	case node.Name == "uri":
		n.Directories = append(n.Directories, first)
	case ends("_bind"):
		if addr, err := netip.ParseAddr(SplitAddress(first, 0).Host); err == nil {
			n.OwnAddresses = append(n.OwnAddresses, addr)
		}
	case ends("_ssl_trusted_certificate"):
		n.Authorities = append(n.Authorities, under(filepath.Dir(c.paths.ConfFile), first))
	case ends("_ssl_name") && hostText.MatchString(first):
		n.CertificateNames = append(n.CertificateNames, hostText.FindStringSubmatch(first)[1])
	case node.Name == "access_log" || node.Name == "error_log":
		n.Logs = append(n.Logs, under(c.paths.Prefix, first))
	case ends("_cache_path"):
		n.Caches = append(n.Caches, under(c.paths.Prefix, first))
	case node.Name == "pid":
		n.Leftovers = append(n.Leftovers, under(c.paths.Prefix, first))
	}
}

// guessBackend takes a variable's value for an address, or a part of one.
func (n *Needs) guessBackend(value string) {
	if len(n.Ports) < maxPorts {
		n.addBackend(value)
	}
}

func (n *Needs) addBackend(text string) {
	if socket := socketText.FindStringSubmatch(text); socket != nil {
		n.Sockets = append(n.Sockets, socket[1])
		return
	}
	for _, match := range portText.FindAllStringSubmatch(text, -1) {
		if port, err := strconv.ParseUint(match[1]+match[2], 10, 16); err == nil && port > 0 && !slices.Contains(n.Ports, uint16(port)) {
			n.Ports = append(n.Ports, uint16(port))
		}
	}
}

// Pools lists the sets of addresses among which the server chooses as it likes: those of each upstream block that
// does not go by a hash, and those of each name.
func (c *Config) Pools(addresses map[string][]netip.Addr) (pools [][]string) {
	members := func(server HostPort) (list []string) {
		for _, addr := range addresses[server.Host] {
			list = append(list, netip.AddrPortFrom(addr, server.Port).String())
		}
		return list
	}
	for _, block := range c.Upstreams {
		var pool []string
		for n := range Directives(block, "server") {
			switch {
			case len(n.Args) == 0 || slices.Contains(n.Args, "down") || slices.Contains(n.Args, "backup"):
			case strings.HasPrefix(n.Args[0], "unix:"):
				pool = append(pool, n.Args[0])
			default:
				pool = append(pool, members(SplitAddress(n.Args[0], 80))...)
			}
		}
		if !slices.ContainsFunc(block.Block, func(n *conf.Node) bool { return strings.HasSuffix(n.Name, "hash") }) {
			pools = append(pools, pool)
		}
	}
	ports := c.Needs().Ports
	for host, all := range addresses {
		for i := 0; len(all) > 1 && i < len(ports); i++ {
			pools = append(pools, members(HostPort{host, ports[i]}))
		}
	}
	return pools
}
