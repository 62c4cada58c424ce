package geo

import (
	"net/netip"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/iptable"
	"warmline/internal/netaddr"
)

// A draft is a block as it is being read.
type draft struct {
	*geo
	warnings         *conf.Errors
	ranges, volatile bool
	hasNetworks      bool
	list             iptable.List
	// numbers has the place of each value in geo.values.
	numbers map[string]iptable.Value
}

func newDraft(warnings *conf.Errors) *draft {
	return &draft{geo: &geo{values: []string{""}}, warnings: warnings, numbers: map[string]iptable.Value{}}
}

// read makes the table from a block's lines.
func (d *draft) read(block *conf.Node, errs *conf.Errors) {
	d.list.Reserve(block.EntryCount())
	for n := range block.Entries() {
		errs.Add(n.Pos, d.add(n))
	}
	if d.ranges {
		d.table = d.list.ByLastEntry()
		return
	}
	table, conflicts := d.list.ByNarrowestNetwork()
	d.table = table
	d.warnOfConflicts(block, conflicts)
}

// warnOfConflicts reads the block again, as far as needed, because the list does not keep where each entry came from.
func (d *draft) warnOfConflicts(block *conf.Node, conflicts []iptable.Conflict) {
	again := newDraft(new(conf.Errors))
	for n := range block.Entries() {
		if len(conflicts) == 0 || len(*d.warnings) >= conf.MaxErrors {
			return
		}
		_ = again.add(n) // reported the first time
		for ; len(conflicts) > 0 && conflicts[0].Place < again.list.Len(); conflicts = conflicts[1:] {
			switch old := conflicts[0].Old; {
			case old != iptable.None:
				d.warnings.Add(n.Pos, n.Errorf(`duplicate network "%s", value: "%s", old value: "%s"`, n.Name, n.Args[0], d.values[old]))
			case n.Name == "delete":
				d.warnings.Add(n.Pos, n.Errorf(`no network "%s" to delete`, n.Args[0]))
			}
		}
	}
}

func (d *draft) add(n *conf.Node) error {
	switch bare := len(n.Args) == 0 && !n.IsBlock; {
	case bare && n.Name == "ranges":
		d.ranges = true
		if d.hasNetworks {
			return n.Errorf(`the "ranges" directive must be the first directive inside "geo" block`)
		}
	case bare && n.Name == "volatile":
		d.volatile = true
	case bare && n.Name == "proxy_recursive":
		d.recursive = true
	case len(n.Args) != 1 || n.IsBlock:
		return n.Errorf("invalid number of the geo parameters").Hint("write: network value;")
	case n.Name == "proxy":
		network, err := d.parseNetwork(n, n.Args[0])
		d.proxies = append(d.proxies, netaddr.Network{Prefix: network})
		return err
	case n.Name == "default":
		d.setDefault(n.Args[0])
	case n.Name == "delete":
		return d.addAddresses(n, n.Args[0], iptable.None)
	default:
		return d.addAddresses(n, n.Name, d.number(n.Args[0]))
	}
	return nil
}

// setDefault also replaces an earlier 0.0.0.0/0 or ::/0.
func (d *draft) setDefault(value string) {
	d.values[iptable.None] = strings.Clone(value)
	if d.hasNetworks {
		d.list.AddNetwork(netip.PrefixFrom(netip.IPv4Unspecified(), 0), iptable.None)
		d.list.AddNetwork(netip.PrefixFrom(netip.IPv6Unspecified(), 0), iptable.None)
	}
}

func (d *draft) number(value string) iptable.Value {
	number, known := d.numbers[value]
	if !known {
		number = iptable.Value(len(d.values))
		d.numbers[value] = number
		d.values = append(d.values, strings.Clone(value)) // or it would keep the whole file in memory
	}
	return number
}

func (d *draft) addAddresses(n *conf.Node, text string, value iptable.Value) error {
	if d.ranges {
		return d.addRange(n, text, value)
	}
	network, err := d.parseNetwork(n, text)
	if err == nil {
		d.hasNetworks = true
		d.list.AddNetwork(network, value)
	}
	return err
}

func (d *draft) parseNetwork(n *conf.Node, text string) (netip.Prefix, error) {
	network, ok := netaddr.ParseNetwork(text)
	if !ok || network.Unix {
		return netip.Prefix{}, n.Errorf(`invalid network "%s"`, text).
			Hint(`write an address or a network such as 10.0.0.0/8; ranges need "ranges;" first`)
	}
	masked := network.Prefix.Masked()
	if masked != network.Prefix && len(*d.warnings) < conf.MaxErrors {
		d.warnings.Add(n.Pos, n.Errorf("low address bits of %s are meaningless", text).Hint("write %s", masked))
	}
	return masked, nil
}

func (d *draft) addRange(n *conf.Node, text string, value iptable.Value) error {
	from, to, _ := strings.Cut(text, "-")
	first, _ := netaddr.ParseIP(from)
	last, _ := netaddr.ParseIP(to)
	if !first.Is4() || !last.Is4() || last.Less(first) {
		return n.Errorf(`invalid range "%s"`, text).Hint("write two IPv4 addresses, such as 10.0.0.1-10.0.0.9")
	}
	d.list.AddRange(first, last, value)
	return nil
}
