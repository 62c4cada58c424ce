package geo

import (
	"math/rand/v2"
	"net/netip"
	"testing"
)

func TestTableFindsTheMostSpecificNetwork(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		b := make([]byte, 4+12*random.IntN(2))
		for i, fill := 0, byte(255*random.IntN(2)); i < len(b); i++ {
			if b[i] = fill; random.IntN(len(b)) == 0 {
				b[i] = byte(random.IntN(4) * 85)
			}
		}
		ip, _ := netip.AddrFromSlice(b)
		return ip.Unmap()
	}
	for range 300 {
		networks := map[netip.Prefix]string{}
		for range random.IntN(30) {
			ip := address()
			prefix, _ := ip.Prefix(random.IntN(ip.BitLen() + 1))
			networks[prefix] = prefix.String()
		}
		table := newTable(spansOf(networks), "default")
		for range 50 {
			ip, want, longest := address(), "default", -1
			for prefix, value := range networks {
				if prefix.Contains(ip) && prefix.Bits() > longest {
					want, longest = value, prefix.Bits()
				}
			}
			if got := table.find(ip); got != want {
				t.Fatalf("%s is in %s, want %s, of %v", ip, got, want, networks)
			}
		}
	}
}
