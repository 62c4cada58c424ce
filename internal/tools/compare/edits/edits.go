// Package edits finds the directives in which two configurations differ, whatever their layout.
package edits

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/site"
)

// A Set has the directives that only one side has in that place. A block stands for all that it holds.
type Set struct {
	// All lists them; Has finds them.
	All []*conf.Node
	Has map[*conf.Node]bool
	// Twin gives, for a block that both sides have, the other's.
	Twin map[*conf.Node]*conf.Node
	// Successor gives, for an old location, the new one that has its path or its content.
	Successor map[*conf.Node]*conf.Node
}

// Between compares two main contexts.
func Between(old, new *conf.Node) *Set {
	s := &Set{Has: map[*conf.Node]bool{}, Twin: map[*conf.Node]*conf.Node{}, Successor: map[*conf.Node]*conf.Node{}}
	s.compare(old, new)
	return s
}

// identity is what makes a directive the same one on both sides.
func identity(n *conf.Node) string {
	words := append([]string{n.Name}, n.Args...)
	if n.Name == "server" {
		for name := range site.Directives(n, "server_name") {
			words = append(words, name.Args...)
		}
		for listen := range site.Directives(n, "listen") {
			words = append(words, listen.Args...)
		}
	}
	return strings.Join(words, "\x00")
}

// orderOf names the directives among which the order of this one matters.
func orderOf(n *conf.Node) string {
	switch n.Name {
	case "allow", "deny":
		return "access"
	case "rewrite", "return", "set", "if", "break":
		return "script"
	case "location":
		if len(n.Args) == 0 || !strings.HasPrefix(n.Args[0], "~") {
			return identity(n)
		}
	}
	if strings.HasPrefix(n.Name, "~") { // in a map
		return "~"
	}
	return n.Name
}

func contentOf(block *conf.Node) (nodes []*conf.Node) {
	if block.Name != "geo" {
		return block.Block
	}
	for entry := range block.Entries() {
		nodes = append(nodes, &conf.Node{Pos: entry.Pos, Name: entry.Name, Args: slices.Clone(entry.Args)})
	}
	return nodes
}

func (s *Set) compare(old, new *conf.Node) {
	s.Twin[old] = new
	s.Twin[new] = old
	oldNodes, newNodes := contentOf(old), contentOf(new)
	unpaired := map[string][]int{}
	for i, n := range oldNodes {
		unpaired[identity(n)] = append(unpaired[identity(n)], i)
	}
	kept := map[*conf.Node]bool{}
	last := map[string]int{}
	var added, removed []*conf.Node
	for _, n := range newNodes {
		key := identity(n)
		if len(unpaired[key]) == 0 {
			added = append(added, n)
			continue
		}
		at := unpaired[key][0]
		unpaired[key] = unpaired[key][1:]
		kept[oldNodes[at]] = true
		if at < last[orderOf(n)] {
			s.add(n) // it has moved
		}
		last[orderOf(n)] = max(at, last[orderOf(n)])
		if n.IsBlock {
			s.compare(oldNodes[at], n)
		}
	}
	for _, n := range oldNodes {
		if !kept[n] {
			removed = append(removed, n)
		}
	}
	s.addRest(removed, added)
	if old.Name == "geo" && len(removed)+len(added) > 0 {
		s.Has[new] = true // its entries cannot be found again
	}
}

// addRest takes servers that have no twin for those whose names or addresses were edited.
func (s *Set) addRest(removed, added []*conf.Node) {
	isServer := func(n *conf.Node) bool { return n.Name == "server" && n.IsBlock }
	for _, n := range added {
		if i := slices.IndexFunc(removed, isServer); i >= 0 && isServer(n) {
			s.compare(removed[i], n)
			removed = slices.Delete(removed, i, i+1)
		} else {
			s.add(n)
		}
	}
	for _, n := range removed {
		s.add(n)
		if i := slices.IndexFunc(added, func(other *conf.Node) bool { return succeeds(n, other) }); i >= 0 {
			s.Successor[n] = added[i]
		}
	}
}

func succeeds(old, new *conf.Node) bool {
	if old.Name != "location" || new.Name != "location" || len(old.Args) == 0 || len(new.Args) == 0 {
		return false
	}
	alike := func(a, b *conf.Node) bool { return identity(a) == identity(b) }
	return old.Args[len(old.Args)-1] == new.Args[len(new.Args)-1] || slices.EqualFunc(old.Block, new.Block, alike)
}

func (s *Set) add(n *conf.Node) {
	s.All = append(s.All, n)
	s.Has[n] = true
}
