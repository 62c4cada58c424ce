package acme

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// standIns lists valid certificates under each of their names. One of them serves until the right one has been issued.
type standIns map[string][]*Issued

// findStandIns looks in the store, and in the folders of nginx's module. It skips what cannot be read.
func findStandIns(s *store, nginxDirs []string) standIns {
	found := standIns{}
	for _, file := range s.list(recordPrefix) {
		r, _ := load[record](s, file) // its own certificate reports a failure
		found.add(r.Chain, r.Key)
	}
	for _, dir := range nginxDirs {
		found.addNginxFiles(dir)
	}
	return found
}

// addNginxFiles takes each pair of NAME.crt and NAME.key.
func (s standIns) addNginxFiles(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, isChain := strings.CutSuffix(entry.Name(), ".crt"); isChain && entry.Type().IsRegular() {
			chain, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			key, _ := os.ReadFile(filepath.Join(dir, name+".key"))
			s.add(string(chain), string(key))
		}
	}
}

func (s standIns) add(chainPEM, keyPEM string) {
	issued, err := parseIssued(chainPEM, keyPEM)
	if err != nil || time.Now().After(issued.Leaf.NotAfter) {
		return
	}
	names := slices.Clone(issued.Leaf.DNSNames)
	for _, ip := range issued.Leaf.IPAddresses {
		names = append(names, ip.String())
	}
	for _, name := range names {
		s[name] = append(s[name], issued)
	}
}

// best returns the certificate that has the most of the names, and of those the one that lasts longest; or nil.
func (s standIns) best(names []string) (best *Issued) {
	shared := map[*Issued]int{}
	for _, name := range names {
		for _, issued := range s[name] {
			shared[issued]++
			if shared[issued] > shared[best] || shared[issued] == shared[best] && issued.Leaf.NotAfter.After(best.Leaf.NotAfter) {
				best = issued
			}
		}
	}
	return best
}
