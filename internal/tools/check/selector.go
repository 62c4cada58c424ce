package check

import (
	"fmt"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/hostname"
	"warmline/internal/regex"
)

// A selector is a map, geo or split_clients block: a variable that takes one of several values.
type selector struct {
	node             *conf.Node
	variable, source string
	// branches has one for each distinct value. fallback is among them, unless nothing can reach it.
	branches []*branch
	fallback *branch

	names     hostname.Table[*branch]
	patterns  []pattern
	hostnames bool
}

type branch struct {
	text string
	at   conf.Pos
	keys []string
}

type pattern struct {
	source string
	branch *branch
}

// geoOptions are the lines of a geo block that are not entries.
var geoOptions = map[string]bool{"delete": true, "proxy": true}

func newSelector(n *conf.Node) *selector {
	s := &selector{node: n, variable: variableName(n.Args[len(n.Args)-1]), source: "$remote_addr"}
	if len(n.Args) > 1 {
		s.source = n.Args[0]
	}
	byText := map[string]*branch{}
	branchFor := func(text string, at conf.Pos) *branch {
		if byText[text] == nil {
			byText[text] = &branch{text: text, at: at}
			s.branches = append(s.branches, byText[text])
		}
		return byText[text]
	}
	for entry := range n.Entries() {
		switch {
		case len(entry.Args) != 1:
			s.hostnames = s.hostnames || entry.Name == "hostnames"
		case n.Name == "geo" && geoOptions[entry.Name]:
		case entry.Name == "default" || entry.Name == "*" && n.Name == "split_clients":
			s.fallback = branchFor(entry.Args[0], entry.Pos)
		default:
			s.addKey(entry.Name, branchFor(entry.Args[0], entry.Pos))
		}
	}
	if s.fallback == nil && (n.Name != "split_clients" || !sharesAddUp(n)) {
		s.fallback = branchFor("", n.Pos)
	}
	return s
}

func sharesAddUp(split *conf.Node) bool {
	var sum float64
	for _, entry := range split.Block {
		var share float64
		_, _ = fmt.Sscanf(entry.Name, "%f%%", &share) // anything else is no share
		sum += share
	}
	return sum > 99.995
}

func (s *selector) addKey(key string, b *branch) {
	b.keys = append(b.keys, key)
	switch name := strings.ToLower(strings.TrimPrefix(key, `\`)); {
	case strings.HasPrefix(key, "~"):
		s.patterns = append(s.patterns, pattern{key, b})
	case s.hostnames:
		_ = s.names.Add(name, b) // a conflict is among the obstacles
	default:
		_ = s.names.AddExact(name, b)
	}
}

// lookup returns a map's branch for a key that is known.
func (s *selector) lookup(key string) *branch {
	if b, ok := s.names.Find(strings.ToLower(key)); ok {
		return b
	}
	for _, p := range s.patterns {
		if source, caseless := strings.CutPrefix(p.source[1:], "*"); key != "" && matches(source, caseless, key) {
			return p.branch
		}
	}
	return s.fallback
}

func matches(source string, caseless bool, subject string) bool {
	re, err := regex.Compile(source, caseless)
	if err != nil {
		return false
	}
	_, found, _ := re.MatchOffLoop(subject, nil)
	return found
}

// describe says which requests take a branch.
func (s *selector) describe(b *branch) string {
	if s.node.Name == "split_clients" {
		return fmt.Sprintf("`split_clients` gives `$%s` the value %q", s.variable, b.text)
	}
	if b != s.fallback {
		return fmt.Sprintf("`%s` is %s", s.source, alternatives(b.keys))
	}
	var others []string
	for i := 0; i < len(s.branches) && len(others) <= mostAlternatives; i++ {
		if other := s.branches[i]; other != b {
			others = append(others, other.keys[:min(len(other.keys), mostAlternatives+1)]...)
		}
	}
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("`%s` is not %s", s.source, alternatives(others))
}

const mostAlternatives = 4

func alternatives(keys []string) string {
	var words []string
	for _, key := range keys[:min(len(keys), mostAlternatives)] {
		switch {
		case key == "":
			words = append(words, "empty")
		case key[0] == '~':
			words = append(words, "like `"+key+"`")
		default:
			words = append(words, `"`+key+`"`)
		}
	}
	if len(keys) > mostAlternatives {
		words = append(words, "another such key")
	}
	return strings.Join(words, " or ")
}
