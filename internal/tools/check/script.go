package check

import (
	"slices"
	"strings"

	"warmline/internal/conf"
)

// A script is the set directives of one server, by variable.
type script struct {
	// own has those of the server and of each location, in the order that they run.
	own map[scriptKey][]assignment
	// elsewhere has those of all locations, which reach another through a redirect.
	elsewhere map[string][]assignment
}

type scriptKey struct {
	block    *conf.Node
	variable string
}

type assignment struct {
	*conf.Node
	// step orders it among all in the server; the server's own come first.
	step int
	// guard is the if block around it, or nil, and guardStep where that begins.
	guard     *conf.Node
	guardStep int
	block     *conf.Node
}

func newScript(server *scope) *script {
	s := &script{own: map[scriptKey][]assignment{}, elsewhere: map[string][]assignment{}}
	s.read(server.node, 0)
	return s
}

func (s *script) read(block *conf.Node, step int) int {
	add := func(n, guard *conf.Node, guardStep int) {
		step++
		if n.Name != "set" || len(n.Args) != 2 {
			return
		}
		a, key := assignment{n, step, guard, guardStep, block}, scriptKey{block, variableName(n.Args[0])}
		s.own[key] = append(s.own[key], a)
		if block.Name == "location" {
			s.elsewhere[key.variable] = append(s.elsewhere[key.variable], a)
		}
	}
	for _, n := range block.Block {
		add(n, nil, 0)
		if n.Name == "if" && !slices.ContainsFunc(n.Block, func(inner *conf.Node) bool { return inner.Name == "return" }) {
			guardStep := step
			for _, inner := range n.Block {
				add(inner, n, guardStep)
			}
		}
	}
	for _, n := range block.Block {
		if n.Name == "location" {
			step = s.read(n, step)
		}
	}
	return step
}

func variableName(written string) string { return strings.ToLower(strings.Trim(written, "${}")) }

// condition returns the words of an if, without the parentheses.
func condition(n *conf.Node) []string {
	words := slices.Clone(n.Args)
	if len(words) > 0 {
		words[0] = strings.TrimPrefix(words[0], "(")
		if words[0] == "" {
			words = words[1:]
		}
	}
	if last := len(words) - 1; last >= 0 {
		if words[last] == ")" {
			return words[:last]
		}
		words[last] = strings.TrimSuffix(words[last], ")")
	}
	return words
}
