package httpd

import (
	"maps"
	"slices"
	"strings"

	"warmline/internal/session"
)

// A staticEntry is all that a level's prefix and exact locations say about one path.
type staticEntry struct {
	name          string
	exact, prefix *Location
	// withSlash is the location that a request for just this path is redirected to.
	withSlash *Location
	// shorter is the index of the longest entry that this one begins with, or -1.
	shorter int
}

func (loc *Location) indexRegexes(b *Builder) {
	var regexes []*session.Regex
	for _, child := range loc.regexes {
		regexes = append(regexes, child.regex)
	}
	loc.regexSet = b.RegexSet(regexes)
}

func (loc *Location) indexChildren() (err error) {
	if len(loc.children) == 0 {
		return nil
	}
	entries := map[string]staticEntry{}
	for _, child := range loc.children {
		entry := entries[child.Name]
		place := &entry.prefix
		if child.Kind == Exact {
			place = &entry.exact
		}
		if *place != nil {
			err = child.Scope.Pos().Errorf(`duplicate location "%s"`, child.Name).
				Hint("merge it with the one at %s", (*place).Scope.Pos())
		}
		*place = child
		entries[child.Name] = entry
		if bare, ok := strings.CutSuffix(child.Name, "/"); ok && child.AutoRedirect {
			entry = entries[bare]
			if entry.withSlash == nil || child.Kind == Exact {
				entry.withSlash = child
			}
			entries[bare] = entry
		}
	}
	for i, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		entry.name = name
		entry.shorter = loc.longestPrefix(name, i-1)
		loc.statics = append(loc.statics, entry)
	}
	loc.children = nil
	return err
}

// longestPrefix walks from the entry that sorts just before path to the longest one that begins it.
func (loc *Location) longestPrefix(path string, i int) int {
	for i >= 0 && !strings.HasPrefix(path, loc.statics[i].name) {
		i = loc.statics[i].shorter
	}
	return i
}

type match uint8

const (
	// matchedLoosely leaves the choice open to the regular expressions and predicates of outer levels.
	matchedLoosely match = iota
	matchedFinally
	matchedWithoutSlash
)

// find moves r.Loc to the best location inside loc.
func (loc *Location) find(r *Request) match {
	child, found := loc.findStatic(r.URI)
	if child != nil {
		r.Loc = child
		if found == matchedLoosely && child.hasInner() {
			found = child.find(r)
		}
		if found != matchedLoosely || child.skipsRegex {
			return found
		}
	}
	if loc.regexSet != nil {
		index := r.MatchFirst(loc.regexSet, r.URI)
		if index >= 0 {
			r.Loc = loc.regexes[index]
			r.Loc.find(r)
			return matchedFinally
		}
	}
	for _, child := range loc.predicates {
		if text, _ := r.Value(child.predicate); session.Truthy(text) {
			r.Loc = child
			if child.find(r) == matchedWithoutSlash {
				return matchedWithoutSlash
			}
			return matchedFinally
		}
	}
	return matchedLoosely
}

func (loc *Location) hasInner() bool {
	return len(loc.statics)+len(loc.regexes)+len(loc.predicates) > 0
}

func (loc *Location) findStatic(path string) (*Location, match) {
	low, high := 0, len(loc.statics)
	for low < high {
		if middle := (low + high) / 2; loc.statics[middle].name <= path {
			low = middle + 1
		} else {
			high = middle
		}
	}
	for i := loc.longestPrefix(path, low-1); i >= 0; i = loc.statics[i].shorter {
		switch entry := &loc.statics[i]; {
		case entry.exact != nil && len(entry.name) == len(path):
			return entry.exact, matchedFinally
		case entry.prefix != nil:
			return entry.prefix, matchedLoosely
		case entry.withSlash != nil && len(entry.name) == len(path):
			return entry.withSlash, matchedWithoutSlash
		}
	}
	return nil, matchedLoosely
}
