package side

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"warmline/internal/tools/compare/sandbox"
	"warmline/internal/tools/compare/standin"
)

// prepareFiles clears the copy of what the live server has left in it. What cannot be changed there, the server
// cannot change either, and it will say so itself.
func (s *stage) prepareFiles() error {
	for _, log := range s.Logs {
		discard(log)
	}
	for _, name := range s.Leftovers {
		_ = os.Remove(name)
	}
	for _, folder := range s.Caches {
		if err := emptyCache(folder); err != nil {
			return err
		}
	}
	return nil
}

var cacheEntry = regexp.MustCompile(`^([0-9a-f]{1,2}|[0-9a-f]{32})$`)

// emptyCache hides the entries of a cache, which only one side could read. The folder may have other uses too.
func emptyCache(folder string) (err error) {
	file, missing := os.Open(folder)
	if missing != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(1000)
	entries := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !cacheEntry.MatchString(name) })
	if len(names) == 1000 && len(entries) > len(names)/2 {
		return sandbox.Empty(folder)
	}
	for _, name := range entries {
		if len(name) <= 2 {
			err = cmp.Or(err, sandbox.Empty(filepath.Join(folder, name)))
		} else {
			_ = os.Remove(filepath.Join(folder, name))
		}
	}
	return err
}

// discard leads a log to nowhere. Opening the real one would copy all of it to the scratch layer.
func discard(log string) {
	if info, err := os.Stat(log); err == nil && info.Mode().IsRegular() && os.Remove(log) == nil {
		_ = os.Symlink(os.DevNull, log)
	}
}

// overwrite gives a file of the copy other content, also if it is somebody else's.
func overwrite(name string, content []byte) error {
	file, err := os.CreateTemp("/dev", "")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = cmp.Or(err, file.Chmod(0o644), file.Close())
	if err != nil || unix.Mount(file.Name(), name, "", unix.MS_BIND, "") == nil {
		return err
	}
	_ = os.Remove(name) // a link that leads nowhere
	return os.WriteFile(name, content, 0o644)
}

// at runs listen in the namespace that has the address.
func (s *stage) at(addr netip.Addr, listen func() error) error {
	if addr.IsLoopback() || slices.Contains(s.OwnAddresses, addr) {
		return listen()
	}
	return s.network.Outside(listen)
}

// systemResolver is the name server of the copy's resolv.conf.
var systemResolver = netip.MustParseAddrPort("192.0.2.253:53")

func (s *stage) startNames() error {
	if err := overwrite("/etc/resolv.conf", fmt.Appendf(nil, "nameserver %s\nsearch .\n", systemResolver.Addr())); err != nil {
		return err
	}
	s.serveNames(systemResolver)
	s.facts.Addresses = map[string][]netip.Addr{}
	for _, host := range s.Hosts {
		found, _ := net.DefaultResolver.LookupNetIP(context.Background(), "ip", host) // the server names a bad one
		for _, addr := range found {
			s.facts.Addresses[host] = append(s.facts.Addresses[host], addr.Unmap())
		}
	}
	for _, resolver := range s.Resolvers {
		for _, addr := range s.facts.Addresses[resolver.Host] {
			s.serveNames(netip.AddrPortFrom(addr, resolver.Port))
		}
	}
	return nil
}

// serveNames does nothing if the address is served already.
func (s *stage) serveNames(addr netip.AddrPort) {
	_ = s.at(addr.Addr(), func() error {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
		if err == nil {
			s.names.Serve(conn)
		}
		return err
	})
}

func (s *stage) startBackends() error {
	config, authority, err := standin.NewTLS(s.CertificateNames)
	if err != nil {
		return err
	}
	s.backends.TLS = config
	for _, name := range s.Authorities {
		if trusted, err := os.ReadFile(name); err == nil {
			_ = overwrite(name, slices.Concat(trusted, []byte("\n"), authority))
		}
	}
	for _, socket := range s.Sockets {
		_ = os.MkdirAll(filepath.Dir(socket), 0o755)
		_ = os.Remove(socket)
		if s.listen("unix", socket) != nil {
			s.facts.Missing = append(s.facts.Missing, socket)
		}
		_ = os.Chmod(socket, 0o666)
	}
	for _, port := range s.Ports {
		everywhere := func() error { return s.listen("tcp", fmt.Sprintf(":%d", port)) }
		if err := s.network.Outside(everywhere); err != nil {
			return err
		}
		s.listenInside(port)
	}
	return nil
}

// listenInside takes a port on those of the server's own addresses where the server does not.
func (s *stage) listenInside(port uint16) {
	var taken []netip.Addr
	for _, e := range s.Listens {
		if e.Addr.Port() == port {
			taken = append(taken, e.Addr.Addr())
		}
	}
	if taken == nil {
		_ = s.listen("tcp", fmt.Sprintf(":%d", port))
		return
	}
	for _, addr := range slices.Concat(slices.Collect(maps.Values(s.facts.Addresses))...) {
		covers := func(other netip.Addr) bool {
			return other == addr || other.IsUnspecified() && other.Is4() == addr.Is4()
		}
		if (addr.IsLoopback() || slices.Contains(s.OwnAddresses, addr)) && !slices.ContainsFunc(taken, covers) {
			_ = s.listen("tcp", netip.AddrPortFrom(addr, port).String()) // two names may have one address
		}
	}
}

func (s *stage) listen(network, addr string) error {
	listener, err := net.Listen(network, addr)
	if err == nil {
		s.backends.Serve(listener)
	}
	return err
}
