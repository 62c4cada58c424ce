// Package site is a configuration as a comparison sees it: its servers and locations, where a request is likely to
// go, and what it needs around it. It only guides requests and names lines: results come from the real servers.
package site

import (
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/regex"
	"warmline/internal/tools/compare/probe"
)

// A Config is one configuration.
type Config struct {
	// Main holds the main context; HTTP is its http block.
	Main, HTTP *conf.Node
	Servers    []*Server
	// Upstreams has the upstream blocks by name, and Variables the map, geo and split_clients blocks by theirs.
	Upstreams, Variables map[string]*conf.Node

	paths    engine.Paths
	ports    map[probe.Endpoint]*port
	patterns map[string]*regex.Regexp
	used     map[string]bool
}

// A Server is a server block of the http block.
type Server struct {
	Location
	Names     []string
	Endpoints []probe.Endpoint
	// All lists its locations at every depth.
	All []*Location
}

// A Match is how a location is compared with a path.
type Match int

const (
	Prefix Match = iota
	// FinalPrefix is "^~".
	FinalPrefix
	Exact
	Pattern
	Named
)

// A Location is a location block, or the server's own directives.
type Location struct {
	*conf.Node
	// Parent is nil for the http block.
	Parent *Location
	Match  Match
	Path   string
	// Regexp is nil unless Match is Pattern.
	Regexp *regex.Regexp
	inner  []*Location
}

// Load reads a configuration.
func Load(source conf.Source, paths engine.Paths, globals string) (*Config, error) {
	tree, errs := conf.Parse(source, paths.ConfFile, globals)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	c := &Config{
		Main: &conf.Node{Block: tree.Nodes, IsBlock: true}, paths: paths, used: map[string]bool{},
		Upstreams: map[string]*conf.Node{}, Variables: map[string]*conf.Node{},
		ports: map[probe.Endpoint]*port{}, patterns: map[string]*regex.Regexp{},
	}
	for n := range Walk(c.Main) {
		c.used[n.Name] = true
	}
	for n := range Directives(c.Main, "http") {
		c.HTTP = n
		c.readHTTP(&Location{Node: n})
	}
	if len(c.ports) == 0 {
		return nil, fmt.Errorf("%s has no HTTP server to send requests to", paths.ConfFile)
	}
	return c, nil
}

// Uses tells whether any of the directives is written anywhere.
func (c *Config) Uses(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.used[name] })
}

// HasDirectives tells whether a block holds directives, and not data as a map does.
func HasDirectives(n *conf.Node) bool {
	return n.IsBlock && !slices.Contains([]string{"map", "geo", "types", "split_clients", "charset_map"}, n.Name)
}

// Walk yields the directives within a block, at every depth.
func Walk(block *conf.Node) iter.Seq[*conf.Node] {
	return func(yield func(*conf.Node) bool) { walk(block, yield) }
}

func walk(block *conf.Node, yield func(*conf.Node) bool) bool {
	for _, n := range block.Block {
		if !yield(n) || HasDirectives(n) && !walk(n, yield) {
			return false
		}
	}
	return true
}

// Directives yields a block's own directives of one name.
func Directives(block *conf.Node, name string) iter.Seq[*conf.Node] {
	return func(yield func(*conf.Node) bool) {
		for _, n := range block.Block {
			if n.Name == name && !yield(n) {
				return
			}
		}
	}
}

// Inherited returns the directives of the innermost block that has any of the names.
func (l *Location) Inherited(names ...string) (found []*conf.Node) {
	for ; l != nil && found == nil; l = l.Parent {
		for _, n := range l.Block {
			if len(n.Args) > 0 && slices.Contains(names, n.Name) {
				found = append(found, n)
			}
		}
	}
	return found
}

func (c *Config) readHTTP(block *Location) {
	for _, n := range block.Block {
		switch {
		case n.Name == "server":
			c.readServer(&Server{Location: Location{Node: n, Parent: block}})
		case len(n.Args) == 0:
		case n.Name == "upstream":
			c.Upstreams[n.Args[0]] = n
		case n.IsBlock:
			c.Variables[strings.TrimPrefix(n.Args[len(n.Args)-1], "$")] = n
		}
	}
}

func (c *Config) readServer(s *Server) {
	c.Servers = append(c.Servers, s)
	for n := range Directives(s.Node, "server_name") {
		s.Names = append(s.Names, n.Args...)
	}
	for _, l := range listensOf(s.Node) {
		if !l.datagrams {
			c.addListen(s, l)
		}
	}
	c.readLocations(s, &s.Location)
}

func (c *Config) readLocations(s *Server, parent *Location) {
	for n := range Directives(parent.Node, "location") {
		l := &Location{Node: n, Parent: parent, Path: strings.Join(n.Args, "")}
		switch {
		case strings.HasPrefix(l.Path, "~"):
			l.Match = Pattern
			l.Regexp = c.Compile(l.Path)
		case strings.HasPrefix(l.Path, "="):
			l.Match = Exact
			l.Path = l.Path[1:]
		case strings.HasPrefix(l.Path, "^~"):
			l.Match = FinalPrefix
			l.Path = l.Path[2:]
		case strings.HasPrefix(l.Path, "@"):
			l.Match = Named
		}
		parent.inner = append(parent.inner, l)
		s.All = append(s.All, l)
		c.readLocations(s, l)
	}
}

// Compile takes a pattern that begins with "~" or "~*". One that is not valid matches nothing: the server will name it.
func (c *Config) Compile(written string) *regex.Regexp {
	if c.patterns[written] == nil {
		pattern, caseless := strings.CutPrefix(written[1:], "*")
		re, err := regex.Compile(pattern, caseless)
		if err != nil {
			re, _ = regex.Compile(`[^\s\S]`, false)
		}
		c.patterns[written] = re
	}
	return c.patterns[written]
}

// Matches tells whether a pattern matches a text.
func Matches(re *regex.Regexp, text string) bool {
	_, matched, _ := re.MatchOffLoop(text, nil)
	return matched
}

// File returns the path that a location's root or alias gives a URI, or "" if that cannot be told.
func (c *Config) File(l *Location, uri string) string {
	name := "html" + uri
	for _, n := range l.Inherited("root", "alias") {
		name = n.Args[0] + uri
		if n.Name == "alias" {
			name = n.Args[0] + strings.TrimPrefix(uri, l.Path)
		}
	}
	if strings.Contains(name, "$") {
		return ""
	}
	return under(c.paths.Prefix, name)
}

func under(folder, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(folder, name)
}

var variable = regexp.MustCompile(`\$\{?(\w+)`)

// VariablesIn returns the names of the variables in a directive's arguments.
func VariablesIn(args []string) (names []string) {
	for _, arg := range args {
		for _, match := range variable.FindAllStringSubmatch(arg, -1) {
			names = append(names, match[1])
		}
	}
	return names
}
