package httpd

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/wire/escape"
)

// A Root is a root or alias directive.
type Root struct {
	Dir *session.Template
	// Replaces is the start of the URI that an alias stands for.
	Replaces string
	// Whole tells an alias in the location of a regular expression or a predicate, which stands for the whole URI.
	Whole bool

	prefix string // for a relative path from variables
}

// IsAlias tells an alias from a root.
func (root *Root) IsAlias() bool { return root.Whole || root.Replaces != "" }

var madeOfRoot = []string{"document_root", "realpath_root", "request_filename"}

func (b *Builder) setRoot(s *Core, c *conf.Call) (err error) {
	dir, root := c.Args[0], Root{prefix: b.Path("")}
	if loc := b.locations[c.Scope]; c.Name == "root" {
		dir = strings.TrimSuffix(dir, "/")
	} else if loc.Kind == Named {
		return c.Errorf(`the "alias" directive cannot be used inside the named location`).Hint("use root")
	} else if loc.Kind == Pattern || loc.Kind == Predicate {
		root.Whole = true
	} else {
		root.Replaces = loc.Name
	}
	if !strings.HasPrefix(c.Args[0], "$") && !strings.HasPrefix(c.Args[0], "/") {
		dir = b.Path(dir)
	}
	root.Dir, err = b.Template(c, dir)
	if err != nil {
		return err
	}
	for _, part := range root.Dir.Parts {
		if v := part.Variable; v != nil && slices.Contains(madeOfRoot, v.Name) {
			return c.Errorf(`the $%s variable cannot be used in the "%s" directive`, v.Name, c.Name).
				Hint("its value is made from this directive's; write the folder itself")
		}
	}
	s.Root = root
	return nil
}

// DocumentRoot returns the folder of root or alias.
func (r *Request) DocumentRoot() string {
	root := &r.Core().Root
	dir := r.Expand(root.Dir)
	if !root.Dir.IsConstant() && !strings.HasPrefix(dir, "/") {
		return r.Arena.Join(root.prefix, dir)
	}
	return dir
}

// MapPath returns the file that the URI stands for. It fails, having logged why, where there is none.
func (r *Request) MapPath() (string, bool) {
	root, rest := &r.Core().Root, r.URI
	switch {
	case root.IsAlias() && !r.LocationValid:
		r.Logf(logging.Error, `"alias" cannot be used in location "%s" where URI was rewritten`, r.Loc.Name)
		return "", false
	case root.Whole && !r.AppendURIToAlias:
		rest = ""
	case !root.Whole:
		rest = rest[min(len(root.Replaces), len(rest)):]
	}
	return r.Arena.Join(r.DocumentRoot(), rest), true
}

// SafeURI decodes a URI from a backend or a document, and splits off its query.
// It refuses, with a log line, one that could lead out of a folder.
func (r *Request) SafeURI(target string) (uri, args string, ok bool) {
	uri, args, _ = strings.Cut(target, "?")
	if strings.Contains(uri, "%") {
		uri = r.Arena.End(escape.AppendDecoded(r.Arena.Begin(len(uri)), uri))
	}
	ok = uri != "" && !strings.Contains(uri, "\x00")
	for segment := range strings.SplitSeq(uri, "/") {
		ok = ok && segment != ".."
	}
	if !ok {
		r.Logf(logging.Error, `unsafe URI "%s" was detected`, target)
	}
	return uri, args, ok
}
