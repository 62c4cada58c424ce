package compare

import (
	"cmp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/results"
	"warmline/internal/tools/compare/site"
)

// A suspect is a directive that bears on a request. The nearer its block is to the request, the higher its rank.
type suspect struct {
	*conf.Node
	rank int
}

// suspectsOf lists the directives of a route's blocks, and of the upstream blocks and maps that they name.
func suspectsOf(c *site.Config, route []*site.Location) (all []suspect) {
	seen := map[*conf.Node]bool{}
	var add func(block *conf.Node, rank int)
	add = func(block *conf.Node, rank int) {
		if block == nil || seen[block] {
			return
		}
		seen[block] = true
		all = append(all, suspect{block, rank})
		for _, n := range block.Block {
			switch {
			case !n.IsBlock:
				all = append(all, suspect{n, rank})
			case n.Name == "if" || n.Name == "limit_except" || n.Name == "types":
				add(n, rank)
			default:
				continue
			}
			for _, name := range site.VariablesIn(n.Args) {
				add(c.Variables[name], rank)
			}
			if strings.HasSuffix(n.Name, "_pass") && len(n.Args) > 0 {
				name := n.Args[0][strings.Index(n.Args[0], "//")+1:]
				name, _, _ = strings.Cut(strings.TrimPrefix(name, "/"), "/")
				name, _, _ = strings.Cut(name, "$")
				add(c.Upstreams[name], rank)
			}
		}
	}
	for _, l := range route {
		var blocks []*conf.Node
		for ; l != nil; l = l.Parent {
			blocks = append(blocks, l.Node)
		}
		for i, block := range blocks {
			add(block, min(len(blocks)-i, maxRank))
		}
	}
	return all
}

const maxRank = 9

// bearing has, for each part of a result, words in the names of the directives that commonly decide it.
var bearing = map[results.Part][]string{
	results.Status:          {"return", "deny", "allow", "auth_", "rewrite", "try_files", "error_page", "internal", "limit_", "listen", "root", "alias", "_pass"},
	results.Protocol:        {"http2", "listen"},
	results.Certificate:     {"ssl_certificate", "server_name"},
	results.Field:           {"add_header", "_hide_header", "more_", "expires", "gzip", "charset", "type", "return", "rewrite", "_redirect", "_cookie_"},
	results.Body:            {"return", "root", "alias", "index", "try_files", "error_page", "sub_filter", "ssi"},
	results.Backend:         {"_pass", "server", "mirror", "auth_request", "return", "deny", "allow", "_cache"},
	results.BackendProtocol: {"_http_version", "_pass"},
	results.BackendTLS:      {"_ssl_", "_pass"},
	results.BackendLine:     {"_pass", "rewrite", "_method", "memcached_key"},
	results.BackendField:    {"_set_header", "_param", "_pass"},
	results.BackendBody:     {"_body", "auth_request", "_pass"},
}

// Degrees of a directive's bearing on an aspect.
const (
	unrelated = iota
	related
	namesIt
)

func bearingOn(aspect results.Aspect, n *conf.Node) int {
	switch {
	case !slices.ContainsFunc(bearing[aspect.Part], func(word string) bool { return strings.Contains(n.Name, word) }):
		return unrelated
	case aspect.Name != "" && len(n.Args) > 0 && strings.EqualFold(n.Args[0], aspect.Name):
		return namesIt
	}
	return related
}

// A trail is where one request went on each side.
type trail struct {
	oldRoute, newRoute []*site.Location
	// suspects has the new side's first.
	suspects []suspect
}

// blame returns the directive that most likely caused a change.
func (c *comparison) blame(t *trail, aspect results.Aspect) *conf.Node {
	if t.suspects == nil {
		t.suspects = suspectsOf(c.new.Config, t.newRoute)
		if c.edits != nil {
			t.suspects = append(t.suspects, suspectsOf(c.old.Config, t.oldRoute)...)
			t.suspects = slices.DeleteFunc(t.suspects, func(s suspect) bool { return !c.edits.Has[s.Node] })
		}
	}
	if c.edits != nil {
		return c.blameEdit(t, aspect)
	}
	if best := likeliest(t.suspects, aspect); best != nil && (bearingOn(aspect, best) == namesIt || bearingOn(aspect, best) == related && aspect.Part >= results.Backend) {
		return best
	}
	return c.locationOf(t)
}

func (c *comparison) locationOf(t *trail) *conf.Node {
	if route := slices.Concat(t.newRoute, t.oldRoute); len(route) > 0 {
		return route[0].Node
	}
	return c.new.HTTP
}

func likeliest(suspects []suspect, aspect results.Aspect) *conf.Node {
	if len(suspects) == 0 {
		return nil
	}
	score := func(s suspect) int { return bearingOn(aspect, s.Node)*(maxRank+1) + s.rank }
	return slices.MaxFunc(suspects, func(a, b suspect) int { return cmp.Compare(score(a), score(b)) }).Node
}

func (c *comparison) blameEdit(t *trail, aspect results.Aspect) *conf.Node {
	suspects := t.suspects
	if len(t.oldRoute) == 0 || len(t.newRoute) == 0 || c.edits.Twin[t.oldRoute[0].Node] != t.newRoute[0].Node {
		// The request went elsewhere, so what chooses the way comes before all that it met there.
		choosers := slices.DeleteFunc(slices.Clone(suspects), func(s suspect) bool {
			return !slices.Contains([]string{"location", "server", "server_name", "listen"}, s.Name)
		})
		for _, s := range choosers {
			if c.edits.Twin[s.Node] != nil { // it has moved
				return s.Node
			}
		}
		if best := likeliest(choosers, results.Aspect{Part: results.Body}); best != nil {
			return cmp.Or(c.edits.Successor[best], best)
		}
		// A block that has moved is marked on the new side alone.
		for _, l := range t.oldRoute[:min(1, len(t.oldRoute))] {
			if twin := c.edits.Twin[l.Node]; c.edits.Has[twin] {
				return twin
			}
		}
	}
	if len(suspects) == 0 { // the route is only a guess, and may have missed a turn
		for _, n := range c.edits.All {
			suspects = append(suspects, suspect{Node: n})
		}
	}
	return cmp.Or(likeliest(suspects, aspect), c.locationOf(t))
}

func placeOf(n *conf.Node) Place {
	words := []string{n.Name}
	for _, arg := range n.Args {
		if arg == "" || strings.ContainsAny(arg, " \t\n;{}") {
			arg = `"` + arg + `"`
		}
		words = append(words, arg)
	}
	place := Place{Line: n.Line, Directive: strings.Join(words, " ")}
	if len(place.Directive) > 120 {
		place.Directive = place.Directive[:117] + "..."
	}
	if n.File != nil {
		place.File = n.File.Path
	}
	return place
}
