package check

import (
	"bytes"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// A scope is a block, with its directives indexed by name.
type scope struct {
	parent *scope
	node   *conf.Node // nil for the main context
	nodes  []*conf.Node
	byName map[string][]*conf.Node
}

func newScope(parent *scope, node *conf.Node, nodes []*conf.Node) *scope {
	s := &scope{parent: parent, node: node, nodes: nodes, byName: map[string][]*conf.Node{}}
	for _, n := range nodes {
		if n.IsBlock || len(n.Args) > 0 {
			s.byName[n.Name] = append(s.byName[n.Name], n)
		}
	}
	return s
}

// asMain puts a site's own file, or a snippet of locations or plain directives, into the blocks that it lacks. level is where it belongs.
func asMain(nodes []*conf.Node) (main *scope, level conf.Context) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(nodes, func(n *conf.Node) bool { return n.IsBlock && slices.Contains(names, n.Name) })
	}
	within := func(name string) { nodes = []*conf.Node{{Name: name, IsBlock: true, Block: nodes}} }
	level = conf.Main
	switch {
	case has("http", "events", "stream", "mail"), len(nodes) == 0:
	case has("server", "upstream", "map"):
		level = conf.HTTP
		within("http")
	default:
		level = conf.Server
		within("server")
		within("http")
	}
	return newScope(nil, nil, nodes), level
}

// enter returns the scope of a block, or nil for nil.
func (s *scope) enter(n *conf.Node) *scope {
	if n == nil {
		return nil
	}
	return newScope(s, n, n.Block)
}

func (s *scope) all(name string) []*conf.Node { return s.byName[name] }

// first returns the block's own directive of a name, or nil. It is a block, or has an argument.
func (s *scope) first(name string) *conf.Node {
	if nodes := s.byName[name]; len(nodes) > 0 {
		return nodes[0]
	}
	return nil
}

// nearest returns the innermost block, from s outwards, that has the directive, or nil.
func (s *scope) nearest(name string) *scope {
	for s != nil && s.first(name) == nil {
		s = s.parent
	}
	return s
}

// setting returns the first argument of the directive in force, or the fallback and nil.
func (s *scope) setting(name, fallback string) (string, *conf.Node) {
	s = s.nearest(name)
	if s == nil || len(s.first(name).Args) == 0 {
		return fallback, nil
	}
	return s.first(name).Args[0], s.first(name)
}

func (s *scope) isOn(name string) bool {
	value, _ := s.setting(name, "off")
	return strings.EqualFold(value, "on")
}

// names returns the server's name or address, and the way from there to s.
func (s *scope) names() (server, location string) {
	var path []string
	for ; s.node.Name != "server"; s = s.parent {
		switch s.node.Name {
		case "location":
			path = append(path, strings.Join(s.node.Args, " "))
		case "if":
			path = append(path, "if ("+strings.Join(condition(s.node), " ")+")")
		default:
			path = append(path, s.node.Name+" "+strings.Join(s.node.Args, " "))
		}
	}
	slices.Reverse(path)
	name, _ := s.setting("server_name", "")
	listen, _ := s.setting("listen", "80")
	return strings.TrimSpace(name + " (listen " + listen + ")"), strings.Join(path, " > ")
}

// A lineIndex finds lines without reading a file from its start each time.
type lineIndex map[*conf.File][][]byte

func (index lineIndex) text(at conf.Pos) string {
	const longest = 160
	if at.File == nil {
		return ""
	}
	if index[at.File] == nil {
		index[at.File] = bytes.Split(bytes.TrimPrefix(at.File.Text, []byte("\uFEFF")), []byte("\n"))
	}
	line := bytes.TrimSpace(index[at.File][at.Line-1])
	if len(line) > longest {
		return string(line[:longest]) + "..."
	}
	return string(line)
}
