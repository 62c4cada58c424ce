package site

import (
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/probe"
)

// URI returns the path that locations are compared with.
func URI(target string) string {
	uri, _, _ := strings.Cut(target, "?")
	if decoded, err := url.PathUnescape(uri); err == nil {
		uri = decoded
	}
	clean := path.Clean(uri)
	if clean != "/" && (strings.HasSuffix(uri, "/") || strings.HasSuffix(uri, "/.") || strings.HasSuffix(uri, "/..")) {
		clean += "/"
	}
	return clean
}

// Find returns the location for a URI or a name, which is the server's own if none matches.
func (s *Server) Find(uri string) *Location {
	found, _ := s.find(uri)
	return found
}

// find also tells that the search is over, and no outer pattern may take the request.
func (l *Location) find(uri string) (found *Location, final bool) {
	var longest *Location
	for _, inner := range l.inner {
		switch inner.Match {
		case Exact, Named:
			if inner.Path == uri {
				return inner, true
			}
		case Prefix, FinalPrefix:
			if strings.HasPrefix(uri, inner.Path) && (longest == nil || len(inner.Path) > len(longest.Path)) {
				longest = inner
			}
		}
	}
	found = l
	if longest != nil {
		found, final = longest.find(uri)
		if final || longest.Match == FinalPrefix {
			return found, final
		}
	}
	for _, inner := range l.inner {
		if inner.Match == Pattern && Matches(inner.Regexp, uri) {
			found, _ = inner.find(uri)
			return found, true
		}
	}
	return found, false
}

// maxRoute bounds the locations of one request.
const maxRoute = 12

// A step is a location, with the URI that leads there.
type step struct {
	*Location
	uri string
}

// Route returns the location that a request matches, and then those that it may be handed on to, given its status.
// It is nil if nothing listens for the request.
func (c *Config) Route(r *probe.Request, status string) (route []*Location) {
	s, _ := c.ServerFor(r.Endpoint, r.Host)
	if s == nil {
		return nil
	}
	var steps []step
	add := func(uri string) {
		if uri == "" || uri[0] != '/' && uri[0] != '@' || len(steps) == maxRoute {
			return
		}
		uri, _, _ = strings.Cut(uri, "?")
		if next := (step{s.Find(uri), uri}); !slices.Contains(steps, next) {
			steps = append(steps, next)
		}
	}
	uri := URI(r.Target)
	add(c.rewritten(s.Node, uri))
	add(uri)
	for i := 0; i < len(steps); i++ {
		if !slices.Contains(route, steps[i].Location) {
			route = append(route, steps[i].Location)
		}
		for _, next := range c.onward(steps[i], r, status) {
			add(strings.ReplaceAll(next, "$uri", steps[i].uri))
		}
	}
	return route
}

// onward lists the URIs and names that a location hands requests to.
func (c *Config) onward(at step, r *probe.Request, status string) (next []string) {
	next = append(next, c.rewritten(at.Node, at.uri))
	for _, n := range at.Block {
		if n.Name == "try_files" && len(n.Args) > 0 {
			next = append(next, n.Args[len(n.Args)-1])
		}
	}
	for _, name := range []string{"auth_request", "mirror", "post_action", "add_before_body", "add_after_body"} {
		if c.used[name] {
			for _, n := range at.Inherited(name) {
				next = append(next, n.Args[0])
			}
		}
	}
	asked := (&probe.Message{Fields: r.Header}).Get(probe.ReplyField)
	for _, n := range at.Inherited("error_page") {
		// One that changes the status leaves no sign of the first.
		if slices.ContainsFunc(n.Args, func(code string) bool {
			return strings.HasPrefix(status, code+" ") || code == asked || strings.HasPrefix(code, "=")
		}) {
			next = append(next, n.Args[len(n.Args)-1])
		}
	}
	if strings.HasSuffix(at.uri, "/") {
		for _, n := range at.Inherited("index") {
			for _, name := range n.Args {
				if _, err := os.Stat(c.File(at.Location, at.uri+name)); err == nil {
					next = append(next, at.uri+name)
				}
			}
		}
	}
	return next
}

var capture = regexp.MustCompile(`\$\d`)

// rewritten applies the first of a block's rewrites that matches. It returns "" unless that starts a new search.
func (c *Config) rewritten(block *conf.Node, uri string) string {
	for n := range Directives(block, "rewrite") {
		if len(n.Args) < 2 {
			continue
		}
		spans, matched, _ := c.Compile("~"+n.Args[0]).MatchOffLoop(uri, nil)
		if !matched {
			continue
		}
		if len(n.Args) > 2 && n.Args[2] != "last" && (n.Args[2] != "break" || block.Name != "server") {
			return ""
		}
		return capture.ReplaceAllStringFunc(n.Args[1], func(name string) string {
			if i := 2 * int(name[1]-'0'); i+1 < len(spans) && spans[i] >= 0 {
				return uri[spans[i]:spans[i+1]]
			}
			return ""
		})
	}
	return ""
}
