package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The server's addresses, where it listens on all. They are from the ranges for documentation.
var (
	ServerV4 = netip.MustParseAddr("192.0.2.201")
	ServerV6 = netip.MustParseAddr("2001:db8:ffff::201")
)

// A Network is two namespaces and a link between them. The process stays inside, with the server. Outside, every
// address is local: so a backend can have the port that the server listens on, and a client any address.
type Network struct {
	inside, outside int
	// HasIPv6 is false on a kernel that lacks it.
	HasIPv6 bool
}

// NewNetwork builds the network, in which the server also has the given addresses.
func NewNetwork(own []netip.Addr) (*Network, error) {
	_, lacking := os.Stat("/proc/sys/net/ipv6")
	n := &Network{HasIPv6: lacking == nil}
	own = slices.DeleteFunc(append(own, ServerV4, ServerV6), func(addr netip.Addr) bool {
		return addr.IsLoopback() || addr.IsUnspecified() || addr.Is6() && !n.HasIPv6
	})
	slices.SortFunc(own, netip.Addr.Compare)
	own = slices.Compact(own)
	if err := n.createOutside(); err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	pair := netlink.NewVeth(netlink.LinkAttrs{Name: "inside", HardwareAddr: hardwareAddr, TxQLen: -1})
	pair.PeerName = "outside"
	pair.PeerHardwareAddr = hardwareAddr
	pair.PeerNamespace = netlink.NsFd(n.outside)
	if err := netlink.LinkAdd(pair); err != nil {
		return nil, fmt.Errorf("making a veth link: %w", err)
	}
	everywhere := []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	if n.HasIPv6 {
		everywhere = append(everywhere, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	}
	var server []netip.Prefix
	for _, addr := range own {
		server = append(server, netip.PrefixFrom(addr, addr.BitLen()))
	}
	err := cmp.Or(configure("inside", server, nil, everywhere), n.Outside(func() error { return configure("outside", nil, everywhere, server) }))
	if err != nil {
		return nil, fmt.Errorf("setting routes: %w", err)
	}
	return n, nil
}

// hardwareAddr is that of both ends. Without ARP, a link sends to its own.
var hardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, 1}

func openNamespace() (int, error) {
	return unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (n *Network) createOutside() (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	n.inside, err = openNamespace()
	if err != nil {
		return err
	}
	err = unix.Unshare(unix.CLONE_NEWNET)
	if err != nil {
		return err
	}
	n.outside, err = openNamespace()
	return cmp.Or(err, unix.Setns(n.inside, unix.CLONE_NEWNET))
}

// Outside runs f, whose own goroutine makes its sockets in the outer namespace.
func (n *Network) Outside(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Setns(n.outside, unix.CLONE_NEWNET); err != nil {
		return err
	}
	return cmp.Or(f(), unix.Setns(n.inside, unix.CLONE_NEWNET))
}

// configure gives one end its addresses, the networks that are its own, and those that lie across the link.
func configure(name string, addresses, local, across []netip.Prefix) error {
	for setting, value := range map[string]string{
		"ipv4/conf/all/rp_filter": "0", "ipv4/conf/" + name + "/rp_filter": "0", "ipv4/conf/all/accept_local": "1",
		"ipv6/conf/all/disable_ipv6": "0", "ipv6/ip_nonlocal_bind": "1", "ipv4/ip_nonlocal_bind": "1",
	} {
		_ = os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0) // most machines need none of them
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	err = cmp.Or(netlink.LinkSetUp(loopback), netlink.LinkSetARPOff(link), netlink.LinkSetUp(link))
	for _, prefix := range addresses {
		err = cmp.Or(err, netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(prefix), Flags: unix.IFA_F_NODAD}))
	}
	for _, prefix := range local {
		route := &netlink.Route{Dst: ipNet(prefix), LinkIndex: loopback.Attrs().Index, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Table: unix.RT_TABLE_LOCAL}
		err = cmp.Or(err, netlink.RouteAdd(route))
	}
	for _, prefix := range across {
		route := &netlink.Route{Dst: ipNet(prefix), LinkIndex: link.Attrs().Index, Scope: unix.RT_SCOPE_LINK, Table: unix.RT_TABLE_LOCAL}
		if prefix.Bits() == 0 {
			route.Table = unix.RT_TABLE_MAIN
		}
		err = cmp.Or(err, netlink.RouteAdd(route))
	}
	return err
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
