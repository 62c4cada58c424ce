package iptable

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

// randomAddress favours the lowest and highest addresses, so that entries overlap and reach the ends.
func randomAddress(random *rand.Rand, size int) netip.Addr {
	b := make([]byte, size)
	fill := byte(255 * random.IntN(2))
	for i := range b {
		b[i] = fill
		if random.IntN(len(b)) == 0 {
			b[i] = byte(random.IntN(4) * 85)
		}
	}
	ip, _ := netip.AddrFromSlice(b)
	return ip.Unmap()
}

func TestNetworksAgreeWithAWalkOfTheList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr { return randomAddress(random, 4+12*random.IntN(2)) }
	for range 300 {
		var forFirst, forNarrowest List
		var networks []netip.Prefix
		var values []Value
		var wantConflicts []Conflict
		current := map[netip.Prefix]Value{}
		for place := range random.IntN(40) {
			ip := address()
			network := netip.PrefixFrom(ip, random.IntN(ip.BitLen()+1))
			if place > 0 && random.IntN(4) == 0 {
				network = networks[random.IntN(place)]
			}
			value := Value(random.IntN(5))
			forFirst.AddNetwork(network, value)
			forNarrowest.AddNetwork(network, value)
			networks = append(networks, network)
			values = append(values, value)
			if old := current[network.Masked()]; (old == None) == (value == None) {
				wantConflicts = append(wantConflicts, Conflict{place, old})
			}
			current[network.Masked()] = value
		}
		byFirst := forFirst.ByFirstEntry()
		byNarrowest, conflicts := forNarrowest.ByNarrowestNetwork()
		if !slices.Equal(conflicts, wantConflicts) {
			t.Fatalf("conflicts %v, want %v, of %v %v", conflicts, wantConflicts, networks, values)
		}
		for range 50 {
			ip, first, narrowest, longest := address(), None, None, -1
			if i := slices.IndexFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) }); i >= 0 {
				first = values[i]
			}
			for network, value := range current {
				if value != None && network.Contains(ip) && network.Bits() > longest {
					narrowest = value
					longest = network.Bits()
				}
			}
			if byFirst.Find(ip) != first || byNarrowest.Find(ip) != narrowest {
				t.Fatalf("%s: got %d and %d, want %d and %d, of %v %v", ip, byFirst.Find(ip), byNarrowest.Find(ip), first, narrowest, networks, values)
			}
		}
	}
}

func TestLastRangeDecides(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var list List
		ranges := make([][]netip.Addr, random.IntN(30))
		for i := range ranges {
			ranges[i] = []netip.Addr{randomAddress(random, 4), randomAddress(random, 4)}
			slices.SortFunc(ranges[i], netip.Addr.Compare)
			list.AddRange(ranges[i][0], ranges[i][1], Value(i))
		}
		table := list.ByLastEntry()
		for _, end := range slices.Concat(ranges...) {
			for _, ip := range slices.DeleteFunc([]netip.Addr{end.Prev(), end, end.Next()}, func(ip netip.Addr) bool { return !ip.IsValid() }) {
				want := None
				for i, r := range ranges {
					if !ip.Less(r[0]) && !r[1].Less(ip) {
						want = Value(i)
					}
				}
				if got := table.Find(netip.AddrFrom16(ip.As16())); got != want {
					t.Fatalf("%s: got %d, want %d, of %v", ip, got, want, ranges)
				}
			}
		}
	}
}
